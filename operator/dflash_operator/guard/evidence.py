"""Accumulates evidence that acceptance is under a threshold, as CUSUMs that count requests.

The tokens of one request are not independent, so a request is one observation however long it is. Each adds the log
of how far it fell short of the threshold, or subtracts the log of how far it exceeded it.

The figures here are tuned together: run `python -m benchmarks.guard` after changing any.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.counters import Counters
from dflash_operator.guard.floors import Floor, is_missed, least_share

# A reply of a few tokens can accept nothing by luck, so it counts as part of a request.
_DRAFTS_OF_A_WHOLE_REQUEST = 8
_MOST_CREDIT_FROM_A_REQUEST = 1.0
_SUSPECT_AT = 1 / 3


@dataclass(frozen=True)
class Breach:
    reason: str
    summary: str
    acceptance: Acceptance
    requests: int
    at: float
    """Unix seconds."""
    basis: str = ""
    """What it was measured over, if not over ended requests."""
    engine: str | None = None
    """The label of the data-parallel engine that alone is at fault."""


@dataclass(frozen=True, slots=True)
class Batch:
    """The requests that finished on one pod between two scrapes."""

    counters: Counters
    at: float
    weight: float
    """In requests."""
    shortfall: float
    """The log of the threshold divided by the acceptance reached. Negative if the threshold was met."""

    @classmethod
    def of(cls, counters: Counters, share_reached: float, at: float) -> "Batch":
        weight = min(counters.requests, counters.drafts / _DRAFTS_OF_A_WHOLE_REQUEST)
        return cls(counters, at, weight, max(-math.log(max(share_reached, 1e-9)), -_MOST_CREDIT_FROM_A_REQUEST))


@dataclass(frozen=True)
class Fall:
    """The parameters for detecting a drop of one depth. A deeper drop needs fewer requests to prove."""

    slack: float
    """A smaller shortfall lowers the score, so that a server right at its threshold does not drift into a breach."""
    deepest: float
    """The cap on one batch's shortfall."""
    threshold: float
    overall_share: float
    """Acceptance over all tokens must also be under this share, or many short bad requests could decide alone."""

    def score(self, batch: Batch) -> float:
        score = batch.weight * (min(batch.shortfall, self.deepest) - self.slack)
        # A scrape gives only the sum of its requests. One of them can dominate it, if less easily among many.
        return min(score, 2.4 + batch.weight / 7, 0.49 * self.threshold)


WIPEOUT = Fall(slack=1.3, deepest=2.0, threshold=4.1, overall_share=0.67)
COLLAPSE = Fall(slack=0.7, deepest=2.0, threshold=9, overall_share=0.67)
SAG = Fall(slack=0.12, deepest=0.7, threshold=15, overall_share=0.67)
NEAR_MISS = Fall(slack=0.04, deepest=0.7, threshold=120, overall_share=1)


@dataclass(frozen=True)
class Proof:
    breach: Breach
    since: float
    """When the first of its requests was seen."""


@dataclass(slots=True)
class _Cusum:
    fall: Fall
    score: float = 0
    since: float = 0
    run: Counters = field(default_factory=Counters)
    """All that was seen since the score was last zero."""

    def add(self, batches: Sequence[Batch]) -> None:
        score = self.score + sum(map(self.fall.score, batches))
        if score > 0:
            if not self.score:
                self.since, self.run = batches[0].at, Counters()
            self.run = sum((batch.counters for batch in batches), self.run)
        self.score = max(score, 0)


class Evidence:
    def __init__(self, floors: Sequence[Floor]) -> None:
        self._floors = floors
        self._sums = [_Cusum(fall) for fall in (WIPEOUT, COLLAPSE, SAG, NEAR_MISS)]

    def add(self, batches: Sequence[Batch]) -> Proof | None:
        """Take the batches of one round of scrapes. A sum that reaches its threshold starts afresh."""
        proof = None
        any_short = any(batch.shortfall > 0 for batch in batches)
        for cusum in self._sums:
            if cusum.score or any_short:
                cusum.add(batches)
            if cusum.score >= cusum.fall.threshold:
                cusum.score = 0
                proof = proof or self._confirm(cusum, batches[0].at)
        return proof

    def forget(self) -> None:
        for cusum in self._sums:
            cusum.score = 0

    @property
    def is_suspect(self) -> bool:
        return any(cusum.score >= _SUSPECT_AT * cusum.fall.threshold for cusum in self._sums)

    def _confirm(self, cusum: _Cusum, now: float) -> Proof | None:
        overall = cusum.run.acceptance
        if overall is None or least_share(self._floors, overall) >= cusum.fall.overall_share:
            return None
        for floor in self._floors:
            if is_missed(floor, overall):
                breach = Breach(floor.reason, floor.describe_miss(overall), overall, int(cusum.run.requests), now)
                return Proof(breach, cusum.since)
        return None
