"""With spare GPUs, real vLLM drops no request in a rollout, a canary or a restart, nor in one that is rejected."""

import json
import subprocess

import pytest

from testbed.harness.platform import DFLASHCTL
from testbed.harness.real_platform import real_platform
from testbed.harness.steering import ask, wait_for_restart
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def platform():
    # Replies of the stream below outlast this delay, so vLLM itself must finish them.
    with real_platform(print, gpus=4, drainDelay="1s") as platform:
        yield platform


def test_no_request_fails(platform):
    smol, prompt = platform.deployment, platform.models.prompts[0]
    repetitive = "Repeat this exactly: one two three, one two three, one two three, one two three."
    prompts = {"prompts": "\n".join(platform.models.prompts[:2]), "repetitive": repetitive}
    smol.kubectl("patch", "configmap/trial", "-p", json.dumps({"data": prompts}))
    common = {"rollout": {"strategy": "Surge"}, "guard": {"mode": "Observe"}}
    ngram = {"speculation": {"method": "ngram"}, "trial": {"promptsConfigMapRef": {"key": "repetitive"}}}
    smol.apply(platform.spec(**common, **ngram))
    assert smol.wait_for_outcome("Serving")["method"] == "ngram"

    with steady_load(smol, prompt, clients=2, max_tokens=48, ignore_eos=True) as tally:
        smol.apply(platform.spec(**common))
        sound = smol.wait_for_outcome("Serving")
        eventually(lambda: len(smol.engine_pods()) == 1)
        smol.apply(platform.spec(**common, drafter=platform.guessed_drafter))
        assert smol.wait_for_outcome("RolledBack")["servingRevision"] == sound["servingRevision"]
    print(f"{len(tally.answered)} streams were answered whole")
    assert tally.failures == []
    assert len(set(tally.answered)) == 2


def test_a_trial_under_traffic_reads_its_own_acceptance(platform, tmp_path):
    smol, prompts = platform.deployment, tmp_path / "prompts.txt"
    smol.apply(platform.spec(rollout={"strategy": "Surge"}, guard={"mode": "Observe"}))
    smol.wait_for_outcome("Serving")
    prompts.write_text("\n".join(platform.models.prompts[:2]))

    def length(*options):
        command = [DFLASHCTL, "trial", smol.endpoints()[0], f"--prompts={prompts}", "-o", "json", *options]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["acceptance"]["length"]

    alone = length()
    with steady_load(smol, platform.models.unfamiliar_prompts[0], max_tokens=24):
        assert length("--under-traffic") == pytest.approx(alone, rel=0.2)


def test_no_request_fails_in_a_canary_a_rejected_one_or_a_restart(platform):
    smol, prompts = platform.deployment, platform.models.prompts
    smol.apply(platform.spec(rollout={"strategy": "Surge"}, guard={"mode": "Observe"}))
    first = smol.wait_for_outcome("Serving")["servingRevision"]
    common = {"rollout": {"strategy": "Surge", "canary": {"duration": "30s"}}, "guard": {"mode": "Observe"}}

    # Each prompt goes to both pods in turn.
    with steady_load(smol, lambda turn: prompts[turn // 2 % len(prompts)], clients=1, max_tokens=48) as tally:
        smol.apply(platform.spec(**common, engine={"env": [{"name": "UNUSED", "value": "1"}]}))
        second = smol.wait_for_outcome("Serving")["servingRevision"]
        smol.apply(platform.spec(**common, speculation={"method": "none"}))
        rejected = smol.wait_for_outcome("RolledBack")["history"][0]
        eventually(lambda: len(smol.engine_pods()) == 1, smol.timeout)
        ask(smol, "restart")
        assert wait_for_restart(smol)["servingRevision"] == second != first
        eventually(lambda: len(set(tally.answered)) == 4, smol.timeout)
    print(f"{len(tally.answered)} streams were answered whole. {rejected['message']}")
    assert (tally.failures, rejected["reason"]) == ([], "CanarySlower")
