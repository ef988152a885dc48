"""Nodes that come and go, with the real scheduler. The tests play the autoscaler."""

import pytest

from dflash_operator.api import names
from testbed.harness.bench import SECOND, engine_env, is_stopping, spec
from testbed.local_cluster.polling import eventually
from testbed.local_cluster.provisioner import ZONE

IN_ZONE_A = {"labels": {ZONE: "a"}}
NETWORK_DISK = {"storageClassName": "zone-a"}
KARPENTER = {"karpenter.sh/nodepool": "gpus"}
KEEP_THE_NODE = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


def serving_node(qwen):
    ready = [pod for pod in qwen.engine_pods() if not is_stopping(pod) and qwen.endpoints()]
    return ready[0]["spec"].get("nodeName") if ready else None


def required_terms(pod):
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    return affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])


def asking_for_a_node(qwen):
    """Return the pods for which an autoscaler would add a GPU node. Karpenter ignores one that names a node."""
    pending = (pod for pod in qwen.children("pods") if "nodeName" not in pod["spec"] and not required_terms(pod))
    return [pod for pod in pending if names.GPU_RESOURCE in pod["spec"]["containers"][0]["resources"]["limits"]]


def claims(qwen):
    return sorted(claim["metadata"]["name"] for claim in qwen.children("persistentvolumeclaims"))


