"""Runs one canary from its start to its verdict, as the planner would."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from benchmarks.canary.engine import Build, Pod, Request
from benchmarks.guard.traffic import RESTART_SECONDS, SCRAPE_SECONDS, Traffic, draw_requests
from dflash_operator.guard.canary import CanaryOrder, CanaryWatch, Scrapes
from dflash_operator.guard.counters import FailedScrape

DURATION_SECONDS = 900
LONGEST_SECONDS = 12 * 3600
SOUND = 3.5

_DRAWN_SECONDS = 300
_RUNAWAY_PASSES = 30_000
_WARM_UP_SECONDS = 60


@dataclass(frozen=True)
class Runaway:
    """One request that runs for about 20 minutes, from when the canary begins."""

    is_on_canary: bool
    length: float


@dataclass(frozen=True)
class Conditions:
    canary: Build = field(default_factory=Build)
    stable: Build = field(default_factory=Build)
    compares_length: bool = True
    turns_to: float = SOUND
    """The length of all requests from five minutes into the canary."""
    canary_weight: float = 1.0
    """How many requests the canary gets for each that a stable pod gets."""
    clients: tuple[int, int] = (0, 0)
    """In place of a rate: the clients that stay with the canary, and with each stable pod."""
    runaway: Runaway | None = None
    health_checks: float = 0
    """One-token requests a minute, for each pod."""
    upsets_an_hour: float = 0
    """How often each pod's engine restarts, or the pod is replaced."""


@dataclass(frozen=True)
class Verdict:
    reason: str | None
    """None if the canary was promoted, or if no verdict came."""
    seconds: float


def run_canary(conditions: Conditions, per_minute: float, stable_pods: int, seed: list[int]) -> Verdict:
    random = np.random.default_rng(seed)
    each = per_minute / (stable_pods + conditions.canary_weight)
    canary = _Revision(conditions, each * conditions.canary_weight, 1, random, is_canary=True)
    stable = _Revision(conditions, each, stable_pods, random, is_canary=False)
    watch, order = CanaryWatch(), CanaryOrder("stable", conditions.compares_length)
    for seconds in range(0, LONGEST_SECONDS, SCRAPE_SECONDS):
        now = _WARM_UP_SECONDS + seconds
        reading = watch.record(canary.scrape(now), stable.scrape(now), now, order)
        if reading.shortfall:
            return Verdict(reading.shortfall.reason, seconds)
        if reading.is_conclusive and seconds >= DURATION_SECONDS:
            return Verdict(None, seconds)
    return Verdict(None, math.inf)


class _Revision:
    def __init__(
        self, conditions: Conditions, per_minute: float, pods: int, random: np.random.Generator, *, is_canary: bool
    ) -> None:
        self._conditions, self._random = conditions, random
        self._build = conditions.canary if is_canary else conditions.stable
        clients, runaway = conditions.clients[not is_canary], conditions.runaway
        streams = [self._requests(per_minute) for _ in range(pods)]
        if runaway and runaway.is_on_canary == is_canary:
            request = Request(_WARM_UP_SECONDS, _RUNAWAY_PASSES * runaway.length, runaway.length - 1)
            streams[0] = heapq.merge(streams[0], [request], key=lambda each: each.arrival)
        self._pods = [Pod(self._build, requests, clients, random) for requests in streams]
        self._names, self._back_at = [str(number) for number in range(pods)], [0.0] * pods

    def scrape(self, now: float) -> Scrapes:
        scrapes = {}
        for number, pod in enumerate(self._pods):
            if self._random.random() < self._conditions.upsets_an_hour * SCRAPE_SECONDS / 3600:
                self._back_at[number] = now + RESTART_SECONDS
                self._names[number] += "x" * int(self._random.integers(2))
            scrapes[self._names[number]] = pod.scrape(now)
            if now < self._back_at[number]:
                pod.restart()
                scrapes[self._names[number]] = FailedScrape("it is starting")
        return scrapes

    def _requests(self, per_minute: float) -> Iterator[Request]:
        """Draw one pod's requests. A random share of a Poisson process is a Poisson process."""
        conditions, build, random = self._conditions, self._build, self._random
        traffic = Traffic(per_minute, _DRAWN_SECONDS, SOUND)
        for start in count(0, _DRAWN_SECONDS):
            length = (conditions.turns_to if start else SOUND) * build.length
            drawn = draw_requests(replace(traffic, length=length), random).T.tolist()
            requests = [
                Request(start + at, max(1, tokens), accepted * bool(build.drafting)) for at, accepted, tokens in drawn
            ]
            checks = random.uniform(0, _DRAWN_SECONDS, random.poisson(conditions.health_checks * _DRAWN_SECONDS / 60))
            requests += [Request(start + at, 1, 0) for at in checks.tolist()]
            yield from sorted(requests, key=lambda each: each.arrival)
