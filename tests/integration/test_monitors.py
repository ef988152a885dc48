"""A DFlashMonitor on the real control plane, watching workloads that were written by hand."""

import pytest

from dflash_operator.api import names
from testbed.harness import chart
from testbed.harness.bench import spec, stand_in_server
from testbed.harness.platform import ROOT
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually

EASY, HARD = "Request {}".format, "Something unfamiliar"
ROLE = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{chart.RELEASE}"


@pytest.fixture
def server(bench, tmp_path):
    bench.add_node("gpu-1", gpus=4)
    return stand_in_server(tmp_path)


def watching(bench, workload, **fields):
    monitor = bench.monitor(workload.name)
    monitor.apply({"selector": workload.selector, "port": "api"} | fields)
    monitor.wait_for("Guarded")
    return monitor


def measure(monitor, workload):
    """Send traffic until the newest template has enough of it, and return that template."""
    (label,) = (value for key, value in workload.pods()[0]["metadata"]["labels"].items() if key.endswith("hash"))
    with steady_load(workload, EASY):
        status = monitor.wait(
            lambda status: (newest := status["templates"][0])["hash"] == label and newest["reference"]
        )
    return status["templates"][0]


def gauges(bench, name, metric):
    return [each for each in bench.operator.metrics(namespace=bench.namespace, name=name) if each.name == metric]


def test_it_says_that_acceptance_fell_with_a_rollout_even_across_a_restart(bench, server):
    workload = bench.workload("qwen")
    workload.apply(*server, strategy={"type": "Recreate"})
    monitor = watching(bench, workload)
    sound = measure(monitor, workload)
    row = monitor.kubectl("get", "dfm", "--no-headers").stdout.split()
    assert (row[:4], row[6:8]) == (["qwen", "Watching", "1", "vllm"], [sound["hash"], "False"])
    assert float(row[5]) == pytest.approx(4.16, rel=0.1)

    # The next operator never sees the old pod.
    bench.operator.stop()
    workload.apply(*server, env={"STANDIN_CHANCE": 0.09}, strategy={"type": "Recreate"})
    (pod,) = workload.pods()
    bench.operator.start()
    bad = measure(monitor, workload)
    message = monitor.wait_for("Degraded", "LowAcceptanceLength")
    assert message.startswith(f"Template {bad['hash']} of Deployment/qwen: over ")
    assert "Acceptance fell when this rollout began" in message
    assert f"from length {sound['reference']['length']:.2f} " in message
    assert monitor.warnings() == ["AcceptanceFell", "LowAcceptanceLength"]
    assert workload.pods() == [pod]

    workload.kubectl("rollout", "undo", "deployment/qwen")
    workload.wait()
    undone = measure(monitor, workload)
    assert (undone["hash"], undone["rollout"]["previous"], undone["rollout"]["fell"]) == (
        sound["hash"],
        bad["hash"],
        False,
    )
    monitor.wait_for("Degraded", value="False")
    assert "BreachEnded" in [event["reason"] for event in monitor.events()]


def test_it_stays_apart_from_a_deployment_of_the_same_name(bench, server, tmp_path):
    deployment, workload = bench.deployment("qwen"), bench.workload("theirs", "StatefulSet")
    deployment.apply(spec())
    workload.apply(*stand_in_server(tmp_path / "sglang", "sglang"))
    monitor = bench.monitor("qwen")
    monitor.apply({"selector": workload.selector, "port": workload.port, "guard": spec()["guard"]})
    assert "no effect on a monitor: guard.confirmation" in monitor.wait_for("Ready")
    with steady_load(workload, HARD):
        assert " of StatefulSet/theirs" in monitor.wait_for("Degraded", "LowAcceptanceLength")
    deployment.wait_for_outcome("Serving")

    assert (monitor.status["engine"], monitor.warnings()) == ("sglang", ["LowAcceptanceLength"])
    assert "LowAcceptanceLength" not in [event["reason"] for event in deployment.events()]
    assert [each.labels["problem"] for each in gauges(bench, "dfm/qwen", "dflash_problem_reason")] == ["LowAcceptance"]
    assert gauges(bench, "qwen", "dflash_problem_reason") == []
    (length,) = gauges(bench, "dfm/qwen", "dflash_acceptance_length")
    assert (length.labels["revision"], length.value < 1.5) == (monitor.status["template"], True)

    monitor.kubectl("delete", "dfm/qwen")
    eventually(lambda: not bench.operator.metrics(name="dfm/qwen", namespace=bench.namespace))
    assert gauges(bench, "qwen", "dflash_phase")


