"""Sequential evidence that acceptance is under a floor: a CUSUM, counted in requests.

The tokens of one request are not independent, so a request is one observation however long it is. Each adds the log
of how far it fell short of the floor, or takes away the log of how far it cleared it.
"""

import math
from dataclasses import dataclass, field

from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.counters import Counters
from dflash_operator.guard.floors import Floor, is_missed

_BREACH_AT = 10.0
# One request with no accepted token must not weigh more than a few ordinary ones.
_MOST_FROM_A_REQUEST = 1.0
# A scrape gives only the sum of its requests, which one long odd request can dominate.
_MOST_FROM_A_SCRAPE = 3.0
# Without it, a server that is right on its floor would drift into a breach.
_SLACK = 0.05


@dataclass(frozen=True)
class Breach:
    reason: str
    summary: str
    acceptance: Acceptance
    requests: int
    at: float
    """Unix seconds."""


@dataclass
class Evidence:
    floor: Floor
    weight: float = 0.0
    run: Counters = field(default_factory=Counters)
    """All that was seen since the weight was last zero."""

    def add(self, finished: Counters, acceptance: Acceptance, now: float) -> Breach | None:
        shortfall = -math.log(max(self.floor.share_reached(acceptance), 1e-9)) - _SLACK
        self.weight += _clip(finished.requests * _clip(shortfall, _MOST_FROM_A_REQUEST), _MOST_FROM_A_SCRAPE)
        if self.weight <= 0:
            self.weight, self.run = 0.0, Counters()
            return None
        self.run += finished
        if self.weight < _BREACH_AT:
            return None
        # Many short poor requests can outweigh a few long good ones, but the floor is on the tokens.
        overall = self.run.acceptance
        if overall is None or not is_missed(self.floor, overall):
            self.weight, self.run = 0.0, Counters()
            return None
        return Breach(self.floor.reason, self.floor.describe_miss(overall), overall, int(self.run.requests), now)


def _clip(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
