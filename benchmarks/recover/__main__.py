"""Recovers three drafters' configs from their bare weights, and serves each beside the true one on real vLLM."""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import MIB, measure, print_machine, report, script
from benchmarks.recover.drafters import CHANGES, ensure_changed_drafter
from dflash_operator.api.model import Json
from testbed.real_engine.acceptance import counted_acceptance, serving, with_config
from testbed.real_engine.models import ensure_target
from testbed.real_engine.prompts import REPLY_TOKENS, TRAINED_PROMPTS

MOST_SECONDS = 180
LEAST_SHARE = 0.95


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recover", description=__doc__)
    parser.add_argument("--timing-only", action="store_true", help="time the searches, and start no engine")
    parser.add_argument("--only", action="append", choices=CHANGES, help="default: all three")
    options = parser.parse_args()
    target = ensure_target(print)
    drafters = {name: ensure_changed_drafter(target, name) for name in options.only or CHANGES}
    print_machine()
    met = []
    for name, drafter in drafters.items():
        true = json.loads((drafter / "config.json").read_text())
        recovered, is_in_time = timed_recovery(name, target, drafter)
        print(f"        true {gist(true)}\n        recovered {gist(recovered)}")
        met += [is_in_time, options.timing_only or compare_on_vllm(name, target, drafter, true, recovered)]
    return 0 if all(met) else 1


def timed_recovery(name: str, target: Path, drafter: Path) -> tuple[Json, bool]:
    """Time `dflashctl recover` on a folder that holds only the weights, with an empty Hub cache."""
    with tempfile.TemporaryDirectory() as scratch, with_config(drafter, None) as bare:
        prompts, out = Path(scratch, "prompts"), Path(scratch, "config.json")
        prompts.write_text("\n".join(TRAINED_PROMPTS))
        arguments = (f"--target={target}", f"--drafter={bare}", f"--prompts={prompts}", f"--out={out}")
        before = children_cpu_seconds()
        run = measure(script("dflashctl"), "recover", *arguments, environment={"HF_HUB_CACHE": scratch})
        figure = f"{run.seconds:.0f} s ({children_cpu_seconds() - before:.0f} s of CPU, {run.peak_bytes / MIB:.0f} MiB)"
        measure(script("dflashctl"), "check", *arguments[:2], f"--config-overrides={out.read_text()}")
        is_in_time = report(f"{name}: recovered in under {MOST_SECONDS} s", figure, is_met=run.seconds < MOST_SECONDS)
        return json.loads(out.read_text()), is_in_time


def compare_on_vllm(name: str, target: Path, drafter: Path, true: Json, recovered: Json) -> bool:
    """Serve the true and the recovered config, also with equal token counts: a longer block can hide worse drafts."""
    tokens, own_tokens = true["block_size"] - 1, recovered["block_size"] - 1
    goal = length_on_vllm(target, drafter, true, tokens)
    lengths = {k: length_on_vllm(target, drafter, recovered, k) for k in sorted({min(tokens, own_tokens), own_tokens})}
    figures = ", ".join(f"{length:.2f} with {k} tokens ({length / goal:.0%})" for k, length in lengths.items())
    return report(
        f"{name}: {LEAST_SHARE:.0%} of the true config's length, {goal:.2f} with {tokens} tokens",
        figures,
        is_met=min(lengths.values()) >= LEAST_SHARE * goal,
    )


def length_on_vllm(target: Path, drafter: Path, config: Json, tokens: int) -> float:
    with with_config(drafter, config) as folder, serving(target, folder, tokens) as engine:
        return counted_acceptance(engine, TRAINED_PROMPTS, REPLY_TOKENS).length


def gist(config: Json) -> str:
    return json.dumps(
        config["dflash_config"] | {key: config[key] for key in ("block_size", "rope_theta")}, sort_keys=True
    )


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


sys.exit(main())
