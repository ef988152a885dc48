"""Recorded counters, turned back into the rounds of scrapes that the operator would have made."""

import heapq
import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby, pairwise
from operator import itemgetter, ne

from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample

Round = tuple[float, dict[str, Sample | FailedScrape]]

_MISSED = FailedScrape("nothing was recorded")
_LONGEST_PAUSE_IN_A_ROUND = 60


@dataclass(frozen=True)
class PodHistory:
    """One pod's counters over time, as columns of the same length."""

    times: Sequence[float]
    requests: Sequence[float]
    drafts: Sequence[float]
    draft_tokens: Sequence[float]
    accepted_tokens: Sequence[float]
    activity: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By the field of Activity. NaN where nothing was recorded."""
    engines: Mapping[str, "PodHistory"] = field(default_factory=dict)
    """Of a pod with several data-parallel engines: each one's history at the same times, by its label."""

    @classmethod
    def of_samples(cls, times: Sequence[float], samples: Iterable[Sample]) -> "PodHistory":
        """For an engine that keeps no total of its drafted tokens, count them as its drafts come."""
        requests, drafts, draft_tokens, accepted = (array("d") for _ in range(4))
        for sample in samples:
            new = sample.counters.drafts - drafts[-1] if drafts else 0
            draft_tokens.append(draft_tokens[-1] + new * (sample.draft_size or 0) if drafts and new >= 0 else 0)
            requests.append(sample.counters.requests)
            drafts.append(sample.counters.drafts)
            accepted.append(sample.counters.accepted_tokens)
        return cls(times, requests, drafts, draft_tokens, accepted)


def rounds(pods: Mapping[str, PodHistory]) -> Iterator[Round]:
    """Group the samples into rounds. Prometheus staggers its scrapes, so a round ends when a pod repeats.

    A pod is in every round from its first sample to its last.
    """
    present: dict[str, Sample | FailedScrape] = {}
    scraped: dict[str, Sample] = {}
    now = 0.0
    merged = heapq.merge(*(_samples(name, history) for name, history in pods.items()), key=itemgetter(0))
    for time, group in groupby(merged, key=itemgetter(0)):
        samples = {name: sample for _, name, sample in group}
        if not scraped.keys().isdisjoint(samples) or (scraped and time - now > _LONGEST_PAUSE_IN_A_ROUND):
            present |= scraped
            yield now, present
            present, scraped = {name: _MISSED for name in present if pods[name].times[-1] > now}, {}
        scraped |= samples
        now = time
    yield now, present | scraped


def _samples(name: str, history: PodHistory) -> Iterator[tuple[float, str, Sample]]:
    """Yield a pod's samples, without the repeats that a short query step adds: they make a busy pod look idle."""
    echo = 2 * _shortest_change(history)
    columns = (history.requests, history.drafts, history.draft_tokens, history.accepted_tokens)
    rows = zip(*columns, *(map(_known, column) for column in history.activity.values()), strict=True)
    last, changed_at, sample = None, 0.0, Sample(Counters())
    for index, (time, values) in enumerate(zip(history.times, rows, strict=True)):
        if values != last:
            last, changed_at, sample = values, time, _sample_at(index, history)
        elif time - changed_at < echo:
            continue
        yield time, name, sample


def _sample_at(index: int, history: PodHistory) -> Sample:
    columns = (history.requests, history.drafts, history.draft_tokens, history.accepted_tokens)
    requests, drafts, draft_tokens, accepted = (column[index] for column in columns)
    figures = {figure: _known(column[index]) for figure, column in history.activity.items()}
    return Sample(
        Counters(requests, drafts, draft_tokens, accepted),
        activity=Activity(**figures) if figures else None,
        engines={label: _sample_at(index, engine) for label, engine in history.engines.items()} or None,
    )


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _shortest_change(history: PodHistory) -> float:
    """The least time between two changes, which on a busy pod is the scrape interval."""
    changes = compress(history.times[1:], map(ne, history.drafts, history.drafts[1:]))
    return min((later - earlier for earlier, later in pairwise(changes)), default=0)
