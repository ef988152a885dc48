"""A control plane on loopback, and kubectl for it. A subclass adds what runs the pods."""

import contextlib
import shlex
import subprocess

from .binaries import KUBERNETES_VERSION, install_binaries, unsupported_reason
from .control_plane import ControlPlane
from .loopback import reserve_port
from .volumes import TOKEN_SECONDS
from .workspace import Workspace


class KubectlError(subprocess.CalledProcessError):
    def __str__(self):
        return f"{shlex.join(map(str, self.cmd))} exited with status {self.returncode}:\n{self.stderr}"


class Cluster:
    """A context manager."""

    _control_plane_class = ControlPlane

    def __init__(self, say=lambda message: None, version=KUBERNETES_VERSION):
        self._say = say
        self._version = version
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        if reason := unsupported_reason():
            raise RuntimeError(reason)
        try:
            self._start(install_binaries(self._say, self._version))
            self._start_nodes()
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

    def create_namespace(self, name):
        self.api.post("/api/v1/namespaces", {"metadata": {"name": name}})
        self._control_plane.wait_for(f"/api/v1/namespaces/{name}/serviceaccounts/default")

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

        self._control_plane = self._control_plane_class(workspace, binaries, self.free_port())
        self.api, self.kubeconfig = self._control_plane.api, self._control_plane.kubeconfig
        self._cleanup.callback(self.api.close)
        self.kubectl_path = self._wrap_kubectl(binaries / "kubectl")
        self._control_plane.start()

    def _start_nodes(self):
        raise NotImplementedError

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
