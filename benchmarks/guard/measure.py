"""Runs every rule over the same traces, at one rate of requests."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.guard.rules import FixedWindow, Rule, argo_rollouts, flagger
from benchmarks.guard.traffic import Trace, Traffic, simulate

LEAST_LENGTH = 2.5
GUARD = "guard"

_WINDOW_MINUTES = (0.5, 1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720)
_WARM_UP_SECONDS = 300
_GOALS_WAITED = 4


@dataclass(frozen=True)
class Delay:
    requests: float
    """Those that arrived between the fall and the verdict."""
    seconds: float


@dataclass(frozen=True)
class Goal:
    length: float
    within: Delay
    """Whichever is longer."""

    def is_met(self, delay: Delay) -> bool:
        return delay.requests <= self.within.requests or delay.seconds <= self.within.seconds


GOALS = (Goal(1.16, Delay(15, 30)), Goal(1.9, Delay(60, 60)))


@dataclass(frozen=True)
class Outcome:
    false_alarms: int
    delays: Sequence[Delay]
    """The median for each of GOALS."""


@dataclass(frozen=True)
class Experiment:
    healthy: Traffic
    pods: int
    seeds: Sequence[int]
    falls_a_seed: int

    def run(self, guard: Rule) -> dict[str, Outcome]:
        rules = {GUARD: guard, "Argo Rollouts": argo_rollouts(LEAST_LENGTH), "Flagger": flagger(LEAST_LENGTH)}
        windows = {
            f"{minutes:g} min window": FixedWindow(LEAST_LENGTH, int(minutes * 60)) for minutes in _WINDOW_MINUTES
        }
        false_alarms = self._false_alarms(rules | windows)
        # With hindsight, and for this rate alone: the shortest of those with the fewest false alarms.
        best = min(windows, key=lambda name: false_alarms[name])
        rules[best] = windows[best]
        delays = [self._delays(rules, goal, windows[best].seconds) for goal in GOALS]
        return {name: Outcome(false_alarms[name], [by_rule[name] for by_rule in delays]) for name in rules}

    def _false_alarms(self, rules: Mapping[str, Rule]) -> Counter[str]:
        alarms: Counter[str] = Counter()
        for seed in self.seeds:
            pods = self._simulate(self.healthy, np.random.default_rng([seed, 0]))
            alarms.update({name: len(list(rule.alarms(pods))) for name, rule in rules.items()})
        return alarms

    def _delays(self, rules: Mapping[str, Rule], goal: Goal, longest_window: int) -> dict[str, Delay]:
        allowed = max(goal.within.seconds, 60 * goal.within.requests / self.healthy.per_minute)
        wait = max(_GOALS_WAITED * allowed, longest_window + 2 * _WARM_UP_SECONDS)
        delays: dict[str, list[Delay]] = {name: [] for name in rules}
        for seed in self.seeds:
            random = np.random.default_rng([seed, 1 + GOALS.index(goal)])
            for _ in range(self.falls_a_seed):
                falls_at = longest_window + _WARM_UP_SECONDS * random.uniform(1, 2)
                traffic = replace(self.healthy, seconds=falls_at + wait, falls_at=falls_at, falls_to=goal.length)
                pods = self._simulate(traffic, random)
                for name, rule in rules.items():
                    delays[name].append(_delay(rule, pods, falls_at))
        return {name: _median(measured) for name, measured in delays.items()}

    def _simulate(self, traffic: Traffic, random: np.random.Generator) -> list[Trace]:
        return [simulate(replace(traffic, per_minute=traffic.per_minute / self.pods), random) for _ in range(self.pods)]


def _delay(rule: Rule, pods: Sequence[Trace], falls_at: float) -> Delay:
    verdict = next((time for time in rule.alarms(pods) if time > falls_at), None)
    if verdict is None:
        return Delay(math.inf, math.inf)
    requests = sum(np.count_nonzero((pod.arrivals > falls_at) & (pod.arrivals <= verdict)) for pod in pods)
    return Delay(int(requests), verdict - falls_at)


def _median(delays: Sequence[Delay]) -> Delay:
    return Delay(statistics.median(d.requests for d in delays), statistics.median(d.seconds for d in delays))
