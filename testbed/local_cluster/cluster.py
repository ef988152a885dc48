"""The local cluster as tests and the demo see it."""

import contextlib
import shlex
import socket
import subprocess

from .api import ApiError
from .binaries import KUBERNETES_VERSION, install_binaries, unsupported_reason
from .control_plane import ControlPlane
from .loopback import reserve_port
from .node import LocalNode
from .node_object import node_object
from .probes import port_number
from .provisioner import Provisioner
from .status import HOST_ADDRESS
from .volumes import TOKEN_SECONDS, Volumes
from .workspace import Workspace


class KubectlError(subprocess.CalledProcessError):
    def __str__(self):
        return f"{shlex.join(map(str, self.cmd))} exited with status {self.returncode}:\n{self.stderr}"


class LocalCluster:
    """A context manager. It starts with no Node. `images` maps names to Images, and may change while it runs."""

    def __init__(self, images, say=lambda message: None, version=KUBERNETES_VERSION):
        self.images = images
        self._version = version
        self._say = say
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        if reason := unsupported_reason():
            raise RuntimeError(reason)
        try:
            self._start(install_binaries(self._say, self._version))
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def kubectl(self, *arguments, input=None, check=True):
        result = subprocess.run([self.kubectl_path, *arguments], input=input or "", capture_output=True, text=True)
        if check and result.returncode:
            raise KubectlError(result.returncode, ["kubectl", *arguments], result.stdout, result.stderr)
        return result

    def kubeconfig_for(self, namespace, service_account):
        """Return a kubeconfig with only the rights of an existing service account."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        token = self.api.post(path, {"spec": {"expirationSeconds": TOKEN_SECONDS}})["status"]["token"]
        kubeconfig = self.folder / f"kubeconfig.{namespace}.{service_account}"
        return self._control_plane.credentials.write_kubeconfig(kubeconfig, self.api.url, token)

    def install_crds(self, path):
        """Apply a file or folder of CRDs, and return when their resources can be made."""
        self.kubectl("apply", "--server-side", "-f", path)
        self.wait_for_crds(path)

    def wait_for_crds(self, path):
        self.kubectl("wait", "--for=condition=Established", "--timeout=120s", "-f", path)
        # The garbage collector looks for new kinds when it starts, and then only every 30 s.
        self._control_plane.restart_controllers()

    def restart_api_server(self):
        self._control_plane.restart_api_server()

    def add_node(self, name, gpu_product="NVIDIA-RTX-A6000", gpus=2, labels=None, taints=()):
        """Add a Node. `labels` and `taints` are added to the defaults, which give any GPU an A6000's memory."""
        node = node_object(
            name, gpu_product=gpu_product, gpus=gpus, labels=labels or {}, taints=taints, log_port=self._log_port
        )
        return self.api.post("/api/v1/nodes", node)

    def remove_node(self, name):
        """Delete a Node and its pods at once. The pod garbage collector would take a minute."""
        self.api.delete(f"/api/v1/nodes/{name}")
        for pod in self.api.get("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")["items"]:
            try:
                self.api.delete(
                    "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"]), gracePeriodSeconds=0
                )
            except ApiError as error:
                if error.status != 404:
                    raise

    def create_namespace(self, name):
        self.api.post("/api/v1/namespaces", {"metadata": {"name": name}})
        self._control_plane.wait_for(f"/api/v1/namespaces/{name}/serviceaccounts/default")

    def logs(self, namespace, pod, container=None):
        """Return what a container (by default the first) has written in all its runs, also after the pod is gone."""
        found = self._node.find_pod(namespace, pod)
        if found is None:
            return ""
        source = found.container(container)
        files = [source.log_file(run + 1) for run in range(source.runs)]
        return "".join(file.read_text(errors="replace") for file in files if file.exists())

    def exit_status(self, namespace, pod):
        """Return how a pod's first container ended, also after the pod is gone."""
        return self._node.find_pod(namespace, pod).container().status()["state"]["terminated"]["exitCode"]

    def endpoints(self, namespace, service):
        """Return the URLs behind a Service's first port. EndpointSlices cannot: they refuse loopback addresses."""
        spec = self.api.get(f"/api/v1/namespaces/{namespace}/services/{service}")["spec"]
        if not spec.get("selector"):
            return []
        selector = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
        urls = []
        for pod in filter(
            _takes_traffic, self.api.get(f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector)["items"]
        ):
            ports = (port_number(container, spec["ports"][0]["targetPort"]) for container in pod["spec"]["containers"])
            if port := next(filter(None, ports), None):
                urls.append(f"http://{pod['status']['podIP']}:{port}")
        return urls

    def claim_folder(self, namespace, claim):
        """Return where the files of a claim lie. It must exist, but need not be bound yet."""
        return self._volumes.claim_folder(
            self.api.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}")
        )

    def host_folder(self, node, path):
        """Return where the files of a node's hostPath lie."""
        return self._volumes.host_folder(node, str(path))

    def spawn(self, command, log, env=None):
        """Run a program outside the pods, such as an operator. It ends with the cluster at the latest."""
        return self._workspace.spawn(command, log=log, env=env or {}, cwd=self.folder)

    def free_port(self):
        """Return a port that is free on all loopback addresses, and that no other running cluster hands out."""
        port, reservation = reserve_port()
        self._cleanup.enter_context(reservation)
        return port

    def _start(self, binaries):
        self._say("Starting etcd, the API server, the controller manager and the scheduler")
        workspace = self._workspace = Workspace()
        self._cleanup.callback(workspace.close)
        self.folder = workspace.folder

        self._control_plane = ControlPlane(workspace, binaries, self.free_port())
        self.api, self.kubeconfig = self._control_plane.api, self._control_plane.kubeconfig
        self._cleanup.callback(self.api.close)
        self.kubectl_path = self._wrap_kubectl(binaries / "kubectl")
        self._control_plane.start()

        self._volumes = Volumes(self.api, self.folder, self._control_plane.credentials.authority)
        provisioner = Provisioner(self.api, self._volumes)
        provisioner.start()
        self._cleanup.callback(provisioner.close)

        log_socket = self._cleanup.enter_context(socket.create_server((HOST_ADDRESS, 0)))
        self._log_port = log_socket.getsockname()[1]
        self._node = LocalNode(self.api, workspace, self._volumes, self.images)
        self._node.start(log_socket, self._control_plane.credentials.server_context())
        self._cleanup.callback(self._node.close)

    def _wrap_kubectl(self, kubectl):
        """Whoever runs the wrapper reaches this cluster alone, and leaves ~/.kube unread and unwritten.

        kubectl finds the plugins that lie beside the wrapper.
        """
        settings = [f"KUBECONFIG={self.kubeconfig}", f"KUBECACHEDIR={self.folder / 'kubectl-cache'}", "KUBERC=off"]
        wrapper = self.folder / "bin" / "kubectl"
        wrapper.parent.mkdir()
        exports = f'{shlex.join(settings)} PATH={shlex.quote(str(wrapper.parent))}:"$PATH"'
        wrapper.write_text(f'#!/bin/sh\nexport {exports}\nexec {shlex.quote(str(kubectl))} "$@"\n')
        wrapper.chmod(0o755)
        return wrapper


def _takes_traffic(pod):
    conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
