"""Simulated traffic, and the counters that a pod's scrapes would show of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

SCRAPE_SECONDS = 5
STEP_SECONDS = 0.035
SPECULATIVE_TOKENS = 15
DAY = 86_400

_MEDIAN_REPLY_TOKENS = 250
_REPLY_SIGMA = 1.0
_ACCEPTANCE_SIGMA = 0.45
_ODD_SHARE = 0.02
_ODD_ACCEPTED = (0.0, 0.1)
_MISSED_SHARE = 0.02
_RESTART_SECONDS = 120

Column = NDArray[np.float64]


@dataclass(frozen=True)
class Traffic:
    per_minute: float
    seconds: float
    length: float
    falls_at: float = np.inf
    """Requests that arrive from then on have the length `falls_to`; those in flight keep theirs."""
    falls_to: float = 1.0
    centre: str = "mean"
    """Whether a length is the mean or the median of the requests' own."""
    counted_at_end: bool = False
    """An engine counts drafts as it makes them. This adds them all when their request ends."""
    restarts_a_day: float = 1.0


@dataclass(frozen=True)
class Trace:
    """One pod. `gains` and `totals` have a row a scrape, and the columns requests, drafts and accepted tokens."""

    times: Column
    gains: Column
    totals: Column
    answered: NDArray[np.bool_]
    arrivals: Column

    @cached_property
    def increase(self) -> tuple[Column, Column]:
        """The times of the scrapes that were answered, and the totals at each as if no restart had reset them."""
        return self.times[self.answered], self.gains.cumsum(axis=0)[self.answered]


def simulate(traffic: Traffic, random: np.random.Generator) -> Trace:
    scrapes = int(traffic.seconds / SCRAPE_SECONDS)
    arrivals = np.sort(random.uniform(0, traffic.seconds, random.poisson(traffic.per_minute * traffic.seconds / 60)))
    accepted_a_draft = _accepted_a_draft(traffic, arrivals, random)
    tokens = random.lognormal(np.log(_MEDIAN_REPLY_TOKENS), _REPLY_SIGMA, len(arrivals))
    steps = np.ceil(tokens / (1 + accepted_a_draft))
    ends = arrivals + steps * STEP_SECONDS

    def at_end(amounts: Column) -> Column:
        return _by_scrape(ends, amounts, scrapes)

    def spread(a_step: Column) -> Column:
        if traffic.counted_at_end:
            return at_end(a_step * steps)
        pace = a_step / STEP_SECONDS
        return np.maximum(_flow(arrivals, pace, scrapes) - _flow(ends, pace, scrapes), 0)

    ones = np.ones(len(arrivals))
    drafts = np.round(spread(ones))
    accepted = _draw_accepted(drafts, spread(accepted_a_draft), random)
    gains = np.column_stack([at_end(ones), drafts, accepted])
    totals, answered = gains.cumsum(axis=0), random.random(scrapes) >= _MISSED_SHARE
    for restart in np.sort(
        random.integers(scrapes, size=random.poisson(traffic.restarts_a_day * traffic.seconds / DAY))
    ):
        back = min(restart + _RESTART_SECONDS // SCRAPE_SECONDS, scrapes - 1)
        answered[restart:back] = False
        gains[restart : back + 1] = 0
        totals[back:] -= totals[back].copy()
    return Trace(np.arange(1.0, scrapes + 1) * SCRAPE_SECONDS, gains, totals, answered, arrivals)


def _accepted_a_draft(traffic: Traffic, arrivals: Column, random: np.random.Generator) -> Column:
    centre = np.where(arrivals < traffic.falls_at, traffic.length, traffic.falls_to) - 1
    shift = -(_ACCEPTANCE_SIGMA**2) / 2 if traffic.centre == "mean" else 0
    accepted: Column = np.minimum(
        centre * random.lognormal(shift, _ACCEPTANCE_SIGMA, len(arrivals)), SPECULATIVE_TOKENS
    )
    odd = random.random(len(arrivals)) < _ODD_SHARE
    accepted[odd] = random.uniform(*_ODD_ACCEPTED, odd.sum())
    return accepted


def _draw_accepted(drafts: Column, expected: Column, random: np.random.Generator) -> Column:
    """Draw counts of accepted tokens. A draft is accepted up to its first miss, so a sum is negative binomial."""
    some = np.maximum(drafts, 1)
    return np.minimum(random.negative_binomial(some, some / (some + expected)), drafts * SPECULATIVE_TOKENS)


def _by_scrape(times: Column, amounts: Column, scrapes: int) -> Column:
    """Add each amount to the first scrape after its time."""
    sums = np.bincount((times / SCRAPE_SECONDS).astype(np.int64), amounts, minlength=scrapes)
    return sums[:scrapes].astype(np.float64)


def _flow(starts: Column, paces: Column, scrapes: int) -> Column:
    """What each scrape gains from streams that start at these times and never end."""
    running: Column = _by_scrape(starts, paces, scrapes).cumsum()
    before_the_start = _by_scrape(starts, paces * (starts % SCRAPE_SECONDS), scrapes)
    return running * SCRAPE_SECONDS - before_the_start
