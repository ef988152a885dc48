"""How long a check of a 59 GB pair takes, and how much of it is read: python -m benchmarks.check_speed"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import founding_pair
from benchmarks.measuring import measure, print_machine, report, script
from testbed.standins.hub import Hub

_RUNS = 5


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        target = founding_pair.write_target(Path(scratch, "target"))
        drafter = founding_pair.write_drafter(Path(scratch, "drafter"))
        size = sum(file.stat().st_size for folder in (target, drafter) for file in folder.iterdir())
        check = (script("dflashctl"), "check", "--gpu-product=NVIDIA-RTX-A6000", "--gpu-count=2")
        local = [measure(*check, f"--target={target}", f"--drafter={drafter}") for _ in range(_RUNS)]
        with Hub() as hub:
            hub.publish("bench/target", target, hash_big_files=False)
            hub.publish("bench/drafter", drafter, hash_big_files=False)
            repos = ("--target=bench/target", "--drafter=bench/drafter")
            remote = [measure(*check, *repos, environment={"HF_ENDPOINT": hub.url}) for _ in range(_RUNS)]
    print_machine()
    print(f"{size / 1e9:.1f} GB; medians of {_RUNS} runs, process start included")
    met = []
    for source, runs, read in (
        ("folders", local, local[-1].bytes_read),
        ("a local hub", remote, hub.bytes_sent / _RUNS),
    ):
        seconds = statistics.median(run.seconds for run in runs)
        met.append(report(f"from {source}, under 2 s", f"{seconds:.2f} s", is_met=seconds < 2))
        figure = f"{read / 1e6:.1f} MB, {read / size:.3%}"
        met.append(report(f"from {source}, under 0.1 % read", figure, is_met=read < size / 1000))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
