"""Which token count to measure next, and when to stop. A count of 0 is no speculation.

Speed is the length over the cost of a step. One run gives the length at every smaller count, so between two runs
only the cost is unknown, and it does not fall as the count rises.
"""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from dflash_operator.api.reports import Acceptance
from dflash_operator.tune.lengths import length_at

WORTH_A_START = 1.05
"""A count is measured if it may beat the fastest so far by this factor."""


@dataclass(frozen=True)
class Run:
    """What one start of the engine showed."""

    speeds: tuple[float, ...]
    """Tokens a second over all streams, in each round."""
    acceptance: Acceptance | None = None

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)

    @property
    def length(self) -> float:
        return self.acceptance.length if self.acceptance else 1.0

    @property
    def cost(self) -> float:
        return self.length / self.speed


@dataclass(frozen=True)
class Prediction:
    length: float
    speed: float
    """The speed if a step's cost rises linearly between the runs below and above."""
    hoped_speed: float
    """The speed if the cost rises later, as on a GPU, where a step's first few tokens are almost free."""


@dataclass
class CountSearch:
    most: int
    runs: dict[int, Run] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    @property
    def starts(self) -> int:
        return len(self.runs) + len(self.failures)

    @property
    def fastest(self) -> int:
        return max(sorted(self.runs), key=lambda tokens: self.runs[tokens].speed)

    @property
    def untried(self) -> list[int]:
        return [tokens for tokens in range(self.most + 1) if tokens not in self.runs and tokens not in self.failures]

    def next_count(self) -> int | None:
        """Return the token count to measure next, or None if no other is worth an engine start."""
        for tokens in (0, self.most):
            if tokens in self.untried:
                return tokens
        hopes = {tokens: found.hoped_speed for tokens in self.untried if (found := self.predict(tokens))}
        hopeful = max(hopes, key=hopes.__getitem__, default=None)
        if hopeful is not None and hopes[hopeful] > WORTH_A_START * self.runs[self.fastest].speed:
            return hopeful
        return self._towards_a_failure()

    def predict(self, tokens: int) -> Prediction | None:
        """Predict a count's figures from the runs below and above it. None unless both exist."""
        lower = max((count for count in self.runs if count < tokens), default=None)
        upper = min((count for count in self.runs if count > tokens), default=None)
        if lower is None or upper is None:
            return None
        below, above = self.runs[lower], self.runs[upper]
        length = length_at(tokens, above.acceptance, upper) if above.acceptance else 1.0
        length = min(max(length, below.length), above.length)
        way = (tokens - lower) / (upper - lower)
        # Only noise makes a cost fall, and hoping for more of that would waste starts.
        rise = max(0.0, above.cost - below.cost)
        even = below.cost + rise * way
        late = max([below.cost + rise * way**2, *self._trends(tokens, lower, upper)])
        return Prediction(length, length / even, length / min(even, late))

    def _trends(self, tokens: int, lower: int, upper: int) -> Iterator[float]:
        """Extrapolate the cost from the nearest two runs on each side. The run at 0 has no drafter, and is skipped."""
        for first, second in pairwise(sorted(self.runs.keys() - {0})):
            if second == lower or first == upper:
                slope = (self.runs[second].cost - self.runs[first].cost) / (second - first)
                yield self.runs[first].cost + slope * (tokens - first)

    def _towards_a_failure(self) -> int | None:
        """While more tokens are faster, pick the count halfway to the lowest one at which the engine failed."""
        highest = max(self.runs)
        if highest != self.fastest or not (failed := [tokens for tokens in self.failures if tokens > highest]):
            return None
        middle = (highest + min(failed)) // 2
        return middle if middle > highest else None


Search = CountSearch  # its name in 0.1.0
