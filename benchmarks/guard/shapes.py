"""python -m benchmarks.guard.shapes: the guard on unusual traffic. Exits with 1 if it misses a goal."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from benchmarks.guard.measure import GOALS, LEAST_LENGTH
from benchmarks.guard.rules import Guard
from benchmarks.guard.traffic import DAY, OddBatch, Trace, Traffic, simulate
from dflash_operator.guard.floors import LengthFloor

_USUAL = Traffic(per_minute=6, seconds=DAY, length=3.5, falls_to=GOALS[0].length)
_LONG = 30_000
_CONFIRMATION_SECONDS = 120
_WARM_UP_SECONDS = 900
_LONGEST_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class Shape:
    name: str
    traffic: Traffic
    fault: Literal["falls_at", "hangs_at", "stops_drafting_at"] = "falls_at"
    """The field of Traffic that makes it go wrong."""
    within: float = 600
    engines: int = 1
    """Data-parallel engines, of which the fault strikes one."""
    confirmation: float = 0
    has_a_healthy_run: bool = True

    def traces(self, first: Traffic, random: np.random.Generator) -> list[Trace]:
        others = [replace(self.traffic, seconds=first.seconds)] * (self.engines - 1)
        return [simulate(each, random) for each in (first, *others)]


SHAPES = (
    Shape("75 health checks a minute beside 5 requests", replace(_USUAL, per_minute=5, health_checks=75)),
    Shape("Requests are aborted after 2 s", replace(_USUAL, per_minute=20, aborted_after=2, reply_tokens=2000)),
    Shape("Requests are aborted after 30 s", replace(_USUAL, aborted_after=30, reply_tokens=_LONG)),
    Shape("8 streams of 30,000 tokens", replace(_USUAL, streams=8, reply_tokens=_LONG)),
    # One odd request of this length, alone on a server, cannot be told from a collapse.
    Shape("1 stream of 30,000 tokens", replace(_USUAL, streams=1, reply_tokens=_LONG), has_a_healthy_run=False),
    Shape("An odd request of 30,000 tokens, 4 a day", replace(_USUAL, per_minute=2, odd_batch=OddBatch(1, _LONG))),
    Shape("4 data-parallel engines", replace(_USUAL, per_minute=3, restarts_a_day=0.25), engines=4),
    Shape("Prompts take 5 minutes; a hang", replace(_USUAL, per_minute=0.5, prefill_seconds=300), "hangs_at", 180),
    Shape("Drafting stops", _USUAL, "stops_drafting_at"),
    Shape(
        "200 odd requests, 4 a day", replace(_USUAL, odd_batch=OddBatch(200, 250)), confirmation=_CONFIRMATION_SECONDS
    ),
    Shape("n=16 and odd, 4 a day", replace(_USUAL, odd_batch=OddBatch(16, 1000)), confirmation=_CONFIRMATION_SECONDS),
)


def false_alarms(shape: Shape, guard: Guard, seeds: Sequence[int], days: float) -> int:
    healthy = replace(shape.traffic, seconds=days * DAY)
    return sum(len(list(guard.alarms(shape.traces(healthy, np.random.default_rng([seed, 0]))))) for seed in seeds)


def delays(shape: Shape, guard: Guard, seeds: Sequence[int], faults: int) -> list[float]:
    found = []
    for seed in seeds:
        random = np.random.default_rng([seed, 1])
        for _ in range(faults):
            at = _WARM_UP_SECONDS * random.uniform(1, 2)
            faulty = replace(shape.traffic, seconds=at + _LONGEST_WAIT_SECONDS, restarts_a_day=0, **{shape.fault: at})
            found.append(
                next((time - at for time in guard.alarms(shape.traces(faulty, random)) if time > at), math.inf)
            )
    return found


def guard_for(shape: Shape, least_length: float, *, with_activity: bool) -> Guard:
    return Guard([LengthFloor(least_length)], with_activity, shape.engines > 1, shape.confirmation)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.guard.shapes", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="each gives a healthy run and its faults")
    parser.add_argument("--days", type=float, default=30, help="of a healthy run")
    parser.add_argument("--faults", type=int, default=50, help="for each seed")
    parser.add_argument("--threshold", type=float, default=LEAST_LENGTH, help="the minimum acceptance length")
    parser.add_argument("--four-counters", action="store_true", help="as in a history without the other metrics")
    return parser.parse_args()


def main() -> int:
    options, passed = parse_arguments(), True
    healthy = f"False alarms in {len(options.seeds)} x {options.days:g} days"
    print(f"| Shape | {healthy} | Goal, s | Found after, s: median | Slowest |\n|---|---|---|---|---|")
    for shape in SHAPES:
        if options.four_counters and shape.fault != "falls_at":
            continue
        guard = guard_for(shape, options.threshold, with_activity=not options.four_counters)
        alarms = false_alarms(shape, guard, options.seeds, options.days) if shape.has_a_healthy_run else None
        found = delays(shape, guard, options.seeds, options.faults)
        median = statistics.median(found)
        is_met = not alarms and median <= shape.within
        cells = ("-" if alarms is None else alarms, f"{shape.within:g}", f"{median:,.0f}", f"{max(found):,.0f}")
        print(f"| {shape.name}{'' if is_met else ' (MISS)'} | {' | '.join(map(str, cells))} |", flush=True)
        passed &= is_met
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
