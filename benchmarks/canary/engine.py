"""A simulated pod. Unlike in the guard's benchmark, its steps slow down with the number of requests in flight."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.guard.traffic import MISSED_SHARE, SPECULATIVE_TOKENS, STEP_SECONDS
from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample

_STEP_NOISE = 0.05
_PROCESS_NOISE = 0.02
# SGLang times a reply that is not streamed only from when its length first is a multiple of this.
_UNTIMED_PASSES = 50
_SHORT_REPLY_TOKENS = 5


@dataclass(frozen=True)
class Build:
    """What a revision's pods are like."""

    length: float = 1.0
    """The mean length of the requests is multiplied by this."""
    step: float = 1.0
    """The time of a step is multiplied by this."""
    slowing: float = 0.03
    """What each further request in flight adds to a step, as a share of one alone."""
    drafting: float = 1.0
    """The share of passes that have a draft: less with ngram, and 0 with no speculation."""
    is_sglang: bool = False
    """It has no count of short replies, and half of the replies are not streamed."""


@dataclass
class Request:
    arrival: float
    tokens: float
    accepted: float
    """Tokens a pass, on average."""
    passes: float = 0
    untimed_passes: float = 0

    @property
    def passes_left(self) -> float:
        return (self.tokens - 1) / (1 + self.accepted) - self.passes


class Pod:
    def __init__(self, build: Build, requests: Iterator[Request], clients: int, random: np.random.Generator) -> None:
        """With `clients`, each sends the next request when its last has ended, whatever its time of arrival."""
        self._build, self._requests, self._clients, self._random = build, requests, clients, random
        self._step = STEP_SECONDS * build.step * random.lognormal(0, _PROCESS_NOISE)
        self._next, self._now = next(requests, None), 0.0
        self.restart()

    def restart(self) -> None:
        self._started = self._now
        self._running: list[Request] = []
        self._totals: dict[str, float] = Counter()

    def scrape(self, now: float) -> Sample | FailedScrape:
        step = self._step * self._random.lognormal(0, _STEP_NOISE)
        gains: dict[str, float] = Counter()
        while self._now < now:
            self._admit(gains)
            self._decode(min(now, self._next.arrival if self._next and not self._clients else now), step, gains)
        self._add(gains)
        return FailedScrape("missed") if self._random.random() < MISSED_SHARE else self._sample()

    def _admit(self, gains: dict[str, float]) -> None:
        while self._next and (len(self._running) < self._clients if self._clients else self._next.arrival <= self._now):
            if self._build.is_sglang and self._random.random() < 0.5:
                self._next.untimed_passes = self._random.exponential(_UNTIMED_PASSES)
            self._running.append(self._next)
            gains["started"] += 1
            self._next = next(self._requests, None)

    def _decode(self, until: float, step: float, gains: dict[str, float]) -> None:
        """Run until that time, or until a request ends."""
        step *= 1 + self._build.slowing * (len(self._running) - 1)
        first_end = min((request.passes_left for request in self._running), default=math.inf)
        steps = min(first_end, (until - self._now) / step)
        self._now = self._now + steps * step if steps == first_end else until
        for request in self._running:
            timed = min(steps, max(0, request.passes + steps - request.untimed_passes))
            request.passes += steps
            gains["passes"] += steps
            gains["accepted"] += steps * request.accepted
            gains["timed"] += timed * (1 + request.accepted)
            gains["seconds"] += timed * step
            if request.passes_left < 1e-9:
                gains["finished"] += 1
                gains["short"] += request.tokens <= _SHORT_REPLY_TOKENS
        self._running = [request for request in self._running if request.passes_left >= 1e-9]

    def _add(self, gains: dict[str, float]) -> None:
        if (expected := gains["accepted"]) > 0:
            # A draft is accepted up to its first miss, so a sum is negative binomial.
            drafts = gains["passes"] * self._build.drafting
            drawn = self._random.negative_binomial(drafts, drafts / (drafts + expected))
            gains["accepted"] = min(drawn, 0.999 * drafts * SPECULATIVE_TOKENS)
            gains["timed"] *= (gains["passes"] + gains["accepted"]) / (gains["passes"] + expected)
        for name, gain in gains.items():
            self._totals[name] += gain

    def _sample(self) -> Sample:
        totals, is_sglang = self._totals, self._build.is_sglang
        drafts = totals["passes"] * self._build.drafting
        activity = Activity(
            running=len(self._running),
            generated=totals["passes"] + totals["accepted"] + (0 if is_sglang else totals["started"]),
            started=totals["started"],
            few_token_replies=None if is_sglang else totals["short"],
            decode_seconds=totals["seconds"],
            timed_tokens=totals["timed"] if is_sglang else None,
        )
        counters = Counters(totals["finished"], drafts, drafts * SPECULATIVE_TOKENS, totals["accepted"])
        return Sample(counters, self._build.drafting > 0, None if is_sglang else self._started, activity=activity)
