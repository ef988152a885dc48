"""A fetch over Xet against one over HTTP, both from loopback: python -m benchmarks.xet_fetch"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.fetch_speed import Bench
from benchmarks.measuring import MIB, print_machine, report
from testbed.standins.hub import Hub
from testbed.standins.xet import XetStorage

_MEMORY_GOAL = 1024 * MIB  # half of a Job's limit
_FILES = 4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the repo's size; twice that much disk is needed")
    size = parser.parse_args().mib * MIB
    with tempfile.TemporaryDirectory() as scratch, Hub() as hub, XetStorage() as storage:
        bench = Bench(hub, Path(scratch), size, _FILES)
        bench.environment["HF_HUB_DISABLE_XET"] = "0"
        plain = bench.cold_fetch()
        hub.xet, hub.bytes_sent = storage, 0
        xet = bench.cold_fetch()
    print_machine()
    print(f"{size // MIB} MiB over HTTP: {plain.seconds:.1f} s, {plain.peak_bytes / MIB:.0f} MiB")
    figure = f"{xet.seconds:.1f} s, {xet.peak_bytes / MIB:.0f} MiB, {hub.bytes_sent} bytes over HTTP"
    is_met = xet.peak_bytes < _MEMORY_GOAL and not hub.bytes_sent
    return 0 if report(f"all over Xet, in under {_MEMORY_GOAL // MIB} MiB", figure, is_met=is_met) else 1


if __name__ == "__main__":
    sys.exit(main())
