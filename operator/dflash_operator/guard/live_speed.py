"""Estimates the speed-up of live traffic, from its length and its concurrency.

Live step times are not used. They include long contexts and the reading of prompts, and no baseline has seen those.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dflash_operator.guard.counters import FailedScrape, Sample, gain_of
from dflash_operator.guard.speedup import MARGIN, StepTimes

_FEWEST_PASSES = 100
# About the last ten scrapes that saw work count.
_KEPT_OF_EARLIER_SCRAPES = 0.9
_FORGOTTEN_AFTER_SECONDS = 600
_NOTHING = [0.0] * 5


@dataclass(frozen=True)
class SpeedOrder:
    step_times: StepTimes
    most_requests: int | None = None
    """The most that an engine runs at once. More wait, with speculation or without."""
    least: float | None = None
    patience_seconds: float = 0


@dataclass(frozen=True)
class LiveSpeed:
    speedup: float
    length: float
    concurrency: float
    missed: float | None = None
    """The minimum, from when the estimate falls under it until it has clearly recovered."""
    has_lasted: bool = False
    """Whether it has been under that for the whole patience. Idle time does not count."""

    @property
    def break_even_length(self) -> float:
        return self.length / self.speedup


class _Work(NamedTuple):
    """What one pod did between two scrapes. A pass is one step of one request."""

    passes: float
    tokens: float
    draft_tokens: float
    concurrency: float


class SpeedWatch:
    def __init__(self) -> None:
        self._last: dict[str, Sample] = {}
        self._last_at = self._busy_at = 0.0
        self._totals = _NOTHING
        self._passes_seen = self._short_seconds = 0.0
        self._missed: float | None = None

    def record(self, scrapes: Mapping[str, Sample | FailedScrape], now: float, order: SpeedOrder) -> LiveSpeed | None:
        """Take one scrape of each pod that has only live traffic, and return the estimate, if there is one."""
        samples = {name: scrape for name, scrape in scrapes.items() if isinstance(scrape, Sample)}
        works = [
            work for name in samples.keys() & self._last.keys() if (work := _work(samples[name], self._last[name]))
        ]
        seconds, self._last, self._last_at = now - self._last_at, samples, now
        if now - self._busy_at > _FORGOTTEN_AFTER_SECONDS:
            self._totals, self._passes_seen, self._missed = _NOTHING, 0, None
        if is_busy := self._add(works, order):
            self._busy_at = now
        if self._passes_seen < _FEWEST_PASSES:
            return None
        plain, speculating, passes, tokens, concurrency = self._totals
        speedup = plain / speculating
        has_lasted = self._track_shortfall(speedup, seconds if is_busy else 0, order)
        return LiveSpeed(speedup, tokens / passes, concurrency / passes, self._missed, has_lasted)

    def _track_shortfall(self, speedup: float, seconds: float, order: SpeedOrder) -> bool:
        if self._missed is None or self._missed != order.least or speedup >= self._missed * (1 + MARGIN):
            self._missed, self._short_seconds = None, 0
        if order.least is None or speedup >= order.least:
            return False
        self._missed = order.least
        self._short_seconds += seconds
        return self._short_seconds >= order.patience_seconds

    def _add(self, works: list[_Work], order: SpeedOrder) -> bool:
        """Add the time that the work would have taken with no speculation, and with it."""
        rows = []
        for passes, tokens, draft_tokens, in_flight in works:
            concurrency = min(in_flight, order.most_requests or in_flight)
            if times := order.step_times.at(concurrency, draft_tokens / passes):
                rows.append((tokens * times[0], passes * times[1], passes, tokens, passes * concurrency))
                self._passes_seen += passes
        if rows:
            earlier = [_KEPT_OF_EARLIER_SCRAPES * total for total in self._totals]
            self._totals = [sum(column) for column in zip(earlier, *rows, strict=True)]
        return bool(rows)


def _work(sample: Sample, last: Sample) -> _Work | None:
    if (gain := sample.since(last)) is None:
        return None
    # A request's first token comes from reading its prompt.
    generated, started = gain_of("generated", sample, last), gain_of("started", sample, last) or 0
    tokens = gain.drafts + gain.accepted_tokens if generated is None else generated - started
    passes = gain.passes_for(tokens)
    if passes <= 0 or tokens <= 0:
        return None
    return _Work(passes, tokens, gain.draft_tokens, max(1, _concurrency(sample, last, passes + started)))


def _concurrency(sample: Sample, last: Sample, passes: float) -> float:
    """Return the mean size of a batch, with the requests that waited for room in it."""
    levels = [each.activity for each in (last, sample) if each.activity and each.activity.in_flight]
    waiting = sum(each.waiting or 0 for each in levels) / max(1, len(levels))
    if (steps := gain_of("steps", sample, last)) and not sample.engines:
        return passes / steps + waiting
    # A gauge misses what comes and goes between two scrapes.
    return sum(each.in_flight for each in levels) / max(1, len(levels))
