"""The rules that are compared. Each reads the pods' traces and yields the times of its alarms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from benchmarks.guard.traffic import SCRAPE_SECONDS, SPECULATIVE_TOKENS, Column, Trace
from dflash_operator.guard.counters import Counters, FailedScrape, Sample
from dflash_operator.guard.floors import Floor
from dflash_operator.guard.watch import Watch

_MISSED = FailedScrape("missed")


class Rule(Protocol):
    def alarms(self, pods: Sequence[Trace]) -> Iterator[float]: ...


@dataclass(frozen=True)
class Guard:
    """The operator's own guard, given four counters and no process start time. A bad pod counts as an alarm."""

    floors: Sequence[Floor]

    def alarms(self, pods: Sequence[Trace]) -> Iterator[float]:
        watch, names, named = Watch(self.floors), [f"pod-{number}" for number in range(len(pods))], 0
        for time, *scrapes in zip(pods[0].times.tolist(), *map(scrapes_of, pods), strict=True):
            breach = watch.record(dict(zip(names, scrapes, strict=True)), time)
            named_before, named = named, len(watch.bad_pods)
            if breach or named > named_before:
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


def scrapes_of(trace: Trace) -> Iterator[Sample | FailedScrape]:
    columns = (*trace.totals.T.tolist(), trace.answered.tolist())
    sample = Sample(Counters())
    for requests, drafts, accepted, answered in zip(*columns, strict=True):
        if (requests, drafts) != (sample.counters.requests, sample.counters.drafts):
            sample = Sample(Counters(requests, drafts, drafts * SPECULATIVE_TOKENS, accepted))
        yield sample if answered else _MISSED
