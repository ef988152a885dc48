"""Nodes, GPUs and storage, with the real scheduler."""

import pytest

from dflash_operator.api.names import GPU_RESOURCE
from testbed.harness.bench import is_stopping, spec
from testbed.local_cluster.polling import eventually
from testbed.standins.repos import write_drafter, write_target

SHARED = {"accessMode": "ReadWriteMany"}


def add_unsuitable_nodes(bench):
    bench.add_node("a-single", gpus=1)
    bench.add_node("b-others", gpu_product="NVIDIA-L4", gpus=2)


def nodes_of(deployment):
    return sorted(pod["spec"].get("nodeName", "") for pod in deployment.engine_pods() if not is_stopping(pod))


def test_the_scheduler_places_the_engine_on_two_a6000s_alone(bench):
    add_unsuitable_nodes(bench)
    bench.add_node("c-pair")
    qwen = bench.deployment("qwen")
    # With shared storage the operator names no node, so the choice is the scheduler's.
    qwen.apply(spec(storage=SHARED, replicas=2))
    message = qwen.wait_for("Stalled", "Unschedulable")

    assert nodes_of(qwen) == ["", "c-pair"]
    assert f"Insufficient {GPU_RESOURCE}" in message
    assert qwen.status["conditions"]["Available"]["status"] == "True"
    pod = qwen.engine_pods()[0]["spec"]
    assert "affinity" not in pod
    assert pod["containers"][0]["resources"]["limits"] == {GPU_RESOURCE: "2"}
    assert "--tensor-parallel-size=2" in pod["containers"][0]["args"]


@pytest.mark.parametrize("storage", [{}, SHARED], ids=["ReadWriteOnce", "ReadWriteMany"])
def test_with_no_such_node_status_says_what_is_missing(bench, storage):
    add_unsuitable_nodes(bench)
    qwen = bench.deployment("qwen")
    qwen.apply(spec(storage=storage))
    message = qwen.wait_for("Stalled", "NoMatchingNode")
    assert "needs 2 nvidia.com/gpu and the label nvidia.com/gpu.product=NVIDIA-RTX-A6000" in message
    assert "1 with 1 x NVIDIA-RTX-A6000; 1 with 2 x NVIDIA-L4" in message

    bench.add_node("c-pair")
    assert qwen.wait_for_phase("Serving")["method"] == "dflash"
    assert nodes_of(qwen) == ["c-pair"]


def test_claims_are_bound_where_each_engine_fits(bench):
    bench.add_node("a-taken")
    bench.start_other_workload("stranger")
    bench.add_node("b-free")
    bench.add_node("c-free")
    one, two = bench.deployment("one"), bench.deployment("the-longest-name-" + "x" * 46)
    one.apply(spec())
    two.apply(spec())
    one.wait_for_phase("Serving")
    two.wait_for_phase("Serving")
    assert sorted(nodes_of(one) + nodes_of(two)) == ["b-free", "c-free"]


def test_replicas_that_do_not_fit_the_claims_node_need_shared_storage(bench, qwen):
    bench.add_node("gpu-2")
    qwen.apply(spec(replicas=2, storage={"size": "2Gi", "retainPolicy": "Delete"}))
    assert "ReadWriteMany" in qwen.wait_for("Stalled", "NeedsSharedStorage")

    qwen.apply(spec(storage={"size": "3Gi", "retainPolicy": "Delete"}))
    qwen.wait_for("Ready")
    assert qwen.children("persistentvolumeclaims")[0]["spec"]["resources"]["requests"] == {"storage": "3Gi"}
    qwen.kubectl("delete", "dfd/qwen")
    eventually(lambda: not qwen.children("persistentvolumeclaims"))


def test_a_users_claim_holds_the_store_and_the_models(bench, qwen):
    models = {"target": {"uri": "pvc://mine/base model"}, "drafter": {"uri": "pvc://mine/runs/7"}}
    folder = bench.create_claim("mine")
    write_target(folder / "base model")
    write_drafter(folder / "runs" / "7")
    qwen.apply(spec(**models, storage={"claimName": "store"}))
    qwen.wait_for("Stalled", "ClaimNotFound")

    store = bench.create_claim("store", "ReadWriteOnce")
    status = qwen.wait_for_phase("Serving")
    assert [path.name for path in (store / "v1" / "repos").iterdir() if path.is_dir()] == [status["drafterCommit"]]
    assert qwen.children("persistentvolumeclaims") == []

    # The target is read in place, so a change to it must not be served unchecked.
    write_target(folder / "base model", intermediate_size=64)
    qwen.kubectl("delete", "pod", qwen.engine_pods()[0]["metadata"]["name"])
    qwen.wait_for("Stalled", "SourceChanged")
    qwen.retry("1")
    assert qwen.wait_for_phase("Serving")["targetCommit"] != status["targetCommit"]


def test_a_host_path_needs_the_sites_leave_and_each_node_fills_its_own(bench, qwen):
    bench.add_node("gpu-2")
    bench.enforce_pod_security("privileged")
    qwen.apply(spec(podTemplate={"spec": {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}}))
    qwen.wait_for("Stalled", "HostPathNotAllowed")
    qwen.apply(spec(storage={"hostPath": "/var/models"}, replicas=2))
    qwen.wait_for("Stalled", "HostPathNotAllowed")

    with bench.operator.restarted_with(allowHostPath=True):
        status = qwen.wait(lambda status: status["readyReplicas"] == 2)
        # A Job has pruned each folder, also the one that a pod filled.
        folders = [bench.cluster.host_folder(node, "/var/models") for node in ("gpu-1", "gpu-2")]
        eventually(lambda: all(list(folder.glob("v1/users/*.origin")) for folder in folders))
    for node in ("gpu-1", "gpu-2"):
        assert (bench.cluster.host_folder(node, "/var/models") / "v1" / "repos" / status["targetCommit"]).is_dir()


def test_a_pod_template_is_merged_and_its_mistakes_are_told(bench, qwen):
    bench.add_node("gpu-2", labels={"rack": "b"}, taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}])
    engine = {"name": "engine", "env": [{"name": "EXTRA", "value": "<é & 😀>"}]}
    pod = {
        "nodeSelector": {"rack": "b"},
        "tolerations": [{"key": "team", "operator": "Exists"}],
        "containers": [engine],
    }
    qwen.apply(spec(podTemplate={"spec": pod | {"hostAliasses": []}}))
    assert "hostAliasses" in qwen.wait_for("Stalled", "WriteBadRequest")

    qwen.apply(spec(podTemplate={"metadata": {"labels": {"team": "ml"}}, "spec": pod}))
    qwen.wait_for_phase("Serving")
    (running,) = qwen.engine_pods()
    assert (running["spec"]["nodeName"], running["metadata"]["labels"]["team"]) == ("gpu-2", "ml")
    assert engine["env"][0] in running["spec"]["containers"][0]["env"]
