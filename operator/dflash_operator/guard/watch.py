"""One revision under guard: rounds of scrapes in, a reading out."""

import math
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.canary import CanaryReading
from dflash_operator.guard.counters import FailedScrape, Sample
from dflash_operator.guard.evidence import Batch, Breach, Evidence, Proof
from dflash_operator.guard.floors import Floor
from dflash_operator.guard.hangs import Hang, HangDetector
from dflash_operator.guard.live_speed import LiveSpeed
from dflash_operator.guard.pod import PodHealth, WatchedPod
from dflash_operator.guard.recent import Recent

__all__ = ["FailedScrape", "Reading", "Watch"]

_BAD_PODS_FORGIVEN = 2
_FORGIVEN_EVERY_SECONDS = 3600


@dataclass(frozen=True)
class Reading:
    acceptance: Acceptance | None = None
    breach: Breach | None = None
    """The latest breach, until traffic has recovered."""
    recovered: bool = False
    """Whether enough good requests have finished since the last breach, or since the watch began."""
    bad_pods: Mapping[str, Breach] = field(default_factory=dict)
    """Pods that are under a threshold while the others meet it."""
    blind: str | None = None
    """Why a pod's metrics cannot be read, after several failed scrapes in a row."""
    has_baseline: bool = False
    hung_pods: Mapping[str, Hang] = field(default_factory=dict)
    speed: LiveSpeed | None = None
    canary: CanaryReading | None = None


class _Unit(NamedTuple):
    """What is judged by itself: a pod, or one of its data-parallel engines."""

    pod: str
    engine: str | None


