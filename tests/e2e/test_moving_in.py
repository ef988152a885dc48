"""The steps of docs/how-to/moving-in.md, on the one node whose GPUs a hand-written Deployment holds."""

import json
import subprocess

import pytest

from dflash_operator.api import names
from testbed.harness.bench import spec, stand_in_platform
from testbed.harness.platform import DEFAULT_ENGINE_IMAGE, DFLASHCTL
from testbed.local_cluster.polling import eventually

OLD = {"app": "vllm"}
CONTAINER = {
    "name": "vllm",
    "image": DEFAULT_ENGINE_IMAGE,
    "command": ["sleep", "600"],
    "resources": {"limits": {names.GPU_RESOURCE: 2}},
}
POD = {"metadata": {"labels": OLD}, "spec": {"containers": [CONTAINER], "tolerations": [{"operator": "Exists"}]}}
DEPLOYMENT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "vllm"},
    "spec": {"selector": {"matchLabels": OLD}, "template": POD},
}
SWITCH = [
    {"op": "replace", "path": "/spec/selector", "value": {names.DEPLOYMENT_LABEL: "qwen", names.SERVING_LABEL: "true"}},
    {"op": "replace", "path": "/spec/ports/0/targetPort", "value": "http"},
]


@pytest.mark.lengthy
def test_clients_keep_their_address_and_their_model_name(tmp_path):
    with stand_in_platform(tmp_path) as new_bench, new_bench() as bench:
        bench.add_node("gpu-1")
        bench.enforce_pod_security("baseline")
        qwen = bench.deployment("qwen")

        def watch():
            where = (f"--kubeconfig={bench.cluster.kubeconfig}", f"--namespace={bench.namespace}")
            subprocess.run([DFLASHCTL, "status", "qwen", "--watch", "--timeout=3m", *where], check=True)
            return qwen.status["phase"]

        qwen.kubectl("apply", "-f", "-", input=json.dumps(DEPLOYMENT))
        bench.create("services", "vllm", spec={"selector": OLD, "ports": [{"port": 80, "targetPort": 8000}]})
        old = eventually(lambda: bench.cluster.endpoints(bench.namespace, "vllm"))

        qwen.apply(spec(replicas=0, servedModelNames=["old-name"]))
        assert watch() == "ScaledToZero"
        assert bench.cluster.endpoints(bench.namespace, "vllm") == old

        qwen.kubectl("scale", "dfd", "qwen", "--replicas=1")
        qwen.kubectl("scale", "deployment", "vllm", "--replicas=0")
        assert watch() == "Serving"
        qwen.kubectl("patch", "service", "vllm", "--type=json", "-p", json.dumps(SWITCH))
        [url] = bench.cluster.endpoints(bench.namespace, "vllm")
        assert qwen.chat("Hello", url, model="old-name")["model"] == "old-name"
