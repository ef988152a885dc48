"""The Node that a kubelet and NVIDIA's GPU operator would register."""

from .binaries import KUBERNETES_VERSION
from .status import HOST_ADDRESS, now

GPU = "nvidia.com/gpu"
# Its pods all get the address ::1, since loopback has no other of that family.
IPV6_NODE = {"dflash.dev/ip-family": "IPv6"}
A6000_MEMORY_MIB = 49140


def gpu_labels(product, count):
    return {f"{GPU}.product": product, f"{GPU}.count": str(count), f"{GPU}.memory": str(A6000_MEMORY_MIB)}


def node_object(name, *, gpu_product, gpus, labels, taints, log_port):
    capacity = {"cpu": "256", "memory": "2Ti", "ephemeral-storage": "10Ti", "pods": "250"}
    usual_labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    usual_taints = []
    if gpus:
        capacity[GPU] = str(gpus)
        usual_labels |= gpu_labels(gpu_product, gpus)
        usual_taints.append({"key": GPU, "value": "present", "effect": "NoSchedule"})
    return {
        "metadata": {"name": name, "labels": usual_labels | labels},
        "spec": {"taints": [*usual_taints, *taints]},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()}],
            "addresses": [{"type": "InternalIP", "address": HOST_ADDRESS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": log_port}},
            "nodeInfo": {"kubeletVersion": f"v{KUBERNETES_VERSION}"},
        },
    }
