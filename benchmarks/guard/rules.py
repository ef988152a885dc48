"""The rules that are compared. Each reads the pods' traces and yields the times of its alarms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from benchmarks.guard.traffic import SCRAPE_SECONDS, SPECULATIVE_TOKENS, Column, Trace
from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample
from dflash_operator.guard.floors import Floor
from dflash_operator.guard.watch import Watch

_MISSED = FailedScrape("missed")


class Rule(Protocol):
    def alarms(self, pods: Sequence[Trace]) -> Iterator[float]: ...


@dataclass(frozen=True)
class Guard:
    """The operator's own guard, given no process start time. A bad pod and a hang count as alarms."""

    floors: Sequence[Floor]
    with_activity: bool = False
    """Give it the other metrics that the operator reads, and not only the four counters."""
    as_one_pod: bool = False
    """The traces are the data-parallel engines of one pod."""
    confirmation: float = 0
    """Count only a breach that lasts for this many seconds, as the operator does if the trial prompts still pass."""

    def alarms(self, pods: Sequence[Trace]) -> Iterator[float]:
        watch, names = Watch(self.floors), [str(number) for number in range(len(pods))]
        named, since = 0, None
        columns = (scrapes_of(pod, with_activity=self.with_activity) for pod in pods)
        for time, *scrapes in zip(pods[0].times.tolist(), *columns, strict=True):
            by_name = dict(zip(names, scrapes, strict=True))
            breach = watch.record({"pod": _as_one_pod(by_name)} if self.as_one_pod else by_name, time)
            if breach and since is None:
                since = time
            elif since is not None and self.confirmation and watch.reading.recovered:
                since = None
            named_before, named = named, len(watch.bad_pods) + len(watch.hung_pods)
            if named > named_before or (breach and since is not None and time >= since + self.confirmation):
                yield time


@dataclass(frozen=True)
class FixedWindow:
    """Alarms when the length over the last `seconds` is under the threshold, as a ratio of two rate() shows it.

    A window with no drafts passes. After an alarm it waits for a fresh window, so that one dip counts once.
    """

    least_length: float
    seconds: int
    every: int = SCRAPE_SECONDS

    def alarms(self, pods: Sequence[Trace]) -> Iterator[float]:
        checks = np.arange(self.seconds, pods[0].times[-1] + 1, self.every)
        _, drafts, accepted = np.sum([self._gains(pod, checks) for pod in pods], axis=0).T
        failed = checks[accepted < (self.least_length - 1) * drafts]
        index = 0
        while index < len(failed):
            yield float(failed[index])
            index = int(np.searchsorted(failed, failed[index] + self.seconds))

    def _gains(self, pod: Trace, checks: Column) -> Column:
        times, totals = pod.increase
        first = np.minimum(np.searchsorted(times, checks - self.seconds), len(times) - 1)
        last = np.maximum(np.searchsorted(times, checks, side="right") - 1, first)
        gains: Column = totals[last] - totals[first]
        return gains


def argo_rollouts(least_length: float) -> FixedWindow:
    """Argo Rollouts' rule: one failed check is an alarm. It has no default interval, so use its manual's 5 minutes."""
    return FixedWindow(least_length, seconds=300, every=300)


def flagger(least_length: float) -> FixedWindow:
    """Flagger's default rule: check a one-minute window every minute. One failed check is an alarm."""
    return FixedWindow(least_length, seconds=60, every=60)


def scrapes_of(trace: Trace, *, with_activity: bool = False) -> Iterator[Sample | FailedScrape]:
    columns = (trace.totals.tolist(), trace.activity.tolist() if with_activity else [None] * len(trace.times))
    last, sample = None, Sample(Counters())
    for row, answered in zip(zip(*columns, strict=True), trace.answered.tolist(), strict=True):
        if row != last:
            last, ((requests, drafts, accepted), figures) = row, row
            counters = Counters(requests, drafts, drafts * SPECULATIVE_TOKENS, accepted)
            sample = Sample(counters, activity=figures and _activity(*figures))
        yield sample if answered else _MISSED


def _activity(running: float, generated: float, started: float, checks: float, work: float) -> Activity:
    return Activity(running, 0, generated, started, checks, checks, work)


def _as_one_pod(scrapes: Mapping[str, Sample | FailedScrape]) -> Sample | FailedScrape:
    engines = {label: scrape for label, scrape in scrapes.items() if isinstance(scrape, Sample)}
    if len(engines) < len(scrapes):
        return _MISSED
    return Sample(sum((each.counters for each in engines.values()), Counters()), engines=engines)
