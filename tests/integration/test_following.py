"""A drafter that is still in training, and the store that it fills."""

import os

import pytest

from testbed.harness.bench import SECOND, is_stopping, spec, uids
from testbed.local_cluster.polling import eventually
from testbed.standins.repos import write_checkpoint


def stored(folder):
    return {path.name for path in (folder / "v1" / "repos").iterdir()}


@pytest.mark.lengthy
def test_neither_a_new_model_card_nor_an_outage_disturbs_a_followed_branch(bench, qwen, tmp_path):
    first = bench.hub.publish("acme/in-training", write_checkpoint(tmp_path, 1))
    qwen.apply(spec(drafter={"uri": "acme/in-training", "followInterval": "1s"}, rollout={"strategy": "Replace"}))
    qwen.wait_for("Following", "UpToDate")
    pods, ready = uids(qwen.engine_pods()), qwen.status["conditions"]["Ready"]

    bench.hub.fail_with = 503
    assert "503" in qwen.wait_for("Following", "HubUnavailable", "False")
    (tmp_path / "README.md").write_text("Still training.")
    card = bench.hub.publish("acme/in-training", tmp_path)
    bench.hub.fail_with = None
    status = qwen.wait(lambda status: status["lastLook"]["commit"] == card)

    assert (status["conditions"]["Following"]["reason"], status["conditions"]["Ready"]) == ("UpToDate", ready)
    assert ([entry["drafterCommit"] for entry in status["history"]], uids(qwen.engine_pods())) == ([first], pods)
    assert len(qwen.children("jobs", "batch/v1", component="look")) <= 2
    eventually(lambda: [event["reason"] for event in qwen.events()][-2:] == ["HubUnavailable", "FollowingResumed"])


def test_a_folders_checkpoint_is_waited_for_and_then_takes_over_on_spare_gpus(bench):
    bench.add_node("gpu-1", gpus=4)
    qwen, folder = bench.deployment("qwen"), write_checkpoint(bench.create_claim("runs") / "latest", 1)
    qwen.apply(spec(drafter={"uri": "pvc://runs/latest", "followInterval": "1s"}))
    first = qwen.wait_for_phase("Serving")

    os.truncate(folder / "model.safetensors", 5000)
    assert "model.safetensors is cut short" in qwen.wait_for("Following", "CheckpointIncomplete")
    write_checkpoint(folder, 2, sound=0.9)
    status = qwen.wait(
        lambda status: status["phase"] == "Serving" and status["drafterCommit"] != first["drafterCommit"]
    )

    new, old = status["history"]
    assert (new["followed"], old["outcome"]) == (True, "Good")
    assert new["acceptance"]["length"] > old["acceptance"]["length"]
    assert new["tokensPerSecond"] > 0
    assert status["conditions"]["Available"] == first["conditions"]["Available"] | {
        "message": f"Revision {new['revision']} answers requests."
    }


def test_a_deleted_resources_models_leave_a_shared_store_once_no_pod_uses_them(bench, qwen):
    store, shared = bench.create_claim("store"), {"storage": {"claimName": "store"}}
    other = bench.deployment("other")
    other.apply(spec(**shared, drafter=SECOND))
    theirs = other.wait_for_phase("Serving")["drafterCommit"]
    os.utime(next(store.rglob("*other.keep")), (0, 0))

    other.kubectl("delete", "dfd/other", "--cascade=orphan")
    qwen.apply(spec(**shared, replicas=0))
    ours = qwen.wait_for_phase("ScaledToZero")["history"][0]
    assert not any(map(is_stopping, other.engine_pods()))
    assert theirs in stored(store)

    other.kubectl("delete", "replicasets", "--all")
    eventually(lambda: not other.engine_pods())
    qwen.apply(spec(**shared, replicas=0, servedModelNames=["new"]))
    qwen.wait_for_phase("ScaledToZero")
    assert stored(store) == {ours["targetCommit"], ours["drafterCommit"]}


@pytest.mark.lengthy
def test_with_no_spare_gpus_a_checkpoint_waits_without_a_pod_until_there_is_room(bench, qwen, tmp_path):
    bench.hub.publish("acme/waiting", write_checkpoint(tmp_path, 1))
    qwen.apply(spec(drafter={"uri": "acme/waiting", "followInterval": "2s"}, storage={"accessMode": "ReadWriteMany"}))
    qwen.wait_for("Following", "UpToDate")
    pods, newer = uids(qwen.engine_pods()), bench.hub.publish("acme/waiting", write_checkpoint(tmp_path, 2))
    qwen.wait_for("Following", "WaitingForRoom", "False")
    eventually(lambda: uids(qwen.engine_pods()) == pods)
    assert qwen.status["conditions"]["Ready"]["status"] == "True"

    bench.add_node("gpu-2")
    qwen.wait(lambda status: status["drafterCommit"] == newer)
