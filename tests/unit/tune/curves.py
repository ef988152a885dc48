"""Made-up engines whose true speed at every token count is known."""

import itertools
import operator
import random
from dataclasses import dataclass

from dflash_operator.api.reports import Acceptance
from dflash_operator.tune.search import CountSearch, Run


def flat_then_rising(draw):
    """A GPU: bound by memory up to a knee, and by compute past it."""
    knee, slope = draw.uniform(0, 12), draw.uniform(0.02, 0.4)
    return lambda tokens: 0.005 * tokens + slope * max(0, tokens - knee)


def rising_evenly(draw):
    slope = draw.uniform(0.005, 0.6)
    return lambda tokens: slope * tokens


def levelling_off(draw):
    height = draw.uniform(0.05, 0.6)
    return lambda tokens: height * tokens**0.5


def in_stairs(draw):
    """Batches are padded to the size of a kernel's tile."""
    width, height = draw.choice([2, 4, 8]), draw.uniform(0.03, 0.25)
    return lambda tokens: height * (tokens // width)


COSTS = (flat_then_rising, rising_evenly, levelling_off, in_stairs)


@dataclass
class Curve:
    shares: list[float]
    costs: list[float]
    noise: float = 0.0
    by_position: bool = True
    seed: int = 0

    @classmethod
    def drawn(cls, seed, cost_shape, **settings):
        draw = random.Random(seed)
        most, first, drift = draw.choice([7, 15]), draw.uniform(0.2, 0.95), draw.uniform(-0.02, 0.02)
        chances = [min(0.98, max(0.05, first + drift * position)) for position in range(most)]
        drafting, verifying = draw.uniform(0.05, 0.5), cost_shape(draw)
        costs = [1.0, *(1 + drafting + verifying(tokens) for tokens in range(1, most + 1))]
        return cls(list(itertools.accumulate(chances, operator.mul)), costs, seed=seed, **settings)

    def length(self, tokens):
        return 1 + sum(self.shares[:tokens])

    def speed(self, tokens):
        return 100 * self.length(tokens) / self.costs[tokens]

    @property
    def best_speed(self):
        return max(map(self.speed, range(len(self.costs))))

    def measure(self, tokens):
        draw = random.Random(f"{self.seed} {tokens}")
        of_the_start = draw.gauss(1, self.noise / 2)
        speeds = tuple(self.speed(tokens) * of_the_start * draw.gauss(1, self.noise) for _ in range(3))
        if not tokens:
            return Run(speeds)
        length, shares = self.length(tokens), self.shares[:tokens] if self.by_position else []
        return Run(speeds, Acceptance(rate=(length - 1) / tokens, length=length, per_position=shares))

    def searched(self, fails=lambda tokens: False):
        search = CountSearch(len(self.shares))
        while (tokens := search.next_count()) is not None:
            if fails(tokens):
                search.failures[tokens] = "out of memory"
            else:
                search.runs[tokens] = self.measure(tokens)
        return search
