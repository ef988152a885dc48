"""One engine under guard, which is usually a whole pod: its scrapes become batches of ended requests, and proofs."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from dflash_operator.guard.background import SLICE_SECONDS, Background
from dflash_operator.guard.counters import Counters, FailedScrape, Sample, gain_of, short_replies
from dflash_operator.guard.evidence import SAG, Batch, Breach, Evidence, Proof
from dflash_operator.guard.floors import Floor, least_share
from dflash_operator.guard.health_checks import HealthChecks
from dflash_operator.guard.progress import RunningRequests
from dflash_operator.guard.recent import Recent
from dflash_operator.guard.undrafted import UndraftedTokens

FAILURES_UNTIL_BLIND = 4
_REQUESTS_TO_VOUCH = 2
_MOST_DRAFTS_OF_A_SHORT_REPLY = 4
_DRAFTS_OF_A_USUAL_REQUEST = 100
_NOTHING = Counters()


class PodHealth(Enum):
    SOUND = auto()
    FAILING = auto()
    UNKNOWN = auto()


class WatchedPod:
    def __init__(self, floors: Sequence[Floor], now: float, *, always_drafts: bool = True) -> None:
        self.joined = now
        self.evidence = Evidence(floors)
        self.recent = Recent()
        self.breach: Breach | None = None
        """Set while the pod is marked as bad."""
        self.proof: Proof | None = None
        """What the last scrape proved about requests that are still running."""
        self.blind: str | None = None
        self._floors, self._always_drafts = floors, always_drafts
        self._failures = 0
        self._last: Sample | None = None
        self._last_at = now
        self._health_checks, self._undrafted = HealthChecks(), UndraftedTokens()
        self._has_new_requests = True
        self._start_afresh()

    @property
    def has_baseline(self) -> bool:
        return self._last is not None

    def advance(self, scrape: Sample | FailedScrape, now: float) -> Batch | None:
        """Return the requests that ended since the last sample, with all that was drafted since the last batch."""
        self.proof = None
        if isinstance(scrape, FailedScrape) or not scrape.speculating:
            self._failures += 1
            if self._failures >= FAILURES_UNTIL_BLIND:
                self.blind = scrape.cause if isinstance(scrape, FailedScrape) else "it has no speculation counters"
            return None
        last, seconds = self._last, max(now - self._last_at, 0)
        self._last, self._last_at, self._failures, self.blind = scrape, now, 0, None
        if last is None:
            return None
        gain = _NOTHING if scrape is last else scrape.since(last)
        if gain and gain.drafts and gain.drafts <= _drafts_of_short_replies(scrape, last):
            gain = Counters(gain.requests)
        if scrape is not last:
            self._judge_running(scrape, last, gain, seconds, now)
        if gain is None:
            self._start_afresh()
            return None
        batch = self._collect(scrape, last, gain, seconds, now)
        self._background.record(gain, seconds)
        return batch

    def standing(self, since: float) -> PodHealth:
        """Judge the pod's health. Only requests after `since` can show that it is healthy."""
        if self.breach or self.evidence.is_suspect or self._running.have_collapsed:
            return PodHealth.FAILING
        batches = self.recent.since(since)
        if sum(map(SAG.score, batches)) > 0:
            return PodHealth.FAILING
        has_shown = sum(batch.weight for batch in batches) >= _REQUESTS_TO_VOUCH or self._running.are_sound(since)
        return PodHealth.SOUND if has_shown else PodHealth.UNKNOWN

    def forget(self) -> None:
        self.evidence.forget()
        self._running.forget()
        self._undrafted.forget()

    def _start_afresh(self) -> None:
        self._background = Background()
        self._running = RunningRequests(self._floors, self._background)
        self._unfinished, self._unfinished_seconds, self._quiet_seconds = _NOTHING, 0.0, 0.0

    def _judge_running(self, scrape: Sample, last: Sample, gain: Counters | None, seconds: float, now: float) -> None:
        started = gain_of("started", scrape, last)
        self._has_new_requests |= started is None or started > (short_replies(scrape, last) or 0)
        proof = self._undrafted.record(scrape, last, now) if self._always_drafts else None
        if gain and gain.has_drafts:
            proof = self._running.record(gain, seconds, scrape.activity.running if scrape.activity else None, now)
        # The same requests prove a breach only once, however long they run.
        if proof and self._has_new_requests:
            self.proof, self._has_new_requests = proof, False

    def _collect(self, scrape: Sample, last: Sample, gain: Counters, seconds: float, now: float) -> Batch | None:
        short = short_replies(scrape, last)
        if short:
            gain = replace(gain, requests=max(0, gain.requests - short))
        elif short is None and not gain.drafts:
            self._health_checks.record_idle(gain.requests, seconds, now)
        if self._unfinished is _NOTHING and not gain.drafts:
            return None
        self._unfinished = gain if self._unfinished is _NOTHING else self._unfinished + gain
        self._unfinished_seconds += seconds if gain.drafts else 0
        self._quiet_seconds = 0 if gain.drafts else self._quiet_seconds + seconds
        ended = self._unfinished.requests
        if ended:
            ended = self._health_checks.real_among(ended, self._unfinished_seconds + self._quiet_seconds, now)
        # No counter shows an aborted request, but when drafting stops, at least one has ended.
        has_stopped = self._quiet_seconds >= SLICE_SECONDS and not (scrape.activity and scrape.activity.running)
        batch = self._finish(max(ended, 1), now) if ended >= 1 or has_stopped else None
        if batch and short is None and not self._health_checks.are_known(now):
            # Any number of them may be health checks, so go by what they drafted.
            return replace(batch, weight=min(batch.weight, max(1, batch.counters.drafts / _DRAFTS_OF_A_USUAL_REQUEST)))
        return batch

    def _finish(self, requests: float, now: float) -> Batch | None:
        finished, seconds = self._unfinished, self._unfinished_seconds
        self._unfinished, self._unfinished_seconds = _NOTHING, 0.0
        if not finished.has_drafts:
            return None
        if requests != finished.requests:
            finished = replace(finished, requests=requests)
        lift = self._background.lift(finished, seconds)
        batch = Batch.of(finished, least_share(self._floors, finished) * lift, now)
        is_drowned_out = lift == 1 and self._running.one_is_excused(now)
        return replace(batch, weight=0) if is_drowned_out else batch


def _drafts_of_short_replies(scrape: Sample, last: Sample) -> float:
    """Return the most drafts that the short replies can have made. A reply's first token is never drafted."""
    few, one = (gain_of(total, scrape, last) or 0 for total in ("few_token_replies", "one_token_replies"))
    return _MOST_DRAFTS_OF_A_SHORT_REPLY * (few - one)


Standing = PodHealth  # its name in 0.1.0
