"""Fetches from S3 and from a registry, against boto3 and oras followed by hashing: python -m benchmarks.source_speed"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.fetch_speed import MEMORY_GOAL, seconds_to_hash, write_weights
from benchmarks.measuring import MIB, measure, print_machine, report, script
from testbed.sources.registry import Registry, install_oras
from testbed.sources.s3 import S3Server

# What `aws s3 cp --recursive` does: one transfer manager with its defaults, for all the objects.
_BOTO3 = """
import sys, boto3, boto3.s3.transfer as transfer
bucket, folder = sys.argv[1:]
client = boto3.client("s3")
with transfer.create_transfer_manager(client, transfer.TransferConfig()) as manager:
    keys = [each["Key"] for each in client.list_objects_v2(Bucket=bucket)["Contents"]]
    for download in [manager.download(bucket, key, f"{folder}/{key}") for key in keys]:
        download.result()
"""


class Race:
    def __init__(self, scratch: Path, size: int, rounds: int) -> None:
        self.store, self.copy, self.size, self.rounds = scratch / "store", scratch / "copy", size, rounds

    def run(self, uri: str, rival: str, command: Sequence[object], environment: Mapping[str, str]) -> list[bool]:
        """The rival writes to `copy`. Unlike a fetch, it does not flush the files to disk."""
        theirs, ours = [], []
        for _ in range(self.rounds):
            self._clear()
            theirs.append(measure(*command, environment=environment).seconds + seconds_to_hash(self.copy))
            self._require_whole(self.copy)
            self._clear()
            fetch = (script("dflashctl"), "fetch", f"--store={self.store}", f"--target={uri}")
            ours.append(measure(*fetch, environment=environment))
            self._require_whole(self.store)
        baseline, seconds = statistics.median(theirs), statistics.median(run.seconds for run in ours)
        peak = max(run.peak_bytes for run in ours)
        return [
            report(
                f"no slower than {rival} and hashing",
                f"{seconds:.1f} s to {baseline:.1f} s",
                is_met=seconds <= baseline,
            ),
            report("under 300 MiB", f"{peak / MIB:.0f} MiB", is_met=peak < MEMORY_GOAL),
        ]

    def _require_whole(self, folder: Path) -> None:
        if sum(path.stat().st_size for path in folder.rglob("*.safetensors")) != self.size:
            sys.exit(f"{folder} does not hold the model")
        if any('"verified":true' not in path.read_text() for path in folder.glob("v1/manifests/*")):
            sys.exit("the fetch did not verify the model")

    def _clear(self) -> None:
        for folder in (self.store, self.copy):
            shutil.rmtree(folder, ignore_errors=True)
        self.copy.mkdir()
        os.sync()


def from_s3(race: Race, model: Path) -> list[bool]:
    with S3Server() as s3:
        uri = s3.upload(model, "bench")
        return race.run(uri, "boto3", (sys.executable, "-c", _BOTO3, "bench", race.copy), s3.environment)


def from_a_registry(race: Race, model: Path, form: str, what: str) -> list[bool]:
    with Registry() as registry:
        uri = registry.push(model, "bench:v1", form)
        pull = (install_oras(), "pull", "--plain-http", f"--output={race.copy}", uri.removeprefix("oci://"))
        return race.run(uri, f"oras pull of {what}", pull, {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the model's size; five times that much disk is needed")
    parser.add_argument("--files", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # No client may find the user's own credentials, or ask a cloud's metadata address for some.
    for name in [name for name in os.environ if name.startswith(("AWS_", "S3_"))]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    print(f"{options.mib} MiB in {options.files} files; medians of {options.rounds} alternating runs")
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        race = Race(Path(scratch), write_weights(model, options.mib * MIB, options.files), options.rounds)
        met = from_s3(race, model)
        met += from_a_registry(race, model, "oras", "files")
        met += from_a_registry(race, model, "oras-folder", "a tar+gzip folder")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
