"""How long the operator takes from the guard's verdict to the creation of the replacement pod.

python -m benchmarks.rollback_latency [--rounds N]

It runs on the real control plane with the stand-in engine, on one node whose two GPUs are taken. The clock starts
when the operator logs the breach, with guard.confirmation at 0s, and stops when a watch shows the new pod. It also
gives the time until the old pod is told to stop, which includes the verify Job.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

from testbed.harness.bench import SECOND, is_stopping, revision_of, spec, stand_in_platform
from testbed.harness.traffic import steady_load

GOAL_SECONDS = 2.0


def one_rollback(bench, *, to_previous: bool) -> tuple[float, float]:
    bench.add_node("gpu-1")
    qwen = bench.deployment("qwen")
    for drafter in ({}, {"drafter": SECOND})[: 1 + to_previous]:
        qwen.apply(spec(**drafter))
        failing = qwen.wait_for_phase("Serving")["servingRevision"]
    qwen.wait_for("Guarded")

    path = f"/api/v1/namespaces/{bench.namespace}/pods"
    since = bench.cluster.api.get(path)["metadata"]["resourceVersion"]
    with steady_load(qwen, "Something unfamiliar", clients=1, max_tokens=16):
        changes = bench.cluster.api.watch(path, resourceVersion=since, timeoutSeconds=60)
        next(pod for change, pod in changes if change == "ADDED" and revision_of(pod) not in (None, failing))
        created = time.time()
        next(pod for _, pod in changes if revision_of(pod) == failing and is_stopping(pod))
        stopped = time.time()
    logged = re.search(rf"^(\S+ \S+) INFO {bench.namespace}/qwen: breach", bench.operator.log(), re.MULTILINE)
    verdict = datetime.fromisoformat(logged[1]).timestamp()
    return created - verdict, stopped - verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="rollbacks of each kind")
    rounds, slowest = parser.parse_args().rounds, 0.0
    with tempfile.TemporaryDirectory() as folder, stand_in_platform(Path(folder)) as new_bench:
        for name, to_previous in (("to the previous revision", True), ("to no speculation", False)):
            timings = []
            for _ in range(rounds):
                with new_bench() as bench:
                    timings.append(one_rollback(bench, to_previous=to_previous))
            seconds, until_stopped = zip(*timings, strict=True)
            print(f"{name:26} median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s of {rounds}")
            print(f"{'':26} the old pod stops after a median of {statistics.median(until_stopped):.2f} s")
            slowest = max(slowest, *seconds)
    verdict = "met" if slowest < GOAL_SECONDS else "MISSED"
    print(f"goal of {GOAL_SECONDS:g} s: {verdict} ({os.cpu_count()} cores, load {os.getloadavg()[0]:.1f})")
    return slowest >= GOAL_SECONDS


if __name__ == "__main__":
    raise SystemExit(main())
