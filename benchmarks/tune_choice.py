"""How near `dflashctl tune` comes to the best of a full sweep, on real vLLM: python -m benchmarks.tune_choice

The sweep starts its own engines, so its measurements do not share the noise of those that tune chose by.
"""

import argparse
import asyncio
import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import aiohttp

from benchmarks.measuring import print_machine, report, script
from dflash_operator.engines.base import Launch
from dflash_operator.engines.vllm import Vllm
from dflash_operator.tune.load import Load
from dflash_operator.tune.local_engine import LocalEngine
from dflash_operator.tune.search import Run
from testbed.real_engine.install import CPU_ARGUMENTS, MAX_MODEL_LEN, MAX_NUM_SEQS, ensure_vllm
from testbed.real_engine.models import ensure_models

_REPLY_TOKENS = 16
_ROUNDS = 3
_TIMEOUT = 900
# A start takes one core and longer than its measurement. Engines start together, and are measured in turn.
_STARTED_TOGETHER = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--up-to", type=int, default=7, metavar="K", help="the drafter's block holds %(default)s")
    most = parser.parse_args().up_to
    vllm, models = ensure_vllm(), ensure_models()
    # On its own prompts the drafter is nearly always right, and the highest count would win unasked.
    prompts = [*models.prompts[:3], models.unfamiliar_prompts[0]]
    plain = Launch(
        target_path=str(models.target),
        served_model_names=("model",),
        port=0,
        tensor_parallel_size=1,
        shutdown_seconds=0,
        max_model_len=MAX_MODEL_LEN,
        max_num_seqs=MAX_NUM_SEQS,
        extra_args=tuple(CPU_ARGUMENTS),
    )
    drafting = replace(plain, method="dflash", drafter_path=str(models.drafter))
    launches = [plain, *(replace(drafting, num_speculative_tokens=tokens) for tokens in range(1, most + 1))]

    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        engine = LocalEngine(Vllm(), [str(vllm.executable), "serve"], vllm.environment, Path(scratch), _TIMEOUT)
        tuned = _tune(engine, launches[-1], prompts, Path(scratch, "prompts"))
        tuned_after = time.monotonic() - started
        swept = asyncio.run(_sweep(engine, launches, Load(prompts, 1, _REPLY_TOKENS, _ROUNDS, _TIMEOUT, print)))
    swept_in = time.monotonic() - started - tuned_after

    print_machine()
    print(f"tune took {tuned['starts']} starts and {tuned_after:.0f} s, and the sweep {swept_in:.0f} s")
    print("\n| Tokens | `tune`: source | Length | Tokens/s | Sweep: length | Tokens/s |\n|---|---|---|---|---|---|")
    for row, run in zip(tuned["rows"], swept, strict=True):
        own = f"{row['source']} | {row.get('length', 0):.2f} | {row.get('tokensPerSecond', 0):.1f}"
        print(f"| {row['numSpeculativeTokens'] or 'none'} | {own} | {run.length:.2f} | {run.speed:.1f} |")
    best = max(range(len(swept)), key=lambda tokens: swept[tokens].speed)
    share = swept[tuned["fastest"]].speed / swept[best].speed
    figure = f"it chose {tuned['fastest']} tokens, with {share:.0%} of the speed of the sweep's {best}"
    print()
    return 0 if report("within 10 % of the best of a full sweep", figure, is_met=share >= 0.9) else 1


def _tune(engine: LocalEngine, launch: Launch, prompts: list[str], file: Path) -> dict:
    file.write_text("\n".join(prompts))
    options = {
        "target": launch.target_path,
        "drafter": launch.drafter_path,
        "max-model-len": launch.max_model_len,
        "max-num-seqs": launch.max_num_seqs,
        "up-to": launch.num_speculative_tokens,
        "engine-command": shlex.join(engine.command),
        "prompts": file,
        "reply-tokens": _REPLY_TOKENS,
        "rounds": _ROUNDS,
        "output": "json",
    }
    command = [script("dflashctl"), "tune", *(f"--{name}={value}" for name, value in options.items())]
    command += [f"--engine-arg={argument}" for argument in launch.extra_args]
    done = subprocess.run(command, env={**os.environ, **engine.environment}, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


async def _sweep(engine: LocalEngine, launches: list[Launch], load: Load) -> list[Run]:
    runs: list[Run] = []
    while together := launches[len(runs) : len(runs) + _STARTED_TOGETHER]:
        async with aiohttp.ClientSession() as session, contextlib.AsyncExitStack() as stack:
            async with asyncio.TaskGroup() as group:
                urls = [
                    group.create_task(stack.enter_async_context(engine.serving(session, each))) for each in together
                ]
            for url in urls:
                runs.append(await load.measure(session, url.result(), engine.kind.counters))
                print(f"sweep at {len(runs) - 1}: {runs[-1].speed:.1f} tokens/s", file=sys.stderr)
    return runs


if __name__ == "__main__":
    sys.exit(main())
