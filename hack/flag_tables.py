"""Generates the engines' flag tables from their released parsers: python -m hack.flag_tables [vllm==0.36.0 ...]

It adds or renews the given releases, or else renews all that the tables list. For each, it downloads the wheel, and
runs the wheel's parser on the dependencies of the test bed's engines.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from dflash_operator.api.model import Json
from dflash_operator.engines import flags
from dflash_operator.engines.flags.table import FlagTable
from dflash_operator.engines.profile import Release, parse_release, spell
from dflash_operator.engines.registry import ENGINES
from testbed.real_parsers.ask import ask_parser

# Those of the official images, whatever this machine is. Only the Python files are used.
_WHEELS = ["--python-version=3.12", *(f"--platform=manylinux_2_{glibc}_x86_64" for glibc in range(24, 40))]


def rows_of_release(engine: str, release: Release) -> list[Json]:
    with tempfile.TemporaryDirectory() as scratch:
        download = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "-qq",
            "--no-cache-dir",
            "--no-deps",
            "--only-binary=:all:",
        ]
        subprocess.run([*download, *_WHEELS, f"--dest={scratch}", f"{engine}=={spell(release)}"], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(scratch, [name for name in wheel.namelist() if name.endswith(".py")])
        rows: list[Json] = ask_parser(engine, source=Path(scratch))["flags"]
        return rows


def merged(by_release: Mapping[Release, list[Json]]) -> list[Json]:
    """Make one row of each run of releases in which a flag stays the same."""
    releases = sorted(by_release)
    named = {release: {row["names"][0]: row for row in rows} for release, rows in by_release.items()}
    table = []
    for name in sorted({name for rows in named.values() for name in rows}):
        for row, run in groupby(releases, key=lambda release: named[release].get(name)):
            covered = list(run)
            since = {"since": spell(covered[0])} if covered[0] != releases[0] else {}
            until = {"until": spell(covered[-1])} if covered[-1] != releases[-1] else {}
            if row:
                table.append({"names": row["names"]} | since | until | dict(sorted(row.items())))
    return table


def as_text(by_release: Mapping[Release, list[Json]]) -> str:
    """Write a row a line, so that a diff shows what a release changed."""
    releases = json.dumps([spell(release) for release in sorted(by_release)])
    rows = ",\n".join(map(json.dumps, merged(by_release)))
    return f'{{"generatedBy": "python -m hack.flag_tables",\n"releases": {releases},\n"flags": [\n{rows}\n]}}\n'


def main(wanted: list[str]) -> None:
    asked = [(engine, parse_release(version)) for engine, _, version in (each.partition("==") for each in wanted)]
    if not all(engine in ENGINES and release for engine, release in asked):
        sys.exit(__doc__)
    for engine in ENGINES:
        path = Path(flags.__file__).with_name(f"{engine}.json")
        table = FlagTable(json.loads(path.read_text()) if path.exists() else {"releases": [], "flags": []})
        by_release = {release: list(table.rows(release)) for release in table.releases}
        for release in [each for name, each in asked if name == engine and each] if asked else table.releases:
            by_release[release] = rows_of_release(engine, release)
            path.write_text(as_text(by_release))
            print(f"{engine} {spell(release)}: {len(by_release[release])} flags and keys", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
