"""Drivers, DRA, GPU memory and the compile cache. No GPU is used: labels, devices and logs copy the real ones."""

import contextlib

import pytest

from dflash_operator.api import names
from testbed.harness.bench import SECOND, engine_env, spec, uids
from testbed.harness.platform import STAND_IN_ENGINE
from testbed.local_cluster import Image
from testbed.local_cluster.polling import eventually

DRA = "/apis/resource.k8s.io/v1"
DRIVER = "gpu.nvidia.com"


def outcomes(qwen):
    return {entry["outcome"] for entry in qwen.status["history"]}


def test_an_old_driver_stalls_before_the_fetch_and_unpinned_pods_avoid_it(bench):
    qwen = bench.deployment("qwen")
    bench.add_node("a-old", gpus=8, labels={names.DRIVER_LABEL: "570"})
    qwen.apply(spec(storage={"accessMode": "ReadWriteMany"}))
    message = qwen.wait_for("Stalled", "DriverTooOld")
    assert "Node a-old has NVIDIA driver R570, and the image vllm/vllm-openai:v0.35.0 needs R580" in message
    assert not qwen.children("jobs", "batch/v1", component="fetch")

    bench.add_node("b-new", labels={names.DRIVER_LABEL: "580"})
    qwen.wait_for_phase("Serving")
    qwen.kubectl("scale", "dfd/qwen", "--replicas=2")
    qwen.wait_for("Stalled", "Unschedulable")
    assert sorted(pod["spec"].get("nodeName", "") for pod in qwen.engine_pods()) == ["", "b-new"]


@pytest.mark.parametrize(
    ("fault", "reason", "fix"),
    [("old-driver", "DriverTooOld", "R580 or later"), ("nccl-hang", "NcclStuck", "NCCL_P2P_DISABLE=1")],
)
def test_a_fault_of_the_node_stalls_with_its_fix_and_rejects_nothing(qwen, fault, reason, fix):
    broken = engine_env(STANDIN_FAULT=fault, STANDIN_FAULT_ALWAYS=1)
    qwen.apply(spec(engine=broken, rollout={"startTimeout": "4s"}))
    assert fix in qwen.wait_for("Stalled", reason)
    (pod,) = qwen.engine_pods()
    # Past the timeout, and past several crashes.
    with contextlib.suppress(TimeoutError):
        eventually(lambda: "Rejected" in outcomes(qwen), 4)
    assert "Rejected" not in outcomes(qwen)
    assert uids(qwen.engine_pods()) == uids([pod])


def test_the_next_start_finds_the_compile_cache_and_no_job_sees_a_gpu(bench, qwen):
    def log():
        return bench.cluster.logs(bench.namespace, qwen.engine_pods()[0]["metadata"]["name"])

    qwen.apply(spec())
    qwen.wait_for_phase("Serving")
    assert "Compiling a graph" in log()
    qwen.apply(spec(drafter=SECOND))
    qwen.wait_for_outcome("Serving")
    assert "Directly load the compiled graph" in log()

    everything = [
        each
        for pod in bench.pod_history()
        for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    ]
    with_gpus = {
        each["name"] for each in everything if {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} not in each["env"]
    }
    assert "pull-engine" in {each["name"] for each in everything}
    assert with_gpus == {"engine"}


def test_from_vllm_0_34_all_memory_counts_and_ngram_is_not_compared_with_earlier_releases(bench, qwen):
    def try_ngram(version, chance):
        image = f"mirror/vllm:v{version}"
        bench.cluster.images[image] = Image({"vllm": STAND_IN_ENGINE}, env={"STANDIN_CHANCE": str(chance)})
        qwen.apply(spec(drafter=None, speculation={"method": "ngram"}, engine={"image": image}))

    def estimate(status):
        return next(each["message"] for each in status["findings"] if each["code"] == "MemoryEstimate")

    try_ngram("0.32.0", 0.8)
    assert " 88.3 GiB " in estimate(qwen.wait_for_outcome("Serving"))
    try_ngram("0.33.0", 0.5)
    assert qwen.wait_for_phase("RolledBack")["conditions"]["Ready"]["reason"] == "RelativeDrop"
    try_ngram("0.34.0", 0.5)
    assert " 96.0 GiB " in estimate(qwen.wait_for_outcome("Serving"))


@pytest.fixture
def dra_node(bench):
    """Two GPUs that only a ResourceSlice shows, beside a node that has none."""
    api, name = bench.cluster.api, bench.namespace
    bench.add_node("a-no-gpus", gpus=0)
    bench.add_node("b-dra", gpus=0)
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    api.post(f"{DRA}/deviceclasses", {"metadata": {"name": name}, "spec": {"selectors": [selector]}})
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": DRIVER, "nodeName": "b-dra", "pool": pool, "devices": [{"name": "gpu-0"}, {"name": "gpu-1"}]}
    api.post(f"{DRA}/resourceslices", {"metadata": {"name": name}, "spec": devices})
    yield
    api.delete(f"{DRA}/resourceslices/{name}")


def add_template(bench, name, count):
    request = {"name": "gpus", "exactly": {"deviceClassName": bench.namespace, "count": count}}
    template = {"metadata": {"name": name}, "spec": {"spec": {"devices": {"requests": [request]}}}}
    bench.cluster.api.post(f"{DRA}/namespaces/{bench.namespace}/resourceclaimtemplates", template)


@pytest.mark.usefixtures("dra_node")
def test_gpus_from_dra_serve_and_pass_from_one_revision_to_the_next(bench):
    qwen, gpu = bench.deployment("qwen"), {"resourceClaimTemplateName": "pair"}
    qwen.apply(spec(gpu=gpu))
    assert '"pair" not found. Check gpu.resourceClaimTemplateName' in qwen.wait_for("Stalled")
    add_template(bench, "pair", 2)
    first = qwen.wait_for_phase("Serving")["servingRevision"]
    (pod,) = qwen.engine_pods()
    engine = pod["spec"]["containers"][0]
    assert (pod["spec"]["nodeName"], "limits" in engine["resources"]) == ("b-dra", False)
    assert engine["resources"]["claims"] == [{"name": pod["status"]["resourceClaimStatuses"][0]["name"]}]
    assert "--tensor-parallel-size=2" in engine["args"]

    qwen.apply(spec(gpu=gpu, drafter=SECOND))
    assert qwen.wait_for_phase("Serving")["servingRevision"] != first

    # No node could ever satisfy this one, so the serving pod must not be stopped for it.
    serving = uids(qwen.engine_pods())
    add_template(bench, "four", 4)
    qwen.apply(spec(gpu={"resourceClaimTemplateName": "four", "count": 4}, engine={"tensorParallelSize": 2}))
    assert "cannot allocate all claims" in qwen.wait_for("Stalled", "Unschedulable")
    assert serving < uids(qwen.engine_pods())


@pytest.mark.usefixtures("dra_node")
def test_a_fetch_that_ends_while_the_placeholder_is_being_bound_leaves_its_devices_to_the_engine(bench):
    """The scheduler looks for the new volume once a second, and the stand-in models are fetched sooner."""
    add_template(bench, "pair", 2)
    qwen = bench.deployment("qwen")
    qwen.apply(spec(gpu={"resourceClaimTemplateName": "pair"}))
    qwen.wait_for_phase("Serving")
    assert [pod["spec"]["nodeName"] for pod in qwen.engine_pods()] == ["b-dra"]
