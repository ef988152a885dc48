"""Says whether the monitor can do its job: which of its pods it reads, which it skips, and which it cannot read."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from enum import Enum, auto
from typing import NamedTuple

from dflash_operator.api import reasons
from dflash_operator.api.monitor import MonitorPhase, WatchedTemplate
from dflash_operator.monitor.pods import MOST_PODS, SelectedPod
from dflash_operator.monitor.scene import Scene
from dflash_operator.rollout.status.conditions import ConditionState
from dflash_operator.rollout.status.summary import Readiness

# As rollout.startTimeout, by default.
_LONGEST_START = timedelta(minutes=30)


class Coverage(NamedTuple):
    phase: MonitorPhase
    readiness: Readiness
    reason: str
    message: str
    guarded: ConditionState

    @classmethod
    def blind(cls, reason: str, message: str) -> "Coverage":
        return cls(MonitorPhase.BLIND, Readiness.STALLED, reason, message, ConditionState(False, reason, message))

    @classmethod
    def waiting(cls, reason: str, message: str, *, has_worked: bool) -> "Coverage":
        """A monitor that has worked stays ready, or a workload that is scaled to zero would hold up GitOps."""
        readiness = Readiness.READY if has_worked else Readiness.RECONCILING
        return cls(MonitorPhase.WAITING, readiness, reason, message, ConditionState(None, "NothingToGuard"))


NO_READING_YET = Coverage(
    MonitorPhase.WAITING,
    Readiness.RECONCILING,
    "NoReadingYet",
    "The pods are being read for the first time.",
    ConditionState(None, "NoReadingYet"),
)


class _Part(Enum):
    SPECULATING = auto()
    NOT_SPECULATING = auto()
    STARTING = auto()
    SKIPPED = auto()
    UNREADABLE = auto()
    UNDECIDED = auto()


class _Note(NamedTuple):
    pod: SelectedPod
    why: str

    def __str__(self) -> str:
        return f"{self.pod.name}: {self.why}"


_Parts = dict[_Part, list[_Note]]


def coverage_of(scene: Scene, templates: Sequence[WatchedTemplate]) -> Coverage | None:
    """Return None while a pod's first scrapes are under way."""
    parts: _Parts = defaultdict(list)
    any_declares = any(pod.declares_port for pod in scene.listing.pods)
    for pod in scene.listing.pods:
        part, why = _part_of(scene, pod, any_declares)
        parts[part].append(_Note(pod, why))
    if parts[_Part.UNDECIDED] and not parts[_Part.UNREADABLE]:
        return None
    guarded = _guarded(scene, parts)
    if parts[_Part.SPECULATING] or parts[_Part.NOT_SPECULATING]:
        message = "The monitor reads the engines' metrics, and changes nothing."
        return Coverage(MonitorPhase.WATCHING, Readiness.READY, "Watching", message, guarded)
    if guarded.holds is False:
        return Coverage.blind(guarded.reason, guarded.message)
    return _without_an_engine(scene, parts, {each.workload for each in templates if each.engine})


def _part_of(scene: Scene, pod: SelectedPod, any_declares: bool) -> tuple[_Part, str]:
    if not pod.ready:
        return _Part.STARTING, "it is not ready"
    if pod.url is None:
        return _Part.SKIPPED, f"it declares no port {scene.spec.port}"
    if (reading := scene.reading_of(pod)) is None:
        return _Part.UNDECIDED, ""
    if reading.engine and not reading.is_unreadable:
        return _Part.SPECULATING if reading.speculating else _Part.NOT_SPECULATING, ""
    if reading.is_other:
        return _Part.SKIPPED, reading.cause
    if not reading.engine:
        # Such as a router, or a LeaderWorkerSet's worker.
        if any_declares and not pod.declares_port:
            return _Part.SKIPPED, f"it declares no port {scene.spec.port}, and does not answer on it"
        if not pod.has_probe and pod.started_at and scene.now < pod.started_at + _LONGEST_START:
            return _Part.STARTING, f"it has no readiness probe, and may still be loading: {reading.cause}"
    return _Part.UNREADABLE if reading.is_unreadable else _Part.UNDECIDED, reading.cause


def _guarded(scene: Scene, parts: _Parts) -> ConditionState:
    if unreadable := parts[_Part.UNREADABLE]:
        message = (
            f"The guard cannot read pod {unreadable[0]}. Check that spec.port, {scene.spec.port}, serves /metrics over"
            " plain HTTP, and that NetworkPolicies let the operator reach it. The chart's own policy needs the port in"
            " networkPolicy.monitoredPorts."
        )
        return ConditionState(False, reasons.SCRAPE_FAILED, message)
    if scene.listing.is_cut_short:
        message = f"Over {MOST_PODS} pods match, and the rest are not read. Split spec.selector over several monitors."
        return ConditionState(False, "TooManyPods", message)
    plain, skipped = parts[_Part.NOT_SPECULATING], parts[_Part.SKIPPED]
    others = f" Pods that are not engines are skipped, such as {skipped[0]}." if skipped else ""
    if not parts[_Part.SPECULATING]:
        return ConditionState(True, "NoSpeculation", f"No engine speculates, so there is no acceptance.{others}")
    others += f" Some engines do not speculate, such as {plain[0].pod.name}." if plain else ""
    return ConditionState(True, "Scraping", f"The guard reads acceptance from every ready engine.{others}")


def _without_an_engine(scene: Scene, parts: _Parts, had_engines: set[str]) -> Coverage:
    if starting := parts[_Part.STARTING]:
        return Coverage.waiting("NoReadyPod", f"Waiting for pod {starting[0]}.", has_worked=bool(had_engines))
    # A router that is left when the engines are scaled to zero is no fault.
    if suspects := [each for each in parts[_Part.SKIPPED] if not had_engines or each.pod.workload in had_engines]:
        message = (
            f"No pod shows an engine's metrics, such as {suspects[0]}. Check spec.selector and spec.port, and that the"
            " engine's metrics are turned on."
        )
        return Coverage.blind("NoEngine", message)
    if had_engines:
        return Coverage.waiting("NoPods", f"No engine matches {scene.spec.selector} any longer.", has_worked=True)
    message = f"No pod of this namespace matches {scene.spec.selector}. Check it with kubectl get pods --show-labels."
    return Coverage.waiting("NoPodsMatch", message, has_worked=False)
