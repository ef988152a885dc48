"""The chart and the real image on a real kubelet. The processor is emulated, so everything is some 20 times slower."""

import pytest

from testbed.harness import chart
from testbed.harness.bench import Bench, publish_models
from testbed.images import debian
from testbed.images.registry import registry
from testbed.local_cluster import KubectlError
from testbed.local_cluster.polling import eventually
from testbed.standins.hub import Hub
from testbed.vm.cluster import VmCluster
from testbed.vm.images import ENGINE_IMAGE, OPERATOR_IMAGE, push_images


class Operator:
    def __init__(self, cluster):
        self._cluster = cluster

    def kubectl(self, *arguments):
        return self._cluster.kubectl("--namespace", chart.NAMESPACE, *arguments).stdout

    def install(self):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._cluster.api.post("/api/v1/namespaces", {"metadata": {"name": chart.NAMESPACE, "labels": labels}})
        repository, _, tag = OPERATOR_IMAGE.partition(":")
        site = {
            "hubEndpoint": self._cluster.hub_url,
            "engineImages": {"vllm": ENGINE_IMAGE},
            "allowHostPath": True,
            # The node has two cores and 6 GiB.
            "engineRequestsPerGpu": {"cpu": "250m", "memory": "256Mi"},
        }
        chart.install(self._cluster, {"image": {"repository": repository, "tag": tag}, "site": site})
        self.wait_until_it_leads()

    def wait_until_it_leads(self):
        try:
            self.kubectl("rollout", "status", f"deployment/{chart.RELEASE}", "--timeout=10m")
        except KubectlError:
            pytest.fail(f"The operator did not start:\n{self.kubectl('describe', 'pods')}")
        eventually(lambda: len(self.pods()) == 1 and "Watching DFlashDeployments" in self.log(), 300)

    def pods(self):
        return self._cluster.api.get(f"/api/v1/namespaces/{chart.NAMESPACE}/pods")["items"]

    def log(self):
        return self.kubectl("logs", f"deployment/{chart.RELEASE}")


@pytest.fixture(scope="session")
def new_bench(tmp_path_factory):
    if reason := debian.unsupported_reason():
        pytest.fail(reason)
    with registry() as address, Hub() as hub:
        publish_models(hub, tmp_path_factory.mktemp("models"))
        push_images(address)
        with VmCluster(address, hub, print) as cluster:
            operator = Operator(cluster)
            operator.install()
            yield lambda: Bench(cluster, operator, hub)


@pytest.fixture
def bench(new_bench):
    with new_bench() as bench:
        yield bench
    (operator,) = bench.operator.pods()
    assert "Traceback" not in bench.operator.log()
    assert operator["status"]["containerStatuses"][0]["restartCount"] == 0
