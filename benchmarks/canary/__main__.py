"""python -m benchmarks.canary: prints a Markdown table, and exits with 1 if a goal is missed."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence

from benchmarks.canary.cases import FIXED_CLIENTS, MAIN, OTHERS, Case
from benchmarks.canary.run import run_canary


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.canary", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rates", type=float, nargs="+", default=[6, 120], help="requests a minute, over all pods")
    parser.add_argument("--pods", type=int, nargs="+", default=[1, 3], help="stable pods, beside one canary")
    parser.add_argument("--runs", type=int, default=500, help="of each row")
    parser.add_argument("--seed", type=int, default=1, help="of all runs")
    parser.add_argument("--all", action="store_true", help="also try other canaries, and unusual traffic")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases with this in their name")
    return parser.parse_args()


def minutes(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds) / 60:.1f} / {max(seconds) / 60:.0f}" if seconds else "-"


def print_row(case: Case, rate: float, pods: int, options: argparse.Namespace) -> bool:
    """Return whether the goal is met. Every run must also come to an end."""
    seeds = ([options.seed, int(rate), pods, run] for run in range(options.runs))
    verdicts = [run_canary(case.conditions, rate, pods, seed) for seed in seeds]
    rejected = [verdict.seconds for verdict in verdicts if verdict.reason]
    promoted = [verdict.seconds for verdict in verdicts if not verdict.reason]
    least, most = case.goal.value
    is_met = least <= len(rejected) / options.runs <= most and math.inf not in promoted
    cells = (
        f"{case.name}{'' if is_met else ' (MISS)'}",
        "-" if case in FIXED_CLIENTS else f"{rate:g}",
        f"{pods} + 1",
        f"{len(rejected) / options.runs:.1%}",
        minutes(rejected),
        minutes(promoted),
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_met


def main() -> int:
    options = parse_arguments()
    cases = [case for case in ((*MAIN, *OTHERS, *FIXED_CLIENTS) if options.all else MAIN) if options.only in case.name]
    times = "Minutes to rejection: median / worst | Minutes to promotion: median / worst"
    print(f"| Canary | Requests a minute | Pods | Rejected, of {options.runs:,} runs | {times} |\n{'|---' * 6}|")
    met = [
        print_row(case, rate, pods, options)
        for case in cases
        for rate in (options.rates[-1:] if case in FIXED_CLIENTS else options.rates)
        for pods in options.pods
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
