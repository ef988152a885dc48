"""Runs a command and measures it from outside. It reads /proc, so it needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

MIB = 2**20


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    bytes_read: int
    """From files, Python's own modules included."""


def script(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def measure(*command: object, environment: Mapping[str, str] | None = None) -> Run:
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), env={**os.environ, **(environment or {})}, stdout=output, stderr=output
        )
        # Left unreaped for a moment, the process still shows its counters.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.monotonic() - started
        counters = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{output.read().decode()}")
    return Run(seconds, usage.ru_maxrss * 1024, int(counters["rchar"]))


def report(goal: str, figure: str, *, is_met: bool) -> bool:
    print(f"{'met   ' if is_met else 'MISSED'}  {goal}: {figure}")
    return is_met


def print_machine() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
