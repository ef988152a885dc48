"""One template under guard. It finds out which of its pods are engines, and gives those to the guard."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dflash_operator.api.monitor import MonitorSpec
from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.counters import FailedScrape, Sample
from dflash_operator.guard.floors import Floor, floors_of
from dflash_operator.guard.pod import FAILURES_UNTIL_BLIND
from dflash_operator.guard.watch import Reading, Watch
from dflash_operator.monitor.pods import SelectedPod
from dflash_operator.probe.pages import EnginePage, OtherPage, Page

# Each of these rounds holds at least one request, and the guard's figures cover the last 30.
_ROUNDS_TO_COMPARE = 30


def floors_for(spec: MonitorSpec) -> tuple[Floor, ...]:
    return floors_of(spec.guard.min_acceptance_length, spec.guard.min_acceptance_rate)


class PodReading(NamedTuple):
    engine: str | None = None
    """Known once the pod has answered as one, and kept through failed scrapes."""
    speculating: bool = False
    is_other: bool = False
    """Whether it has answered, but never as an engine."""
    failures: int = 0
    """In a row, counted only until the pod is unreadable."""
    cause: str = ""

    @property
    def is_unreadable(self) -> bool:
        return self.failures >= FAILURES_UNTIL_BLIND

    def after(self, page: Page) -> "PodReading":
        if isinstance(page, EnginePage):
            return PodReading(page.engine, page.sample.speculating)
        if isinstance(page, OtherPage) and not self.engine:
            return PodReading(is_other=True, cause=page.cause)
        # The first cause stays, so that a pod that fails in two ways does not rewrite the status each time.
        return (
            self if self.is_other or self.is_unreadable else self._replace(failures=self.failures + 1, cause=page.cause)
        )


@dataclass(frozen=True)
class TemplateReading:
    guard: Reading = field(default_factory=Reading)
    pods: Mapping[str, PodReading] = field(default_factory=dict)
    opening: Acceptance | None = None
    """The first figures that rested on enough requests to be compared. From then on, guard.acceptance does too."""


class TemplateWatch:
    def __init__(self, floors: Sequence[Floor]) -> None:
        self.reading = TemplateReading()
        self.targets: dict[str, SelectedPod] = {}
        """The pods to scrape, by name."""
        # The method is unknown, and some rightly draft nothing for a while.
        self._watch = Watch(floors, always_drafts=False)
        self._rounds_with_requests = 0

    def follow(self, pods: Sequence[SelectedPod]) -> None:
        """Take the template's pods. What is known of one is dropped when it has a new process or address."""
        before, self.targets = self.targets, {pod.name: pod for pod in pods if pod.ready and pod.url}
        kept = {name: each for name, each in self.reading.pods.items() if before[name] == self.targets.get(name)}
        self.reading = TemplateReading(self.reading.guard, kept, self.reading.opening)

    def record(self, pages: Iterable[tuple[SelectedPod, Page]], now: float) -> None:
        """Take one round of scrapes. Pods that have left since it began are ignored."""
        pods: dict[str, PodReading] = {}
        scrapes: dict[str, Sample | FailedScrape] = {}
        for pod, page in pages:
            if self.targets.get(pod.name) == pod:
                known = pods[pod.name] = self.reading.pods.get(pod.name, PodReading()).after(page)
                if known.engine:
                    scrapes[pod.name] = page.sample if isinstance(page, EnginePage) else FailedScrape(page.cause)
        self._watch.record(scrapes, now, hangs_only=[name for name in scrapes if not pods[name].speculating])
        guard = self._watch.reading
        self.reading = TemplateReading(guard, pods, self.reading.opening or self._opening(guard))

    def _opening(self, guard: Reading) -> Acceptance | None:
        self._rounds_with_requests += guard.acceptance != self.reading.guard.acceptance
        if guard.breach:
            return guard.breach.acceptance
        return guard.acceptance if guard.recovered or self._rounds_with_requests >= _ROUNDS_TO_COMPARE else None
