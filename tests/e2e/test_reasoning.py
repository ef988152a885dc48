"""The README's parsers on real vLLM. The small model never ends its thinking, so each reply is all reasoning."""

import json
import os
import subprocess

import pytest

from dflash_operator.engines.base import Launch
from dflash_operator.engines.vllm import Vllm
from dflash_operator.probe.replies.structure import TOOL_REQUEST
from testbed.harness.platform import DFLASHCTL
from testbed.real_engine.install import CPU_ARGUMENTS, GREEDY_DEFAULT, MAX_MODEL_LEN, MAX_NUM_SEQS, ensure_vllm
from testbed.real_engine.models import ensure_models
from testbed.real_engine.running import running_engine


@pytest.mark.lengthy
def test_the_trial_passes_on_replies_that_come_as_reasoning(tmp_path):
    vllm, models = ensure_vllm(), ensure_models()
    launch = Launch(
        *(str(models.target), ("m",), 8000, 1, 1, "dflash", str(models.drafter), 7, MAX_MODEL_LEN, MAX_NUM_SEQS),
        extra_args=(*CPU_ARGUMENTS, GREEDY_DEFAULT),
        reasoning_parser="qwen3",
        tool_call_parser="qwen3_coder",
    )
    environment = os.environ | vllm.environment | Vllm().environment() | {"HOME": str(tmp_path)}
    (tmp_path / "prompts").write_text("\n".join(models.prompts))
    with running_engine([vllm.executable, "serve", *Vllm().arguments(launch)], environment, tmp_path / "log") as engine:
        status, reply = engine.call("/v1/chat/completions", TOOL_REQUEST | {"max_tokens": 8})
        assert status == 200, reply
        message = reply["choices"][0]["message"]
        assert (bool(message["reasoning"]), message["content"]) == (True, None)
        options = [f"--prompts={tmp_path}/prompts", "--max-tokens=24", "--concurrency=1", "--output=json"]
        done = subprocess.run([DFLASHCTL, "trial", engine.url, *options], capture_output=True, check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["reason"]) == (0, "Passed"), report
    assert report["acceptance"]["length"] > 3
    assert report["rescoredTokens"] > 0
    assert report["levels"]
