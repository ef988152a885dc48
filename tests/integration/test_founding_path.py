"""The founding team's whole path, one edit at a time, with models of their shapes and sizes on their two A6000s."""

import json
import shutil
import subprocess

import pytest

from benchmarks import founding_pair
from testbed.harness.platform import DEFAULT_ENGINE_IMAGE, DFLASHCTL
from testbed.standins import repos

MODEL, DRAFTER = "Qwen/Qwen3.6-27B", "z-lab/Qwen3.6-27B-DFlash"
OLD_VLLM = "vllm/vllm-openai:v0.20.1"
GUESS = {
    "layer_types": ["full_attention"] * 5,
    "use_sliding_window": None,
    "sliding_window": None,
    "dflash_config": {"target_layer_ids": [1, 17, 33, 49, 63], "mask_token_id": 248_063},
}
# The stand-in engine's chance of accepting one more token, which over 15 positions comes to the incident's 1.1 %.
MISWIRED = 0.1416


class Trainer:
    """The drafter's author. Only a small shard differs between checkpoints, so that the test moves 3.2 GiB once."""

    def __init__(self, hub, folder):
        self.hub, self.folder = hub, founding_pair.write_drafter(folder)
        self.config = json.loads((folder / "config.json").read_text())
        shapes = repos.dflash_shapes(self.config, captures=5)
        self.last_shard = {"norm.weight": shapes.pop("norm.weight")}
        (folder / "model.safetensors").unlink()
        repos.write_safetensors(folder / "model-00001-of-00002.safetensors", shapes)

    def push(self, step, sound, *, with_config=True):
        repos.write_safetensors(self.folder / "model-00002-of-00002.safetensors", self.last_shard, seed=step)
        chances = {"chances": {"sound": sound, "collapsed": MISWIRED}}
        repos.write_json(self.folder / "trained_as.json", self.config | chances)
        repos.write_json(self.folder / "config.json", self.config)
        if not with_config:
            (self.folder / "config.json").unlink()
        return self.hub.publish(DRAFTER, self.folder)


@pytest.fixture
def trainer(bench, tmp_path):
    # The target is read in place, so its 52 GiB can stay sparse.
    founding_pair.write_target(bench.create_claim("models") / "qwen", full_tokenizer=False)
    bench.cluster.images[OLD_VLLM] = bench.cluster.images[DEFAULT_ENGINE_IMAGE]
    yield Trainer(bench.hub, tmp_path / "drafter")
    shutil.rmtree(bench.cluster.claim_folder(bench.namespace, "qwen-models") / "v1", ignore_errors=True)


def manifest(**fields):
    always = {"target": {"uri": "pvc://models/qwen"}, "servedModelNames": [MODEL], "engine": {"maxModelLen": 32_768}}
    return repos.changed(always | {"rollout": {"surgeTimeout": "0s"}}, fields)


def on_old_vllm(config=None):
    overrides = {"configOverrides": config} if config else {}
    return manifest(drafter={"uri": DRAFTER, **overrides}, engine={"image": OLD_VLLM})


def errors(status):
    return [finding["code"] for finding in status["findings"] if finding["severity"] == "error"]


def test_from_sglang_with_mtp_to_a_dflash_drafter_that_is_still_in_training(bench, qwen, trainer):
    qwen.timeout, seen_by_clients = 240, set()

    def serves(phase, method):
        status = qwen.wait(lambda status: status["phase"] == phase and status["readyReplicas"])
        (service,) = qwen.children("services")
        address = (status["url"], service["metadata"]["uid"], service["spec"]["clusterIP"])
        seen_by_clients.add((address, qwen.chat("Hello", model=MODEL)["model"]))
        assert status["method"] == method
        return status

    qwen.apply(manifest(engine={"name": "sglang"}, speculation={"method": "mtp"}))
    mtp = serves("Serving", "mtp")["servingRevision"]
    (first_pod,) = qwen.engine_pods()
    assert "sglang" in first_pod["spec"]["containers"][0]["image"]

    bare = trainer.push(1, 0.8, with_config=False)
    qwen.apply(on_old_vllm())
    assert errors(serves("Refused", "mtp")) == ["ConfigMissing"]

    qwen.apply(on_old_vllm(trainer.config))
    assert errors(serves("Refused", "mtp")) == ["SlidingLayersUnsupported"]
    assert [pod["metadata"]["uid"] for pod in qwen.engine_pods()] == [first_pod["metadata"]["uid"]]

    qwen.apply(on_old_vllm(repos.changed(trainer.config, GUESS)))
    status = serves("RolledBack", "mtp")
    assert status["servingRevision"] == mtp
    assert "1.1%" in status["conditions"]["Stalled"]["message"]

    right = trainer.push(1, 0.8)
    followed = {"uri": DRAFTER, "followInterval": "5s"}
    qwen.apply(manifest(drafter=followed))
    assert serves("Serving", "dflash")["drafterCommit"] == right

    worse = trainer.push(2, 0.65)
    assert "unless rollout.strategy is Replace" in qwen.wait_for("Following", "WaitingForRoom", "False")
    assert serves("Serving", "dflash")["drafterCommit"] == right
    qwen.apply(manifest(drafter=followed, rollout={"strategy": "Replace"}))
    assert "under the best seen" in qwen.wait_for("Following", "CheckpointRejected")
    assert serves("Serving", "dflash")["drafterCommit"] == right

    better = trainer.push(3, 0.86)
    qwen.wait(lambda status: status["drafterCommit"] == better)
    story = serves("Serving", "dflash")["history"][::-1]

    assert [(e["method"], e.get("drafterCommit"), e["outcome"], e.get("reason")) for e in story] == [
        ("mtp", None, "Good", None),
        ("dflash", bare, "Rejected", "PreflightFailed"),
        ("dflash", bare, "Rejected", "PreflightFailed"),
        ("dflash", bare, "Rejected", "LowAcceptanceLength"),
        ("dflash", right, "Good", None),
        ("dflash", worse, "Rejected", "RelativeDrop"),
        ("dflash", better, "Serving", None),
    ]
    lengths = [entry["acceptance"]["length"] for entry in story[3:]]
    assert lengths[0] < 1.2 < lengths[2] < lengths[1] < lengths[3]
    ((_, model),) = seen_by_clients
    assert model == MODEL
    assert ["promotedAt" in entry for entry in story] == [entry["outcome"] != "Rejected" for entry in story]

    where = [f"--kubeconfig={bench.cluster.kubeconfig}", f"--namespace={bench.namespace}"]
    told = subprocess.run([DFLASHCTL, "history", "qwen", *where], capture_output=True, text=True, check=True).stdout
    print(told)
    for entry in story[3:]:
        row = next(line for line in told.splitlines() if line.startswith(entry["revision"]))
        assert entry["drafterCommit"][:7] in row
        assert f"{entry['acceptance']['length']:.2f}" in row
        assert entry["outcome"] in row
