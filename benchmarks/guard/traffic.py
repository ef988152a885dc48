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
MISSED_SHARE = 0.02
RESTART_SECONDS = 120
_BATCH_SECONDS = 20
_STREAMS_BEGIN_WITHIN_SECONDS = 300

Column = NDArray[np.float64]


@dataclass(frozen=True)
class OddBatch:
    """Requests that accept almost nothing, and arrive together on top of the traffic."""

    requests: int
    reply_tokens: float
    every_seconds: float = DAY / 4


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
    reply_tokens: float | None = None
    """The length of every reply. By default it varies."""
    streams: int | None = None
    """In place of `per_minute`: this many clients, each of which sends a request when its last has ended."""
    aborted_after: float = np.inf
    """Clients abort a request after this many seconds."""
    prefill_seconds: float = 0
    health_checks: float = 0
    """One-token requests a minute."""
    odd_batch: OddBatch | None = None
    hangs_at: float = np.inf
    stops_drafting_at: float = np.inf


@dataclass(frozen=True)
class Trace:
    """One pod. `gains` and `totals` have a row a scrape, and the columns requests, drafts and accepted tokens."""

    times: Column
    gains: Column
    totals: Column
    answered: NDArray[np.bool_]
    arrivals: Column
    activity: Column
    """A row a scrape: running requests, and the totals of tokens, started requests, health checks and prompt work."""

    @cached_property
    def increase(self) -> tuple[Column, Column]:
        """The times of the scrapes that were answered, and the totals at each as if no restart had reset them."""
        return self.times[self.answered], self.gains.cumsum(axis=0)[self.answered]


def simulate(traffic: Traffic, random: np.random.Generator) -> Trace:
    scrapes = int(traffic.seconds / SCRAPE_SECONDS)
    times = np.arange(1.0, scrapes + 1) * SCRAPE_SECONDS
    arrivals, accepted_a_draft, tokens = draw_requests(traffic, random)
    steps, most_steps = np.ceil(tokens / (1 + accepted_a_draft)), np.ceil(traffic.aborted_after / STEP_SECONDS)
    finishes, steps = (steps <= most_steps).astype(np.float64), np.minimum(steps, most_steps)
    starts = arrivals + traffic.prefill_seconds
    ends = starts + steps * STEP_SECONDS

    def spread(a_step: Column) -> Column:
        if traffic.counted_at_end:
            return _by_scrape(ends, a_step * steps, scrapes)
        pace = a_step / STEP_SECONDS
        return np.maximum(_flow(starts, pace, scrapes) - _flow(ends, pace, scrapes), 0)

    ones = np.ones(len(arrivals))
    drafts = np.round(spread(ones))
    accepted = _draw_accepted(drafts, spread(accepted_a_draft), random)
    checks = random.poisson(traffic.health_checks * SCRAPE_SECONDS / 60, scrapes)
    started = _by_scrape(starts, ones, scrapes) + checks
    prompt_work = np.round(_flow(arrivals, ones, scrapes) - _flow(starts, ones, scrapes))
    finished, drafting = _by_scrape(ends, finishes, scrapes) + checks, times <= traffic.stops_drafting_at
    gains = np.column_stack(
        [finished, drafts * drafting, accepted * drafting, drafts + accepted + started, started, checks, prompt_work]
    )
    running = (_by_scrape(arrivals, ones, scrapes) - _by_scrape(ends, ones, scrapes)).cumsum()
    if (
        is_hung := (times > traffic.hangs_at) & (np.maximum.accumulate(running * (times > traffic.hangs_at)) > 0)
    ).any():
        gains[is_hung], running[is_hung] = 0, running[is_hung][0]
    totals, answered = gains.cumsum(axis=0), random.random(scrapes) >= MISSED_SHARE
    for restart in np.sort(
        random.integers(scrapes, size=random.poisson(traffic.restarts_a_day * traffic.seconds / DAY))
    ):
        back = min(restart + RESTART_SECONDS // SCRAPE_SECONDS, scrapes - 1)
        answered[restart:back] = False
        gains[restart : back + 1] = 0
        totals[back:] -= totals[back].copy()
    return Trace(times, gains[:, :3], totals[:, :3], answered, arrivals, np.column_stack([running, totals[:, 3:]]))


def draw_requests(traffic: Traffic, random: np.random.Generator) -> Column:
    """Return three rows: each request's arrival, accepted tokens a draft, and tokens."""
    if traffic.streams:
        return np.concatenate([_one_stream(traffic, random) for _ in range(traffic.streams)], axis=1)
    arrivals = np.sort(random.uniform(0, traffic.seconds, random.poisson(traffic.per_minute * traffic.seconds / 60)))
    requests = np.array([arrivals, _accepted_a_draft(traffic, arrivals, random), _tokens(traffic, arrivals, random)])
    if batch := traffic.odd_batch:
        sent = np.repeat(np.arange(batch.every_seconds / 2, traffic.seconds, batch.every_seconds), batch.requests)
        tokens = batch.reply_tokens * random.uniform(0.5, 1.5, len(sent))
        odd = [sent + random.uniform(0, _BATCH_SECONDS, len(sent)), random.uniform(*_ODD_ACCEPTED, len(sent)), tokens]
        requests = np.concatenate([requests, odd], axis=1)
    return requests


def _one_stream(traffic: Traffic, random: np.random.Generator) -> Column:
    requests, arrival = [], random.uniform(0, _STREAMS_BEGIN_WITHIN_SECONDS, 1)
    while arrival < traffic.seconds:
        accepted, tokens = _accepted_a_draft(traffic, arrival, random), _tokens(traffic, arrival, random)
        requests.append([arrival, accepted, tokens])
        arrival = arrival + np.ceil(tokens / (1 + accepted)) * STEP_SECONDS
    return np.concatenate(requests, axis=1)


def _tokens(traffic: Traffic, arrivals: Column, random: np.random.Generator) -> Column:
    if traffic.reply_tokens:
        return np.full(len(arrivals), float(traffic.reply_tokens))
    return random.lognormal(np.log(_MEDIAN_REPLY_TOKENS), _REPLY_SIGMA, len(arrivals))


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
