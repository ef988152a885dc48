"""Crashes real vLLM with bad settings, and reads the cause from as much of its log as the operator gets."""

import os

import pytest

from dflash_operator.controller.live import _LOG_BYTES, _LOG_LINES
from dflash_operator.guard.engine_log import telling_lines
from testbed.real_engine.install import CPU_ARGUMENTS, MAX_MODEL_LEN, ensure_vllm
from testbed.real_engine.models import ensure_target
from testbed.real_engine.running import running_engine

pytestmark = pytest.mark.lengthy

CRASHES = {
    "the parser": (["--api-kee", "hunter2"], "error: unrecognized arguments: --api-kee"),
    "validation": (
        ["--gpu-memory-utilization=90"],
        "ValidationError in CacheConfig: gpu_memory_utilization=90.0: Input should be less than or equal to 1",
    ),
    "a bare assertion in three workers": (
        ["--tensor-parallel-size=3", '--hf-overrides={"intermediate_size": 1537}'],
        "assert all(output_size % self.tp_size == 0 for output_size in output_sizes)",
    ),
}


@pytest.mark.parametrize("crash", CRASHES)
def test_the_cause_is_told_and_nothing_else(crash, tmp_path):
    (arguments, cause), vllm, log = CRASHES[crash], ensure_vllm(), tmp_path / "engine.log"
    command = [vllm.executable, "serve", ensure_target(print), *CPU_ARGUMENTS, f"--max-model-len={MAX_MODEL_LEN}"]
    settings = {"VLLM_ENABLE_V1_MULTIPROCESSING": "1", "VLLM_LOGGING_COLOR": "1", "HF_HUB_OFFLINE": "1"}
    with (
        pytest.raises(RuntimeError, match="did not start"),
        running_engine([*command, *arguments], os.environ | vllm.environment | settings, log),
    ):
        pass
    told = telling_lines(b"\n".join(log.read_bytes().split(b"\n")[-_LOG_LINES:])[:_LOG_BYTES].decode())
    assert " | " not in told
    assert cause in told
    assert "hunter2" not in told