def test_each_mistake_is_named_and_no_pod_is_no_fault_once_it_has_worked(bench, server):
    workload, monitor = bench.workload("qwen"), bench.monitor("qwen")
    monitor.apply({"selector": {"matchLabels": {"!app": "qwen"}}})
    assert "is not a label's key" in monitor.wait_for("Stalled", "InvalidSpec")
    monitor.apply({"selector": workload.selector, "port": "http"})
    assert "app=qwen" in monitor.wait_for("Reconciling", "NoPodsMatch")
    workload.apply(*server)
    assert "declares no port http" in monitor.wait_for("Stalled", "NoEngine")
    monitor.apply({"selector": workload.selector, "port": bench.cluster.free_port()})
    assert "Connection refused" in monitor.wait_for("Guarded", "ScrapeFailed", "False")
    assert [each.labels["problem"] for each in gauges(bench, "dfm/qwen", "dflash_problem_reason")] == ["GuardBlind"]

    watching(bench, workload)
    workload.kubectl("scale", "deployment/qwen", "--replicas=0")
    monitor.wait_for("Ready", "NoPods")
    assert monitor.warnings() == ["InvalidSpec", "NoEngine", "ScrapeFailed"]


def test_a_crash_loop_is_reported(bench, server):
    workload = bench.workload("qwen")
    workload.apply(*server)
    monitor = watching(bench, workload)
    workload.kubectl("set", "env", "deployment/qwen", "STANDIN_FAULT=crash-at-start")
    assert "keeps crashing, and last exited with status 1" in monitor.wait_for("Degraded", "EngineCrashed")


@pytest.mark.lengthy
def test_without_the_crd_or_the_role_only_monitors_are_off(bench, server):
    cluster, operator, workload = bench.cluster, bench.operator, bench.workload("theirs")
    workload.apply(*server)
    rules, logged = cluster.api.get(ROLE)["rules"], len(operator.log())
    of_0_1_0 = [rule | {"resources": [r for r in rule["resources"] if "monitors" not in r]} for rule in rules]

    def says(text):
        eventually(lambda: text in operator.log()[logged:])

    cluster.api.patch(ROLE, {"rules": of_0_1_0})
    cluster.kubectl("delete", "crd", f"{names.MONITOR_PLURAL}.{names.GROUP}")
    cluster.kubectl("delete", "pod", "--namespace", chart.NAMESPACE, *operator.pod_names())
    eventually(operator.pods)
    says("DFlashMonitors are off: the operator's role lacks")
    cluster.api.patch(ROLE, {"rules": rules})
    says("DFlashMonitors are off: the cluster has no DFlashMonitor CRD")
    bench.deployment("qwen").apply(spec())
    bench.deployment("qwen").wait_for_outcome("Serving")

    operator.install("--force-conflicts")
    cluster.wait_for_crds(ROOT / "crds")
    watching(bench, workload)
    says("DFlashMonitors are on")
    (pod,) = operator.pods()
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


@pytest.mark.lengthy
def test_an_operator_for_some_namespaces_runs_only_their_monitors(bench, benches, server):
    with benches() as other, bench.operator.restarted_with({"namespaces": [bench.namespace]}):
        other.monitor("qwen").apply({"selector": {"matchLabels": {"app": "qwen"}}})
        workload = bench.workload("qwen")
        workload.apply(*server)
        watching(bench, workload)
        assert other.monitor("qwen").status["observedGeneration"] == -1
