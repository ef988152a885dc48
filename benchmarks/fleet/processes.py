"""The operator and the bare watcher, measured from outside."""

import itertools
import os
import re
import sys
from pathlib import Path

import psutil
import yaml

from benchmarks.fleet.population import DIRECT, Fleet
from benchmarks.measuring import MIB, script
from testbed.harness.platform import ROOT
from testbed.local_cluster.loopback import reserve_port
from testbed.local_cluster.polling import eventually

_numbers = itertools.count()


class Measured:
    def __init__(self, fleet: Fleet, command: list[str]) -> None:
        self.log_file = fleet.workspace.folder / f"process-{next(_numbers)}.log"
        env = {"KUBECONFIG": fleet.control_plane.kubeconfig, "PATH": os.defpath}
        self.handle = fleet.workspace.spawn(command, log=self.log_file, env=env, cwd=ROOT)
        self._process = eventually(lambda: psutil.Process(self.handle.pid).children())[0]

    @property
    def cpu_seconds(self) -> float:
        return float(sum(self._process.cpu_times()[:2]))

    @property
    def mib(self) -> float:
        return float(self._process.memory_info().rss / MIB)

    @property
    def peak_mib(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def start_baseline(fleet: Fleet) -> Measured:
    return Measured(fleet, [sys.executable, "-m", "benchmarks.fleet.baseline"])


class Operator(Measured):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, (self._port, self._reservation) = fleet, reserve_port()
        settings = fleet.workspace.folder / "settings.yaml"
        settings.write_text(yaml.safe_dump(fleet.settings))
        options = [f"--settings={settings}", "--lease=default/dflash-operator", f"--metrics-port={self._port}"]
        super().__init__(fleet, [script("dflashctl"), "operator", *options])

    def has_logged(self, text: str) -> bool:
        log = self.log_file.read_text()
        if self.handle.poll() is not None or "Traceback" in log:
            sys.exit(f"The operator failed:\n{log[-4000:]}")
        return text in log

    def metrics(self) -> str:
        with DIRECT.open(f"http://127.0.0.1:{self._port}/metrics", timeout=60) as reply:
            return str(reply.read().decode())

    def guards_all(self) -> bool:
        """Whether every resource is guarded. Each engine must have been scraped too, since status may be stale."""
        size = len(self._fleet.addresses)
        if not self.has_logged("Watching") or self._fleet.ask_engines("scraped") < size:
            return False
        return len(re.findall(r'^dflash_condition\{.*type="Guarded"\} 1', self.metrics(), re.MULTILINE)) == size
