"""A fetch from a local hub, against hf download followed by hashing: python -m benchmarks.fetch_speed"""

import argparse
import hashlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import MIB, Run, measure, print_machine, report, script
from testbed.standins.hub import Hub

MEMORY_GOAL = 300 * MIB
_FILES = 4


def write_weights(folder: Path, size: int, files: int) -> int:
    """Return how many bytes were written: each file has whole MiB."""
    folder.mkdir()
    for number in range(files):
        with (folder / f"model-{number:05}.safetensors").open("wb") as file:
            for _ in range(size // files // MIB):
                file.write(os.urandom(MIB))
    return size // files // MIB * MIB * files


def seconds_to_hash(folder: Path) -> float:
    started = time.monotonic()
    for path in folder.rglob("*.safetensors"):
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha256")
    return time.monotonic() - started


class Bench:
    def __init__(self, hub: Hub, scratch: Path, size: int, files: int) -> None:
        self.hub, self.store, self.copy = hub, scratch / "store", scratch / "copy"
        self.environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(scratch / "home"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        source = scratch / "source"
        write_weights(source, size, files)
        self.commit = hub.publish("bench/model", source)

    def fetch(self) -> Run:
        arguments = (f"--store={self.store}", "--target=bench/model", f"--target-commit={self.commit}")
        return measure(script("dflashctl"), "fetch", *arguments, environment=self.environment)

    def cold_fetch(self) -> Run:
        self._clear()
        return self.fetch()

    def download_and_hash(self) -> float:
        """Download with `hf download`, then hash the files. Unlike a fetch, it does not flush them to disk."""
        self._clear()
        run = measure(script("hf"), "download", "bench/model", "--local-dir", self.copy, environment=self.environment)
        return run.seconds + seconds_to_hash(self.copy)

    def _clear(self) -> None:
        for folder in (self.store, self.copy):
            shutil.rmtree(folder, ignore_errors=True)
        os.sync()


def compare(size: int, files: int, rounds: int) -> list[bool]:
    with tempfile.TemporaryDirectory() as scratch, Hub() as hub:
        bench = Bench(hub, Path(scratch), size, files)
        theirs, ours = zip(*((bench.download_and_hash(), bench.cold_fetch()) for _ in range(rounds)), strict=True)
        hub.requests.clear()
        warm = bench.fetch()
    baseline, seconds = statistics.median(theirs), statistics.median(run.seconds for run in ours)
    peak = max(run.peak_bytes for run in ours)
    print(f"\n{size // MIB} MiB in {files} files; medians of {rounds} alternating runs")
    print_machine()
    return [
        report(
            "no slower than hf download and hashing", f"{seconds:.1f} s to {baseline:.1f} s", is_met=seconds <= baseline
        ),
        report("under 300 MiB", f"{peak / MIB:.0f} MiB", is_met=peak < MEMORY_GOAL),
        report(
            "a warm start reads no weights",
            f"{warm.seconds:.2f} s, {len(hub.requests)} requests, {warm.bytes_read / MIB:.1f} MiB read in all",
            is_met=not hub.requests and warm.bytes_read < size // files,
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the repo's size; twice that much disk is needed")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    met = [is_met for files in (_FILES, 10 * _FILES) for is_met in compare(options.mib * MIB, files, options.rounds)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
