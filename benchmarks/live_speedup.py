"""How near the live estimate comes to the measured speed-up, on real vLLM: python -m benchmarks.live_speedup

The step times come from default trials, at 1 and 8 streams, on the prompts that the drafter knows. The traffic then has
other prompts, another length and other concurrencies. The two engines take turns, so that a slow minute hits both.
"""

import argparse
import asyncio
import itertools
import statistics
import sys
import time

import aiohttp

from benchmarks.measuring import print_machine, report
from dflash_operator.engines.vllm import Vllm
from dflash_operator.guard.live_speed import LiveSpeed, SpeedOrder, SpeedWatch
from dflash_operator.guard.speedup import StepTimes, compare
from dflash_operator.probe.completions import Completions, Reply
from dflash_operator.probe.scrape import scrape
from dflash_operator.probe.trial import TrialRunner
from testbed.real_engine.acceptance import serving
from testbed.real_engine.install import GREEDY_DEFAULT
from testbed.real_engine.models import ensure_models
from testbed.real_engine.prompts import TRAINED_PROMPTS, UNFAMILIAR_PROMPTS

_STREAMS = (1, 4, 16)
_TRAFFIC = (*TRAINED_PROMPTS[:4], UNFAMILIAR_PROMPTS[0], *TRAINED_PROMPTS[4:], UNFAMILIAR_PROMPTS[1])
_REPLY_TOKENS = 56
_SCRAPE_SECONDS = 5
_TIMEOUT = 600


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each engine at each concurrency")
    rounds, models = parser.parse_args().rounds, ensure_models()
    with (
        serving(models.target, models.drafter, 0, GREEDY_DEFAULT, max_num_seqs=max(_STREAMS)) as plain,
        serving(models.target, models.drafter, 7, GREEDY_DEFAULT, max_num_seqs=max(_STREAMS)) as drafting,
    ):
        return 0 if asyncio.run(_compare(plain.url, drafting.url, rounds)) else 1


async def _compare(plain: str, drafting: str, rounds: int) -> bool:
    async with aiohttp.ClientSession() as session:
        trials = (
            TrialRunner(session, url, Vllm.counters, (), None, False, _TIMEOUT, _hush) for url in (plain, drafting)
        )
        baseline, trial = [await each.run(TRAINED_PROMPTS) for each in trials]
        for row in compare(trial.levels, baseline.levels):
            print(f"trial at {row.concurrency}: speed-up {row.speedup}, break-even length {row.break_even_length}")
        order = SpeedOrder(StepTimes.of(trial.levels, baseline.levels))
        print("\n| Streams | Length | Concurrency | Estimate | Measured, decoding | Measured, whole requests |")
        print("|---|---|---|---|---|---|")
        errors, right_sides = [], []
        for streams in _STREAMS:
            estimates, decoding, whole = [], [], []
            for _ in range(rounds):
                before, _ = await _load(session, plain, streams, order)
                after, live = await _load(session, drafting, streams, order)
                estimates.append(live)
                decoding.append(_decoding_speed(after) / _decoding_speed(before))
                whole.append(_whole_speed(after) / _whole_speed(before))
            live = sorted(estimates, key=lambda each: each.speedup)[rounds // 2]
            cells = (f"{statistics.median(x):.2f} ({min(x):.2f} to {max(x):.2f})" for x in (decoding, whole))
            print(
                f"| {streams} | {live.length:.2f} | {live.concurrency:.1f} | {live.speedup:.2f} | {' | '.join(cells)} |"
            )
            for measured in map(statistics.median, (decoding, whole)):
                errors.append(abs(live.speedup / measured - 1))
                right_sides.append(0.85 <= measured <= 1.15 or (live.speedup > 1) == (measured > 1))
    print()
    print_machine()
    is_near = report("within 25 % of both measures", f"at worst {max(errors):.0%}", is_met=max(errors) <= 0.25)
    sides = f"{sum(right_sides)} of {len(right_sides)}"
    return report("on the right side of 1, outside 0.85 to 1.15", sides, is_met=all(right_sides)) and is_near


async def _load(
    session: aiohttp.ClientSession, url: str, streams: int, order: SpeedOrder
) -> tuple[list[Reply], LiveSpeed | None]:
    """Send the traffic, and scrape meanwhile as the guard does. The client and the scrapes see the same requests."""
    engine, watch = Completions(session, url, _TIMEOUT), SpeedWatch()
    await engine.find_model()
    # Any half of the traffic has one unfamiliar prompt, so the streams have like work and end at about the same time.
    requests = len(_TRAFFIC) if streams == 1 else len(_TRAFFIC) // 2

    async def stream(first: int) -> list[Reply]:
        prompts = itertools.islice(itertools.cycle(_TRAFFIC), first, first + requests)
        return [await engine.ask(prompt, _REPLY_TOKENS) for prompt in prompts]

    async def take_a_scrape() -> LiveSpeed | None:
        return watch.record({"pod": await scrape(session, url, Vllm.counters, _TIMEOUT)}, time.time(), order)

    await take_a_scrape()
    traffic = asyncio.gather(*map(stream, range(streams)))
    while not traffic.done():
        await asyncio.wait([traffic], timeout=_SCRAPE_SECONDS)
        live = await take_a_scrape()
    return list(itertools.chain(*traffic.result())), live


def _decoding_speed(replies: list[Reply]) -> float:
    return sum(each.tokens - 1 for each in replies) / sum(each.seconds - each.first_token_seconds for each in replies)


def _whole_speed(replies: list[Reply]) -> float:
    return sum(each.tokens for each in replies) / sum(each.seconds for each in replies)


def _hush(line: str) -> None:
    pass


if __name__ == "__main__":
    sys.exit(main())
