"""Whether the trial tells sound replies from corrupt ones, on real vLLM: python -m benchmarks.reply_checks

Sound setups answer five sets of requests each. The demo's drafter is corrupt when it samples on the CPU.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import print_machine, report, script
from dflash_operator.probe.prompts import built_in_prompts
from testbed.real_engine.acceptance import serving
from testbed.real_engine.install import GREEDY_DEFAULT
from testbed.real_engine.models import ensure_models
from testbed.real_engine.prompts import TRAINED_PROMPTS, UNFAMILIAR_PROMPTS

_PROMPT_SETS = (built_in_prompts()[1:9:2], TRAINED_PROMPTS, *(UNFAMILIAR_PROMPTS[start::5] for start in range(3)))
_SAMPLING = (
    {},
    {},
    {"temperature": 0.7, "top_p": 0.8, "top_k": 20},
    {"temperature": 0.2},
    {"temperature": 1.3, "presence_penalty": 1.5, "repetition_penalty": 1.1},
)
_ODD_DEFAULTS = '--override-generation-config={"temperature": 1.5, "repetition_penalty": 1.3}'
# An engine takes one core, and nothing here is timed.
_RUN_TOGETHER = 2


class Setup(NamedTuple):
    name: str
    tokens: int
    arguments: list[str]
    requests: list[tuple]
    is_sound: bool = True


def main() -> int:
    models, setups, sound, corrupt = ensure_models(), list(_setups()), [], []
    print("| Setup | Trials | Re-scored tokens | Verdicts | Findings |\n|---|---|---|---|---|")

    def run(setup: Setup) -> list[dict]:
        with serving(models.target, models.drafter, setup.tokens, *setup.arguments, max_num_seqs=8) as engine:
            return [_trial(engine.url, prompts, sampling) for prompts, sampling in setup.requests]

    with ThreadPoolExecutor(_RUN_TOGETHER) as pool:
        for setup, reports in zip(setups, pool.map(run, setups), strict=True):
            (sound if setup.is_sound else corrupt).extend(reports)
            verdicts = ", ".join(sorted({each["reason"] for each in reports}))
            findings = ", ".join(finding["code"] for each in reports for finding in each["findings"])
            rescored = sum(each.get("rescoredTokens", 0) for each in reports)
            print(f"| {setup.name} | {len(reports)} | {rescored} | {verdicts} | {findings or '-'} |", flush=True)

    print()
    print_machine()
    passed = sum(each["passed"] and each["rescoredTokens"] > 0 for each in sound)
    caught = sum(each["reason"] == "CorruptReplies" for each in corrupt)
    goals = [
        report("every sound trial is re-scored and passes", f"{passed} of {len(sound)}", is_met=passed == len(sound)),
        report("every corrupt one is caught", f"{caught} of {len(corrupt)}", is_met=caught == len(corrupt)),
    ]
    return 0 if all(goals) else 1


def _setups() -> Iterator[Setup]:
    as_they_come = [(prompts, {}) for prompts in _PROMPT_SETS]
    with_sampling = list(zip(_PROMPT_SETS, _SAMPLING, strict=True))
    # The hardest to find are a few short replies, and replies that are gibberish throughout.
    garbled = [(prompts, {}) for prompts in (TRAINED_PROMPTS, TRAINED_PROMPTS[:3], _PROMPT_SETS[0])]
    garbled.append((TRAINED_PROMPTS, {"temperature": 0.7}))
    for dtype in ("bfloat16", "float32"):
        flag = f"--dtype={dtype}"
        yield Setup(f"DFlash with a greedy default, {dtype}", 7, [flag, GREEDY_DEFAULT], as_they_come)
        yield Setup(f"No speculation, {dtype}", 0, [flag], with_sampling)
        yield Setup(f"DFlash, {dtype}", 7, [flag], garbled, is_sound=False)
    yield Setup("No speculation, odd defaults", 0, [_ODD_DEFAULTS], as_they_come[1:3])


def _trial(url: str, prompts: list[str], sampling: dict) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "prompts.jsonl")
        file.write_text("\n".join(json.dumps({"prompt": prompt, **sampling}) for prompt in prompts))
        options = [f"--prompts={file}", "--min-acceptance-length=1", "--concurrency=4", "--output=json"]
        done = subprocess.run([script("dflashctl"), "trial", url, *options], capture_output=True, check=False)
    result = json.loads(done.stdout)
    if "fault" in result:
        sys.exit(result["fault"]["message"])
    print(f"  {result['reason']}: {result['message']}", file=sys.stderr)
    return result


if __name__ == "__main__":
    sys.exit(main())
