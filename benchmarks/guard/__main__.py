"""python -m benchmarks.guard: prints a Markdown table, and exits with 1 if the guard misses a goal."""

import argparse
import sys
from collections.abc import Mapping

from benchmarks.guard.measure import GOALS, GUARD, LEAST_LENGTH, Experiment, Outcome
from benchmarks.guard.rules import Guard
from benchmarks.guard.traffic import DAY, SPECULATIVE_TOKENS, Traffic
from dflash_operator.guard.floors import Floor, LengthFloor, RateFloor

_FLOORS: dict[str, Floor] = {
    "length": LengthFloor(LEAST_LENGTH),
    "rate": RateFloor((LEAST_LENGTH - 1) / SPECULATIVE_TOKENS),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.guard", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--rates", type=float, nargs="+", default=[0.5, 6, 30, 120], help="requests a minute, over all pods"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="each gives a healthy run and its falls")
    parser.add_argument("--days", type=float, default=30, help="of a healthy run")
    parser.add_argument("--falls", type=int, default=50, help="to each length, for each seed")
    parser.add_argument("--pods", type=int, default=1, help="that share the requests")
    parser.add_argument("--healthy-length", type=float, default=3.5, help="before any fall")
    parser.add_argument("--floor", choices=list(_FLOORS), default="length", help="the same level, stated either way")
    parser.add_argument("--centre", choices=("mean", "median"), default="mean", help="what a length is of the requests")
    parser.add_argument("--counted-at-end", action="store_true", help="add a request's drafts only when it ends")
    return parser.parse_args()


def goals_met(outcome: Outcome) -> list[bool]:
    return [not outcome.false_alarms, *(goal.is_met(delay) for goal, delay in zip(GOALS, outcome.delays, strict=True))]


def print_rows(rate: float, outcomes: Mapping[str, Outcome]) -> None:
    for name, outcome in outcomes.items():
        cells = [f"{outcome.false_alarms:,}"]
        for delay, guards in zip(outcome.delays, outcomes[GUARD].delays, strict=True):
            sooner = ", **sooner**" if delay.seconds < guards.seconds else ""
            cells.append(f"{delay.requests:,.0f} req, {delay.seconds:,.0f} s{sooner}")
        judged = (f"{'pass' if met else 'MISS'}: {cell}" for met, cell in zip(goals_met(outcome), cells, strict=True))
        print(f"| {rate:g} | {name} | {' | '.join(judged)} |", flush=True)


def main() -> int:
    options = parse_arguments()
    falls = (
        f"Fall to {goal.length:g} ({goal.within.requests:g} requests or {goal.within.seconds:g} s)" for goal in GOALS
    )
    healthy = f"False alarms in {len(options.seeds)} x {options.days:g} days (none)"
    print(f"| Requests a minute | Rule | {healthy} | {' | '.join(falls)} |\n|---|---|---|---|---|")
    passed = True
    for rate in options.rates:
        traffic = Traffic(
            rate,
            options.days * DAY,
            options.healthy_length,
            centre=options.centre,
            counted_at_end=options.counted_at_end,
        )
        outcomes = Experiment(traffic, options.pods, options.seeds, options.falls).run(Guard([_FLOORS[options.floor]]))
        print_rows(rate, outcomes)
        passed &= all(goals_met(outcomes[GUARD]))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
