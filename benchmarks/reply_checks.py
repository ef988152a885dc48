"""Whether the trial tells sound replies from corrupt ones, on real vLLM: python -m benchmarks.reply_checks

Sound setups answer five sets of requests each. The demo's drafter is corrupt when it samples on the CPU.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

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


def main() -> int:
    models, sound, corrupt = ensure_models(), [], []
    print("| Setup | Trials | Re-scored tokens | Verdicts | Findings |\n|---|---|---|---|---|")

    def run(name: str, tokens: int, arguments: list[str], requests: list[tuple]) -> list[dict]:
        with serving(models.target, models.drafter, tokens, *arguments, max_num_seqs=8) as engine:
            reports = [_trial(engine.url, prompts, sampling) for prompts, sampling in requests]
        verdicts = ", ".join(sorted({each["reason"] for each in reports}))
        findings = ", ".join(finding["code"] for each in reports for finding in each["findings"])
        rescored = sum(each.get("rescoredTokens", 0) for each in reports)
        print(f"| {name} | {len(reports)} | {rescored} | {verdicts} | {findings or '-'} |", flush=True)
        return reports

    for dtype in ("float32", "bfloat16"):
        flag, as_they_come = f"--dtype={dtype}", [(prompts, {}) for prompts in _PROMPT_SETS]
        corrupt += run(f"DFlash, {dtype}", 7, [flag], [(TRAINED_PROMPTS, {}), (TRAINED_PROMPTS, {"temperature": 0.7})])
        sound += run(f"DFlash with a greedy default, {dtype}", 7, [flag, GREEDY_DEFAULT], as_they_come)
        sound += run(f"No speculation, {dtype}", 0, [flag], list(zip(_PROMPT_SETS, _SAMPLING, strict=True)))
    sound += run("No speculation, odd defaults", 0, [_ODD_DEFAULTS], as_they_come[1:3])

    print()
    print_machine()
    passed = sum(each["passed"] and each["rescoredTokens"] > 0 for each in sound)
    caught = sum(each["reason"] == "CorruptReplies" for each in corrupt)
    goals = [
        report("every sound trial is re-scored and passes", f"{passed} of {len(sound)}", is_met=passed == len(sound)),
        report("every corrupt one is caught", f"{caught} of {len(corrupt)}", is_met=caught == len(corrupt)),
    ]
    return 0 if all(goals) else 1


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
