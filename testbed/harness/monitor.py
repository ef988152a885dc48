"""One DFlashMonitor, and a workload that its user wrote by hand, seen from outside."""

import json

from dflash_operator.api import names
from testbed.harness.deployment import Resource, open_chat
from testbed.local_cluster.polling import eventually

RESTRICTED_POD = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

_ON_A_GPU_NODE = {"key": names.GPU_RESOURCE, "operator": "Exists"}


class Monitor(Resource):
    kind, plural = names.MONITOR_KIND, names.MONITOR_PLURAL

    def warnings(self):
        return [event["reason"] for event in self.events() if event["type"] == "Warning"]


class Workload:
    """A Deployment or StatefulSet with a Service, and none of the operator's labels. It needs no GPU."""

    def __init__(self, cluster, namespace, name, kind="Deployment", timeout=60):
        self.cluster, self.namespace, self.name, self.kind, self.timeout = cluster, namespace, name, kind, timeout
        self.port, self.selector = cluster.free_port(), {"matchLabels": {"app": name}}

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    def apply(self, image, command, *, env=None, replicas=1, **more):
        """Run `command` with this workload's address and port, and return when the rollout is over."""
        container = {
            "name": "server",
            "image": image,
            "command": [*map(str, command), "--host=0.0.0.0", f"--port={self.port}"],
            "env": [{"name": name, "value": str(value)} for name, value in (env or {}).items()],
            "ports": [{"name": "api", "containerPort": self.port}],
            "readinessProbe": {"httpGet": {"path": "/health", "port": "api"}},
            "securityContext": RESTRICTED_CONTAINER,
        }
        labels = self.selector["matchLabels"]
        pod_spec = {"containers": [container], "securityContext": RESTRICTED_POD, "tolerations": [_ON_A_GPU_NODE]}
        pod = {"metadata": {"labels": labels}, "spec": pod_spec}
        spec = {"replicas": replicas, "selector": self.selector, "template": pod} | more
        service = {"selector": labels, "ports": [{"port": 80, "targetPort": "api"}]}
        items = [
            {"apiVersion": version, "kind": kind, "metadata": {"name": self.name}, "spec": each}
            for version, kind, each in (("apps/v1", self.kind, spec), ("v1", "Service", service))
        ]
        self.kubectl("apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        self.wait(replicas)

    def wait(self, replicas=1):
        self.kubectl("rollout", "status", f"{self.kind}/{self.name}", f"--timeout={self.timeout}s")
        eventually(lambda: len(self.pods()) == len(self.endpoints()) == replicas, self.timeout)

    def pods(self):
        path = f"/api/v1/namespaces/{self.namespace}/pods"
        return self.cluster.api.get(path, labelSelector=f"app={self.name}")["items"]

    def endpoints(self):
        return self.cluster.endpoints(self.namespace, self.name)

    def chat(self, prompt, **options):
        with open_chat(self.endpoints()[0], prompt, **options) as reply:
            return json.load(reply)
