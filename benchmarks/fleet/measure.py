"""Takes one fleet through a restart, a failover, rest, traffic and ten collapses."""

import json
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.fleet.population import Fleet
from benchmarks.fleet.processes import Measured, Operator, start_baseline
from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.observe.fields import condition
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube import kinds
from testbed.local_cluster.polling import eventually
from testbed.local_cluster.watcher import Watcher

OTHER_PODS = 2000

_PATIENCE_SECONDS = 600
_PROMETHEUS_SECONDS = 30
_COLLAPSES = 10
_SCRAPE_SECONDS = 5
_WRITE_COUNT = re.compile(r'^apiserver_request_total\{(.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*)\} (\S+)', re.M)


@dataclass(frozen=True)
class Period:
    cores: float
    baseline_cores: float
    mib_halfway: float
    mib: float
    writes: int


@dataclass(frozen=True)
class Figures:
    restart_seconds: float
    failover_seconds: float
    rest: Period
    other_pods: Period
    traffic: Period
    verdict_seconds: float
    peak_mib: float
    baseline_mib: float


def measure(fleet: Fleet, seconds: float) -> Figures:
    first = Operator(fleet)
    # Not timed: the copies were made later than their status says, so this one writes every status.
    eventually(lambda: time.sleep(_SCRAPE_SECONDS) or first.guards_all(), _PATIENCE_SECONDS)
    second, restart = _restart(fleet, first)
    operator, failover = _fail_over(fleet, second)
    baseline = start_baseline(fleet)
    _wait_until_idle(baseline)

    def period(work: Callable[[], object]) -> Period:
        return _period(fleet, operator, baseline, work)

    rest = period(lambda: _let_run(operator, seconds / 2))
    other_pods = period(lambda: _add_other_pods(fleet))
    fleet.ask_engines("traffic")
    traffic = period(lambda: _let_run(operator, seconds / 2))
    verdict = _collapse_to_verdict(fleet)
    return Figures(restart, failover, rest, other_pods, traffic, verdict, operator.peak_mib, baseline.peak_mib)


def _restart(fleet: Fleet, old: Operator) -> tuple[Operator, float]:
    began = time.monotonic()
    old.handle.terminate()
    old.handle.wait()
    fleet.ask_engines("forget")
    new = Operator(fleet)
    eventually(new.guards_all, _PATIENCE_SECONDS)
    return new, time.monotonic() - began


def _fail_over(fleet: Fleet, leader: Operator) -> tuple[Operator, float]:
    """Kill the leader, and measure the time until the standby scrapes its first pod."""
    standby = Operator(fleet)
    eventually(lambda: standby.has_logged("Waiting for the Lease"), _PATIENCE_SECONDS)
    began = time.monotonic()
    leader.handle.kill()
    leader.handle.wait()
    time.sleep(1)  # For its last requests to be answered.
    fleet.ask_engines("forget")
    eventually(lambda: fleet.ask_engines("scraped"), _PATIENCE_SECONDS)
    seconds = time.monotonic() - began
    eventually(standby.guards_all, _PATIENCE_SECONDS)
    return standby, seconds


def _wait_until_idle(process: Measured) -> None:
    def is_idle() -> bool:
        before = process.cpu_seconds
        time.sleep(3)
        return process.cpu_seconds - before < 0.05

    eventually(is_idle, _PATIENCE_SECONDS)


def _period(fleet: Fleet, operator: Operator, baseline: Measured, half: Callable[[], object]) -> Period:
    writes, began, cpu, baseline_cpu = _writes(fleet), time.monotonic(), operator.cpu_seconds, baseline.cpu_seconds
    half()
    halfway = operator.mib
    half()
    seconds = time.monotonic() - began
    cores = (operator.cpu_seconds - cpu) / seconds, (baseline.cpu_seconds - baseline_cpu) / seconds
    return Period(*cores, halfway, operator.mib, _writes(fleet) - writes)


def _let_run(operator: Operator, seconds: float) -> None:
    """Wait for `seconds`, and meanwhile read the operator's metrics as Prometheus would."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        operator.metrics()
        time.sleep(min(left, _PROMETHEUS_SECONDS))


def _add_other_pods(fleet: Fleet) -> None:
    pod = {"metadata": {"generateName": "other-"}, "spec": {"containers": [{"name": "main", "image": "theirs"}]}}
    for _ in range(OTHER_PODS // 2):
        fleet.control_plane.api.post(kinds.POD.path("others"), pod)
        time.sleep(0.01)


def _writes(fleet: Fleet) -> int:
    """Return the API server's own count of writes, which includes those that it refused."""
    counts = _WRITE_COUNT.findall(fleet.control_plane.api.get("/metrics"))
    return sum(int(float(count)) for labels, count in counts if 'resource="leases"' not in labels)


def _collapse_to_verdict(fleet: Fleet) -> float:
    """Return the median time from a collapse to its stored rejection, or to a monitor's Degraded condition.

    Collapses are spread over a scrape interval.
    """
    collapsed: dict[Key, float] = {}
    judged: dict[Key, float] = {}

    def note_rejection(record: Json, _gone: bool) -> None:
        metadata = record["metadata"]
        if "rejection" in json.loads(metadata["annotations"][names.STATE_ANNOTATION]):
            key = Key(metadata["namespace"], metadata["labels"][names.DEPLOYMENT_LABEL])
            judged.setdefault(key, time.monotonic())

    def note_breach(monitor: Json, _gone: bool) -> None:
        if condition(monitor, "Degraded"):
            judged.setdefault(Key(monitor["metadata"]["namespace"], monitor["metadata"]["name"]), time.monotonic())

    api = fleet.control_plane.api
    watchers = Watcher(api, kinds.REVISION.path(), note_rejection), Watcher(api, kinds.MONITOR.path(), note_breach)
    time.sleep(_SCRAPE_SECONDS)
    # In order of kind, so that each has its share of the collapses.
    keys = sorted(fleet.addresses, key=fleet.monitors.__contains__)
    for key in keys[:: max(1, len(keys) // _COLLAPSES)]:
        fleet.ask_engines("collapse", key)
        collapsed[key] = time.monotonic()
        time.sleep(_SCRAPE_SECONDS / _COLLAPSES)
    eventually(lambda: judged.keys() >= collapsed.keys(), _PATIENCE_SECONDS)
    for watcher in watchers:
        watcher.close()
    if innocent := judged.keys() - collapsed.keys():
        raise SystemExit(f"Sound resources were judged to be bad: {sorted(innocent)}")
    return statistics.median(judged[key] - collapsed[key] for key in collapsed)
