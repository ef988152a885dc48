"""One pod under guard: its scrapes become batches of finished requests."""

from collections.abc import Sequence
from enum import Enum, auto

from dflash_operator.guard.background import Background
from dflash_operator.guard.counters import Counters, FailedScrape, Sample
from dflash_operator.guard.evidence import SAG, Batch, Breach, Evidence
from dflash_operator.guard.floors import Floor, least_share
from dflash_operator.guard.recent import Recent

_FAILURES_UNTIL_BLIND = 4
_REQUESTS_TO_VOUCH = 2
_NOTHING = Counters()


class PodHealth(Enum):
    SOUND = auto()
    FAILING = auto()
    UNKNOWN = auto()


class WatchedPod:
    def __init__(self, floors: Sequence[Floor], now: float) -> None:
        self.joined = now
        self.evidence = Evidence(floors)
        self.recent = Recent()
        self.breach: Breach | None = None
        """Set while the pod is marked as bad."""
        self.blind: str | None = None
        self._floors = floors
        self._failures = 0
        self._last: Sample | None = None
        self._last_at = now
        self._background = Background()
        self._unfinished, self._unfinished_seconds = _NOTHING, 0.0

    @property
    def has_baseline(self) -> bool:
        return self._last is not None

    def advance(self, scrape: Sample | FailedScrape, now: float) -> Batch | None:
        """Return the requests that finished since the last sample, with all that was drafted since the last batch."""
        if isinstance(scrape, FailedScrape) or not scrape.speculating:
            self._failures += 1
            if self._failures >= _FAILURES_UNTIL_BLIND:
                self.blind = scrape.cause if isinstance(scrape, FailedScrape) else "it has no speculation counters"
            return None
        last, seconds = self._last, max(now - self._last_at, 0)
        self._last, self._last_at, self._failures, self.blind = scrape, now, 0, None
        if scrape == last:
            self._background.record(_NOTHING, seconds)
            return None
        gain = scrape.since(last) if last else None
        if gain is None:
            self._background = Background()
            self._unfinished, self._unfinished_seconds = _NOTHING, 0.0
            return None
        self._unfinished = gain if self._unfinished is _NOTHING else self._unfinished + gain
        self._unfinished_seconds += seconds if gain.drafts else 0
        batch = self._finish(now) if self._unfinished.requests >= 1 else None
        self._background.record(gain, seconds)
        return batch

    def standing(self, since: float) -> PodHealth:
        """Judge the pod's health. Only requests after `since` can show that it is healthy."""
        if self.breach or self.evidence.is_suspect:
            return PodHealth.FAILING
        batches = self.recent.since(since)
        if sum(map(SAG.score, batches)) > 0:
            return PodHealth.FAILING
        return PodHealth.SOUND if sum(batch.weight for batch in batches) >= _REQUESTS_TO_VOUCH else PodHealth.UNKNOWN

    def _finish(self, now: float) -> Batch | None:
        finished, seconds = self._unfinished, self._unfinished_seconds
        self._unfinished, self._unfinished_seconds = _NOTHING, 0.0
        if not finished.has_drafts:
            return None
        return Batch.of(finished, least_share(self._floors, finished) * self._background.lift(finished, seconds), now)


Standing = PodHealth  # its name in 0.1.0
