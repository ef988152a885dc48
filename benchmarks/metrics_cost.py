"""What the operator's metrics cost with 1,000 resources: python -m benchmarks.metrics_cost"""

import statistics
import time
import tracemalloc
from collections.abc import Callable

from prometheus_client import generate_latest

from benchmarks.measuring import MIB, print_machine
from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.snapshot import Key
from testbed.simulation import COLLAPSED, serving, spec

_RESOURCES = 1000
_RUNS = 5


def main() -> None:
    sim, metrics = serving(spec()), Metrics()
    world = sim.world()

    def reconcile_all() -> None:
        for key in (Key(f"team-{number % 20}", f"model-{number}") for number in range(_RESOURCES)):
            metrics.reconciled(key, sim.status, world)
            metrics.scraped(key, sim.status.serving_revision, COLLAPSED, 0)

    tracemalloc.start()
    reconcile_all()
    held = tracemalloc.get_traced_memory()[0]
    page = generate_latest(metrics.registry)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    print_machine()
    series = sum(not line.startswith(b"#") for line in page.splitlines())
    print(f"{_RESOURCES} serving resources: {series} series, a page of {len(page) / MIB:.1f} MiB")
    print(f"memory: {held / MIB:.1f} MiB, and {peak / MIB:.1f} MiB during a scrape")
    print(f"CPU added to a reconciliation: {_cpu_seconds(reconcile_all) / _RESOURCES * 1000:.2f} ms")
    print(f"CPU for one scrape: {_cpu_seconds(lambda: generate_latest(metrics.registry)):.2f} s")


def _cpu_seconds(work: Callable[[], object]) -> float:
    runs = []
    for _ in range(_RUNS):
        started = time.process_time()
        work()
        runs.append(time.process_time() - started)
    return statistics.median(runs)


if __name__ == "__main__":
    main()
