"""A DFlashMonitor finds a collapse on real vLLM, which a hand-written Deployment runs."""

import json
import time

import pytest

from testbed.harness.monitor import Monitor, Workload
from testbed.harness.real_platform import VLLM_IMAGE, real_platform
from testbed.harness.traffic import steady_load
from testbed.real_engine.install import CPU_ARGUMENTS, MAX_MODEL_LEN, MAX_NUM_SEQS
from testbed.standins.repos import changed

pytestmark = pytest.mark.lengthy

_LONGEST_WAIT_SECONDS = 900


def test_it_finds_the_collapse_that_a_guessed_config_brings(tmp_path):
    with real_platform(print, scrapeInterval="1s") as platform:
        cluster, models = platform.cluster, platform.models
        config = json.loads((models.drafter / "config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(changed(config, models.guessed_overrides)))
        (tmp_path / "model.safetensors").symlink_to(models.drafter / "model.safetensors")
        workload = Workload(cluster, "default", "smol", timeout=_LONGEST_WAIT_SECONDS)
        monitor = Monitor(cluster, "default", "smol", _LONGEST_WAIT_SECONDS)
        monitor.apply({"selector": workload.selector, "port": workload.port})

        def serve(drafter, until):
            speculation = {
                "method": "dflash",
                "model": str(drafter),
                "num_speculative_tokens": config["block_size"] - 1,
            }
            limits = f"--max-model-len={MAX_MODEL_LEN}", f"--max-num-seqs={MAX_NUM_SEQS}"
            command = ["vllm", "serve", models.target, f"--speculative-config={json.dumps(speculation)}"]
            workload.apply(VLLM_IMAGE, [*command, *limits, *CPU_ARGUMENTS], strategy={"type": "Recreate"})
            pods, began = workload.pods(), time.monotonic()
            with steady_load(workload, lambda turn: models.prompts[turn % len(models.prompts)], 4) as tally:
                status = monitor.wait(until)
            print(f"After {time.monotonic() - began:.0f} s and {len(tally.answered)} requests:")
            print(monitor.kubectl("get", "dfm").stdout)
            assert (workload.pods(), tally.failures) == (pods, [])
            return status

        sound = serve(models.drafter, lambda status: status["templates"][0]["reference"])
        assert (sound["engine"], sound["acceptance"]["length"] > 3, monitor.warnings()) == ("vllm", True, [])

        bad = serve(tmp_path, lambda status: status["conditions"]["Degraded"]["status"] == "True")
        print(message := bad["conditions"]["Degraded"]["message"])
        assert "Acceptance fell when this rollout began" in message
        assert (bad["templates"][0]["rollout"]["previous"], bad["acceptance"]["length"] < 1.5) == (
            sound["template"],
            True,
        )
        assert monitor.warnings() == ["AcceptanceFell", "LowAcceptanceLength"]
