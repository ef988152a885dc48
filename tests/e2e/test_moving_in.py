"""The steps of docs/how-to/moving-in.md with real vLLM, on the one node whose GPUs a hand-written Deployment holds."""

from urllib.error import HTTPError

import pytest

from testbed.harness.moving_in import API_KEY, hand_over, import_running, start_by_hand
from testbed.harness.real_platform import real_platform
from testbed.real_engine.install import CPU_ARGUMENTS, GREEDY_DEFAULT, MAX_MODEL_LEN, MAX_NUM_SEQS


@pytest.mark.lengthy
def test_the_imported_manifest_serves_the_same_replies_at_the_same_address():
    with real_platform(print) as platform:
        smol, models = platform.deployment, platform.models
        arguments = [*CPU_ARGUMENTS, GREEDY_DEFAULT, "--max-model-len", MAX_MODEL_LEN, "--max-num-seqs", MAX_NUM_SEQS]
        old_url = start_by_hand(smol, "vllm-cpu:v0.32.0", models.target, models.drafter, 7, arguments)
        before = smol.chat(models.prompts[0], old_url, API_KEY, model="old-name")

        manifest = import_running(smol)
        # This drafter knows only its own prompts.
        manifest["spec"]["trial"] = platform.spec()["trial"] | {"baseline": "Never"}
        url = hand_over(smol, manifest)

        assert (smol.status["phase"], smol.status["method"]) == ("Serving", "dflash")
        after = smol.chat(models.prompts[0], url, API_KEY, model="old-name")
        assert after["choices"][0]["message"]["content"] == before["choices"][0]["message"]["content"]
        with pytest.raises(HTTPError, match="401"):
            smol.chat("Hello", url, model="old-name")
