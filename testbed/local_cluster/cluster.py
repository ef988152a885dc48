"""The local cluster as tests and the demo see it."""

import socket

from .api import ApiError
from .base import Cluster
from .binaries import KUBERNETES_VERSION
from .node import LocalNode
from .node_object import node_object
from .probes import port_number, url_of
from .provisioner import Provisioner
from .status import HOST_ADDRESS
from .volumes import Volumes


class LocalCluster(Cluster):
    """It starts with no Node. `images` maps names to Images, and may change while it runs."""

    def __init__(self, images, say=lambda message: None, version=KUBERNETES_VERSION):
        super().__init__(say, version)
        self.images = images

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
                urls.append(url_of(pod["status"]["podIP"], port))
        return urls

    def claim_folder(self, namespace, claim):
        """Return where the files of a claim lie. It must exist, but need not be bound yet."""
        return self._volumes.claim_folder(
            self.api.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}")
        )

    def host_folder(self, node, path):
        """Return where the files of a node's hostPath lie."""
        return self._volumes.host_folder(node, str(path))

    def _start_nodes(self):
        self._volumes = Volumes(self.api, self.folder, self._control_plane.credentials.authority)
        provisioner = Provisioner(self.api, self._volumes)
        provisioner.start()
        self._cleanup.callback(provisioner.close)

        log_socket = self._cleanup.enter_context(socket.create_server((HOST_ADDRESS, 0)))
        self._log_port = log_socket.getsockname()[1]
        self._node = LocalNode(self.api, self._workspace, self._volumes, self.images)
        self._node.start(log_socket, self._control_plane.credentials.server_context())
        self._cleanup.callback(self._node.close)


def _takes_traffic(pod):
    conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