def lose(bench, qwen, node, how):
    """Do what Kubernetes does in the end: mark the node, and evict its pods."""
    path = f"/api/v1/nodes/{node}"
    if how == "gone":
        bench.remove_node(node)
        return
    if how == "dead":
        bench.cluster.api.patch(f"{path}/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    key = {"dead": "node.kubernetes.io/unreachable", "drained": names.CORDON_TAINT}.get(how, how)
    bench.cluster.kubectl("taint", "node", node, f"{key}:NoSchedule")
    qwen.kubectl("delete", "pod", qwen.engine_pods()[0]["metadata"]["name"], "--wait=false")


@pytest.mark.parametrize("storage", [{}, {"accessMode": "ReadWriteMany"}], ids=["ReadWriteOnce", "ReadWriteMany"])
def test_a_pool_at_zero_gets_a_pod_that_asks_for_a_node(bench, storage):
    qwen = bench.deployment("qwen")
    qwen.apply(spec(storage=storage) | {"podTemplate": {"spec": {"tolerations": [{"key": "CriticalAddonsOnly"}]}}})
    (pod,) = eventually(lambda: asking_for_a_node(qwen))
    assert pod["spec"]["nodeSelector"] == {names.GPU_PRODUCT_LABEL: "NVIDIA-RTX-A6000"}
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {
        "cpu": "4",
        "memory": "16Gi",
        "nvidia.com/gpu": "2",
    }
    bench.add_node("new")
    qwen.wait_for_phase("Serving")
    assert not qwen.children("jobs", "batch/v1", component="placeholder")


def test_a_claim_is_not_bound_to_a_full_node(bench, qwen):
    bench.start_other_workload("other")
    qwen.apply(spec())
    assert "No node has room" in qwen.wait_for("Stalled", "Unschedulable")
    assert asking_for_a_node(qwen)
    bench.add_node("new")
    qwen.wait_for_phase("Serving")
    assert serving_node(qwen) == "new"


@pytest.mark.parametrize("how", ["dead", "karpenter.sh/disrupted"])
def test_a_network_disk_moves_to_a_node_that_is_added_for_it(bench, how):
    qwen = bench.deployment("qwen")
    bench.add_node("old", **IN_ZONE_A)
    qwen.apply(spec(storage=NETWORK_DISK))
    qwen.wait_for_phase("Serving")
    bench.hub.fail_with = 503

    lose(bench, qwen, "old", how)
    eventually(lambda: asking_for_a_node(qwen) and not qwen.engine_pods())
    bench.add_node("elsewhere", labels={ZONE: "b"})
    assert f"only from nodes with {ZONE}=a" in qwen.wait_for("Stalled", "VolumeUnreachable")
    bench.add_node("new", **IN_ZONE_A)
    eventually(lambda: serving_node(qwen) == "new")
    assert claims(qwen) == ["qwen-models"]


def test_models_that_went_with_their_node_are_fetched_again(bench, qwen):
    qwen.apply(spec())
    before = qwen.wait_for_phase("Serving")
    lose(bench, qwen, "gpu-1", "gone")
    eventually(lambda: asking_for_a_node(qwen))
    bench.add_node("new")
    eventually(lambda: serving_node(qwen) == "new")
    assert qwen.wait_for_phase("Serving")["servingRevision"] == before["servingRevision"]
    assert claims(qwen) == ["qwen-models", "qwen-models-2"]

    qwen.apply(spec(drafter=SECOND))
    assert qwen.wait_for_outcome("Serving")["servingRevision"] != before["servingRevision"]


def test_a_drained_nodes_disk_is_used_again_if_the_node_is_back_before_another_has_the_models(bench, qwen):
    qwen.apply(spec())
    qwen.wait_for_phase("Serving")
    bench.hub.fail_with = 503
    lose(bench, qwen, "gpu-1", "drained")
    assert "Node gpu-1, which holds the claim qwen-models" in qwen.wait_for("Stalled", "NodeUnavailable")
    assert qwen.status["downtime"] == "Unplanned"

    bench.add_node("gpu-2")
    eventually(lambda: claims(qwen) == ["qwen-models", "qwen-models-2"] and not qwen.engine_pods())
    bench.cluster.kubectl("taint", "node", "gpu-1", f"{names.CORDON_TAINT}-")
    eventually(lambda: serving_node(qwen) == "gpu-1")


def test_pods_are_pinned_by_hostname_and_the_node_is_kept_until_the_cutover_ends(bench):
    qwen, slow = bench.deployment("qwen"), engine_env(STANDIN_START_SECONDS=2)
    bench.add_node("i-0abc", labels=KARPENTER | {names.HOSTNAME_LABEL: "ip-10-0-0-1"})
    qwen.apply(spec())
    qwen.wait_for_phase("Serving")
    earlier = len(bench.pod_history())
    qwen.apply(spec(engine=slow))
    qwen.wait_for_outcome("Serving")
    eventually(lambda: not qwen.children("pods", component="keep-node"))

    pin = [{"matchExpressions": [{"key": names.HOSTNAME_LABEL, "operator": "In", "values": ["ip-10-0-0-1"]}]}]
    keepers, gaps = set(), []
    for number, pod in enumerate(bench.pod_history()):
        metadata, kind = pod["metadata"], pod["metadata"]["labels"][names.COMPONENT_LABEL]
        assert required_terms(pod) == (pin if kind in ("engine", "fetch", "verify", "keep-node") else [])
        assert (KEEP_THE_NODE.items() <= metadata.get("annotations", {}).items()) == (kind != "engine")
        if kind == "keep-node":
            (keepers.discard if is_stopping(pod) else keepers.add)(metadata["name"])
        elif kind == "engine" and number >= earlier and is_stopping(pod):
            gaps.append(not keepers)
    assert gaps
    assert not any(gaps)


def test_a_volume_that_was_bound_at_once_is_used_where_it_can_be_reached(bench):
    qwen = bench.deployment("qwen")
    bench.add_node("a-out-of-reach", labels={ZONE: "b"})
    qwen.apply(spec(storage={"storageClassName": "zone-a-immediate"}))
    message = qwen.wait_for("Stalled", "VolumeUnreachable")
    assert "volumeBindingMode: Immediate. Set storage.storageClassName to a class with WaitForFirstConsumer" in message
    bench.add_node("b-within-reach", **IN_ZONE_A)
    qwen.wait_for_phase("Serving")
    assert serving_node(qwen) == "b-within-reach"


def test_a_claim_for_one_pod_is_refused_before_anything_is_fetched(bench, qwen):
    folder = bench.create_claim("mine", "ReadWriteOncePod")
    qwen.apply(spec(storage={"claimName": "mine"}))
    assert "mine is ReadWriteOncePod" in qwen.wait_for("Stalled", "ClaimNotShareable")
    assert list(folder.iterdir()) == []
