"""One revision under guard: rounds of scrapes in, a reading out."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.counters import Counters, Sample
from dflash_operator.guard.evidence import Breach, Evidence
from dflash_operator.guard.floors import Floor

_RECENT_REQUESTS = 30
_FAILURES_UNTIL_BLIND = 3


@dataclass(frozen=True)
class FailedScrape:
    cause: str


@dataclass(frozen=True)
class Reading:
    acceptance: Acceptance | None = None
    breach: Breach | None = None
    """The latest one, until traffic is sound again."""
    recovered: bool = False
    """Enough sound requests have come since the last breach, or since the watch began."""
    bad_pods: Mapping[str, Breach] = field(default_factory=dict)
    """Pods that are under a floor while the others clear it."""
    blind: str | None = None
    """Why a pod cannot be read, once that has lasted."""
    has_baseline: bool = False


@dataclass
class _Pod:
    last: Sample | None = None
    unfinished: Counters = Counters()
    """Tokens of requests that are still running."""
    failures: int = 0
    cause: str = ""

    def advance(self, sample: Sample) -> Counters:
        """Return what the requests that finished since the last sample add up to."""
        change = sample.since(self.last) if self.last else None
        self.last, self.failures = sample, 0
        self.unfinished = self.unfinished + change if change else Counters()
        if not self.unfinished.requests:
            return Counters()
        finished, self.unfinished = self.unfinished, Counters()
        return finished


class Watch:
    def __init__(self, floors: Sequence[Floor]) -> None:
        self._evidence = [Evidence(floor) for floor in floors]
        self._pods: dict[str, _Pod] = {}
        self._recent: deque[Counters] = deque()
        self._breach: Breach | None = None
        self._since_breach = Counters()

    def record(self, scrapes: Mapping[str, Sample | FailedScrape], now: float) -> Breach | None:
        """Take one scrape of each of the revision's pods, by name. After a breach, the evidence starts afresh."""
        self._pods = {name: self._pods.get(name) or _Pod() for name in scrapes}
        finished = Counters()
        for name, scrape in scrapes.items():
            pod = self._pods[name]
            if isinstance(scrape, Sample) and scrape.speculating:
                finished += pod.advance(scrape)
            else:
                pod.failures += 1
                pod.cause = scrape.cause if isinstance(scrape, FailedScrape) else "it has no speculation counters"
        if acceptance := finished.acceptance:
            self._remember(finished)
            self._since_breach += finished
            for evidence in self._evidence:
                if breach := evidence.add(finished, acceptance, now):
                    self._evidence = [Evidence(old.floor) for old in self._evidence]
                    self._breach, self._since_breach = breach, Counters()
                    return breach
            if self._since_breach.requests >= _RECENT_REQUESTS and not any(e.weight for e in self._evidence):
                self._breach = None
        return None

    @property
    def reading(self) -> Reading:
        blind = (f"{name}: {pod.cause}" for name, pod in self._pods.items() if pod.failures >= _FAILURES_UNTIL_BLIND)
        return Reading(
            acceptance=sum(self._recent, Counters()).acceptance,
            breach=self._breach,
            recovered=self._breach is None and self._since_breach.requests >= _RECENT_REQUESTS,
            blind=next(blind, None),
            has_baseline=any(pod.last for pod in self._pods.values()),
        )

    def _remember(self, finished: Counters) -> None:
        self._recent.append(finished)
        while sum(counters.requests for counters in self._recent) - self._recent[0].requests >= _RECENT_REQUESTS:
            self._recent.popleft()
