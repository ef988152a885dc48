"""`python -m benchmarks.fleet [--sizes 10 100 1000] [--monitors 0.5]` prints figures, and exits 1 on a missed goal."""

import argparse
import sys
from collections.abc import Callable

from benchmarks.fleet.measure import OTHER_PODS, Figures, measure
from benchmarks.fleet.population import fleet_of, roll_one_out
from benchmarks.measuring import print_machine, report

_FLAT_WITHIN = 1.03
_ROWS: dict[str, Callable[[Figures], str]] = {
    "Peak memory, MiB (bare kopf)": lambda f: f"{f.peak_mib:.0f} ({f.baseline_mib:.0f})",
    "Memory at rest, halfway and at the end": lambda f: f"{f.rest.mib_halfway:.0f}, {f.rest.mib:.0f}",
    "Memory under traffic, halfway and at the end": lambda f: f"{f.traffic.mib_halfway:.0f}, {f.traffic.mib:.0f}",
    "Cores at rest (bare kopf)": lambda f: f"{f.rest.cores:.3f} ({f.rest.baseline_cores:.3f})",
    f"Cores while {OTHER_PODS:,} unrelated pods are made": lambda f: f"{f.other_pods.cores:.3f}",
    "Cores under traffic": lambda f: f"{f.traffic.cores:.3f}",
    "Writes at rest": lambda f: f"{f.rest.writes}",
    "Collapse to verdict, s": lambda f: f"{f.verdict_seconds:.1f}",
    "Restart to all guarded, s": lambda f: f"{f.restart_seconds:.1f}",
    "Failover to the first scrape, s": lambda f: f"{f.failover_seconds:.1f}",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--seconds", type=float, default=120, help="of rest and of traffic; a quarter for small fleets")
    parser.add_argument("--monitors", type=float, default=0.5, help="the share of DFlashMonitors; 0 for none")
    options = parser.parse_args()
    if not 0 <= options.monitors <= 1:
        parser.error("--monitors is a share from 0 to 1, such as 0.5")
    print_machine()
    original, figures = roll_one_out(), {}
    for size in sorted(options.sizes):
        print(f"Measuring {size} resources", file=sys.stderr)
        with fleet_of(original, size, options.monitors) as fleet:
            figures[size] = measure(fleet, options.seconds / (1 if size == max(options.sizes) else 4))
    print(f"\n| Resources | {' | '.join(f'{size:,}' for size in figures)} |\n|---|{'---|' * len(figures)}")
    for title, show in _ROWS.items():
        print(f"| {title} | {' | '.join(map(show, figures.values()))} |")
    print(f"\nAt {max(figures):,} resources, {options.monitors:.0%} of them monitors:")
    return 0 if _meets_goals(figures[min(figures)], figures[max(figures)]) else 1


def _meets_goals(few: Figures, many: Figures) -> bool:
    slowdown = many.verdict_seconds / few.verdict_seconds
    growth = max(period.mib / period.mib_halfway for period in (many.rest, many.traffic))
    goals = [
        report("250 MiB or less", f"{many.peak_mib:.0f} MiB", is_met=many.peak_mib <= 250),
        report("flat over time", f"{growth - 1:+.1%} in a period's second half", is_met=growth <= _FLAT_WITHIN),
        report("0.3 core or less at rest", f"{many.rest.cores:.2f}", is_met=many.rest.cores <= 0.3),
        report("no write at rest", str(many.rest.writes), is_met=many.rest.writes == 0),
        report("a verdict within 1.2 times the smallest fleet's", f"{slowdown:.2f}", is_met=slowdown <= 1.2),
        report("all guarded 30 s after a restart", f"{many.restart_seconds:.1f} s", is_met=many.restart_seconds <= 30),
        report("failover within 20 s", f"{many.failover_seconds:.1f} s", is_met=many.failover_seconds <= 20),
    ]
    return all(goals)


if __name__ == "__main__":
    sys.exit(main())