class Watch:
    def __init__(self, floors: Sequence[Floor], *, always_drafts: bool = True) -> None:
        self._floors, self._always_drafts = floors, always_drafts
        self._evidence = Evidence(floors)
        self._pods: dict[_Unit, WatchedPod] = {}
        self._hangs: dict[_Unit, HangDetector] = {}
        self._recent = Recent()
        self._breach: Breach | None = None
        self._recovered = self._has_answered = False
        self._marked_at: deque[float] = deque(maxlen=_BAD_PODS_FORGIVEN)

    def record(
        self, scrapes: Mapping[str, Sample | FailedScrape], now: float, *, hangs_only: Collection[str] = ()
    ) -> Breach | None:
        """Take one scrape of each of the revision's pods, by name. After a breach, the evidence starts afresh.

        The acceptance of the pods in `hangs_only` is not judged.
        """
        units = self._split(scrapes)
        self._watch_for_hangs(units, now)
        self._has_answered = any(isinstance(scrapes.get(name), Sample) for name in hangs_only)
        if hangs_only:
            units = {unit: scrape for unit, scrape in units.items() if unit.pod not in hangs_only}
        if units.keys() != self._pods.keys():
            self._pods = {unit: self._pods.get(unit) or self._new_pod(now) for unit in units}
        batches = {pod: batch for unit, pod in self._pods.items() if (batch := pod.advance(units[unit], now))}
        if not (batches or any(pod.proof for pod in self._pods.values())):
            return None
        self._recent.extend(batches.values())
        self._recent.trim()
        if breach := self._judge(batches):
            self._breach, self._recovered = breach, False
            self._evidence.forget()
            for pod in self._pods.values():
                pod.forget()
        elif not self._recovered and self._is_sound_again():
            self._breach, self._recovered = None, True
        return breach

    @property
    def reading(self) -> Reading:
        blind = (f"{unit.pod}: {pod.blind}" for unit, pod in self._pods.items() if pod.blind is not None)
        return Reading(
            acceptance=self._recent.total().acceptance,
            breach=self._breach,
            recovered=self._recovered,
            bad_pods=self.bad_pods,
            blind=next(blind, None),
            has_baseline=self._has_answered or any(pod.has_baseline for pod in self._pods.values()),
            hung_pods=self.hung_pods,
        )

    @property
    def bad_pods(self) -> dict[str, Breach]:
        return {unit.pod: _naming(unit.engine, pod.breach) for unit, pod in self._pods.items() if pod.breach}

    @property
    def hung_pods(self) -> dict[str, Hang]:
        return {unit.pod: detector.hang for unit, detector in self._hangs.items() if detector.hang}

    def _new_pod(self, now: float) -> WatchedPod:
        return WatchedPod(self._floors, now, always_drafts=self._always_drafts)

    def _split(self, scrapes: Mapping[str, Sample | FailedScrape]) -> dict[_Unit, Sample | FailedScrape]:
        units: dict[_Unit, Sample | FailedScrape] = {}
        for name, scrape in scrapes.items():
            if isinstance(scrape, FailedScrape):
                units |= dict.fromkeys(
                    [unit for unit in self._hangs if unit.pod == name] or [_Unit(name, None)], scrape
                )
            elif scrape.engines:
                units |= {_Unit(name, engine): sample for engine, sample in scrape.engines.items()}
            else:
                units[_Unit(name, None)] = scrape
        return units

    def _watch_for_hangs(self, units: Mapping[_Unit, Sample | FailedScrape], now: float) -> None:
        if units.keys() != self._hangs.keys():
            self._hangs = {unit: self._hangs.get(unit) or HangDetector(unit.engine) for unit in units}
        for unit, scrape in units.items():
            if isinstance(scrape, Sample):
                self._hangs[unit].record(scrape, now)

    def _judge(self, batches: Mapping[WatchedPod, Batch]) -> Breach | None:
        """Decide whether the revision or single pods are at fault. This depends on all pods, so weigh each first."""
        accused = {pod: proof for pod, batch in batches.items() if (proof := self._weigh(pod, batch))}
        # A pod that is marked as bad counts against the revision only when most pods are marked.
        most_are_bad = 2 * sum(pod.breach is not None for pod in self._pods.values()) > len(self._pods)
        for pod in self._pods.values():
            if pod.proof:
                if most_are_bad or not pod.breach:
                    accused.setdefault(pod, pod.proof)
                pod.forget()
        counted = [batch for pod, batch in batches.items() if most_are_bad or not pod.breach]
        overall = self._evidence.add(counted)
        for proof in filter(None, (overall, *accused.values())):
            standings = Counter(
                PodHealth.FAILING if pod in accused else pod.standing(proof.since) for pod in self._pods.values()
            )
            if standings[PodHealth.FAILING] > standings[PodHealth.SOUND]:
                return proof.breach
        for pod, proof in accused.items():
            if self._is_one_too_many(pod, proof.breach.at):
                return proof.breach
            pod.breach = proof.breach
            self._marked_at.append(proof.breach.at)
            self._evidence.forget()
        return None

    def _weigh(self, pod: WatchedPod, batch: Batch) -> Proof | None:
        """Add the batch to the pod's evidence. Return any proof against the pod, unless it is already marked as bad."""
        # No verdict reads the counts by position, and they are most of a batch's memory.
        pod.recent.extend([replace(batch, counters=replace(batch.counters, accepted_by_position=()))])
        proof = pod.evidence.add([batch])
        if proof:
            pod.evidence.forget()
        if not pod.breach:
            return proof
        if not pod.evidence.is_suspect and pod.recent.clears(self._floors, after=pod.breach.at):
            pod.breach = None
        return None

    def _is_one_too_many(self, pod: WatchedPod, now: float) -> bool:
        """Whether replacements of bad pods are bad too, in which case the revision is at fault."""
        if len(self._marked_at) < _BAD_PODS_FORGIVEN:
            return False
        return now - _FORGIVEN_EVERY_SECONDS <= self._marked_at[0] <= pod.joined

    def _is_sound_again(self) -> bool:
        evidence = (self._evidence, *(pod.evidence for pod in self._pods.values() if not pod.breach))
        if any(each.is_suspect for each in evidence):
            return False
        return self._recent.clears(self._floors, after=self._breach.at if self._breach else -math.inf)


def _naming(engine: str | None, breach: Breach) -> Breach:
    return breach if engine is None else replace(breach, summary=f"in engine {engine}, {breach.summary}", engine=engine)
