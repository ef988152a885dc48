"""The control plane on loopback, with one real node in a virtual machine: kubelet, containerd and kube-proxy."""

import os
from urllib.parse import urlsplit

from testbed.local_cluster.base import Cluster
from testbed.local_cluster.control_plane import ControlPlane
from testbed.local_cluster.node_object import GPU, gpu_labels
from testbed.local_cluster.polling import eventually
from testbed.vm.disk import SETTINGS, write_disk
from testbed.vm.images import REGISTRY
from testbed.vm.machine import HOST, qemu_command

# The API server calls a kubelet by its node's name, and so reaches the port that is forwarded from loopback.
NODE = "localhost"

_NODE_PATH = f"/api/v1/nodes/{NODE}"
_NODE_PORT = 30080
_VOLUMES = 8
_BOOT_SECONDS = 900


class _ControlPlane(ControlPlane):
    controllers = ("*",)
    server_names = ("127.0.0.1", NODE, HOST, "10.96.0.1")
    node_options = ("--kubelet-preferred-address-types=Hostname",)


class VmCluster(Cluster):
    """The node pulls every image from `registry`, and its pods also reach `hub`. Both are on loopback."""

    _control_plane_class = _ControlPlane

    def __init__(self, registry, hub, say=lambda message: None):
        super().__init__(say)
        self._registry_port, self._hub_port = urlsplit(f"//{registry}").port, urlsplit(hub.url).port
        self.hub_url = f"http://{HOST}:{self._hub_port}"

    def expose(self, namespace, service):
        """Return a URL that reaches a Service through kube-proxy. Only one Service can be exposed at a time."""
        path = f"/api/v1/namespaces/{namespace}/services/{service}"
        (port,) = self.api.get(path)["spec"]["ports"]
        self.api.patch(path, {"spec": {"type": "NodePort", "ports": [port | {"nodePort": _NODE_PORT}]}})
        return f"http://127.0.0.1:{self._service_port}"

    def console(self):
        return (self.folder / "console.log").read_text(errors="replace")

    def _start_nodes(self):
        api_port, kubelet_port, self._service_port = urlsplit(self.api.url).port, self.free_port(), self.free_port()
        self._say("Writing the virtual machine's disk")
        write_disk(self.folder, self._node_files(api_port, kubelet_port))
        self._say("Booting the virtual machine")
        to_guest = {kubelet_port: kubelet_port, self._service_port: _NODE_PORT}
        command = qemu_command(self.folder, to_host=[api_port, self._registry_port, self._hub_port], to_guest=to_guest)
        machine = self.spawn(command, self.folder / "console.log", {"PATH": os.environ["PATH"]})
        self._add_api_endpoint(api_port)
        self._add_volumes()
        eventually(lambda: machine.poll() is not None or self._is_ready(), _BOOT_SECONDS)
        if machine.poll() is not None:
            raise RuntimeError(f"The virtual machine has stopped:\n{self.console()[-5000:]}")
        # The kubelet hands out a resource that no device plugin claims as a mere number.
        self.api.patch(_NODE_PATH, {"metadata": {"labels": gpu_labels("NVIDIA-RTX-A6000", 2)}})
        self.api.patch(f"{_NODE_PATH}/status", {"status": {"capacity": {GPU: "2"}}})
        eventually(lambda: self.api.get(_NODE_PATH)["status"]["allocatable"][GPU] == "2")

    def _is_ready(self):
        conditions = self.api.get("/api/v1/nodes")["items"][0]["status"]["conditions"]
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    def _node_files(self, api_port, kubelet_port):
        credentials = self._control_plane.credentials
        kubeconfig = credentials.write_kubeconfig(self.folder / "node-kubeconfig", f"https://{HOST}:{api_port}")
        registry = f"http://{HOST}:{self._registry_port}"
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "port": kubelet_port,
            "tlsCertFile": f"{SETTINGS}/{credentials.server.name}",
            "tlsPrivateKeyFile": f"{SETTINGS}/{credentials.server.name}",
            "authentication": {"x509": {"clientCAFile": f"{SETTINGS}/{credentials.authority.name}"}},
            "resolvConf": "",
            "runtimeRequestTimeout": "15m",
        }
        return {
            **{path.name: path.read_text() for path in (credentials.authority, credentials.server, credentials.admin)},
            "kubeconfig": kubeconfig.read_text().replace(str(credentials.admin.parent), SETTINGS),
            "kubelet.yaml": kubelet,
            f"registries/{REGISTRY}/hosts.toml": f'server = "{registry}"\n[host."{registry}"]\n',
        }

    def _add_api_endpoint(self, port):
        """Point the `kubernetes` Service at the forwarded port."""
        self._control_plane.wait_for("/api/v1/namespaces/default/services/kubernetes")
        endpoints = {
            "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [HOST]}],
            "ports": [{"name": "https", "port": port}],
        }
        self.api.post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", endpoints)

    def _add_volumes(self):
        """Offer the guest's empty folders, which are root's, as volumes of the default StorageClass."""
        storage_class = {
            "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "kubernetes.io/no-provisioner",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        self.api.post("/apis/storage.k8s.io/v1/storageclasses", storage_class)
        on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]}
        for number in range(_VOLUMES):
            volume = {
                "capacity": {"storage": "10Gi"},
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": "local",
                "local": {"path": f"/mnt/volumes/{number}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
            }
            self.api.post("/api/v1/persistentvolumes", {"metadata": {"name": f"local-{number}"}, "spec": volume})
