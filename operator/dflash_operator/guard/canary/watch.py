"""Compares the two revisions period by period, so that a change in the workload reaches both alike."""

from dataclasses import dataclass, field

from dflash_operator.api import reasons
from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.canary.sequential import RatioTest
from dflash_operator.guard.canary.work import Pods, Scrapes, Slowing, Workload

# A period ends when each side has had this many requests, and twice as many as it has in flight. So few requests
# reach into the next period, and periods are nearly independent.
_REQUESTS_IN_A_PERIOD = 3
_TURNOVERS_IN_A_PERIOD = 2
_SCRAPES_IN_A_PERIOD = 4
_REQUESTS_WITH_NOTHING_TO_COMPARE = 20

# Requests that accept nothing are no worse on a bad drafter, so one whose length is 25 % lower shows a little less.
_BAD_LENGTH = 0.78
# Two processes of one revision differ a little in speed. A bad one has steps that take 25 % longer.
_GOOD_SPEED, _BAD_SPEED = 0.98, 0.8


@dataclass(frozen=True)
class CanaryOrder:
    stable_key: str
    """The key of the order that scrapes the stable revision."""
    compares_length: bool = True
    compares_speed: bool = True


@dataclass(frozen=True)
class Side:
    """One revision's figures since the comparison began."""

    requests: int = 0
    acceptance: Acceptance | None = None
    tokens_per_second: float | None = None
    """The decoding speed of one stream."""


@dataclass(frozen=True)
class Shortfall:
    reason: str
    summary: str


@dataclass(frozen=True)
class CanaryReading:
    canary: Side = Side()
    stable: Side = Side()
    shortfall: Shortfall | None = None
    """Set once the canary is shown to be worse. It then stays."""
    is_conclusive: bool = False
    """Whether there has been enough traffic to rule out that the canary is much worse."""


@dataclass
class _Contender:
    """What is known of one of the two revisions."""

    pods: Pods = field(default_factory=Pods)
    total: Workload = field(default_factory=Workload)
    period: Workload = field(default_factory=Workload)
    slowing: Slowing = field(default_factory=Slowing)
    in_flight: float = 0
    never_idle: set[str] = field(default_factory=set)
    """The pods on which one request may have run through the whole period."""

    def begin_period(self) -> None:
        self.period, self.never_idle = Workload(), self.pods.busy

    def record(self, scrapes: Scrapes, now: float) -> None:
        intervals = self.pods.advance(scrapes, now)
        for interval, before in intervals:
            self.total.add(interval, before)
            self.period.add(interval, before)
            self.slowing.add(interval, before)
        self.in_flight = sum(interval.in_flight for interval, _ in intervals)
        self.never_idle &= self.pods.busy

    @property
    def has_filled_a_period(self) -> bool:
        return self.period.requests >= max(_REQUESTS_IN_A_PERIOD, _TURNOVERS_IN_A_PERIOD * self.in_flight)

    @property
    def side(self) -> Side:
        return Side(int(self.total.answered), self.total.counters.acceptance, self.total.speed)


class CanaryWatch:
    def __init__(self) -> None:
        self._canary, self._stable = _Contender(), _Contender()
        self._length = RatioTest(1, _BAD_LENGTH)
        self._speed, self._steps = RatioTest(_GOOD_SPEED, _BAD_SPEED), RatioTest(_GOOD_SPEED, _BAD_SPEED)
        self._scrapes = 0
        self._shortfall: Shortfall | None = None

    def record(self, canary: Scrapes, stable: Scrapes, now: float, order: CanaryOrder) -> CanaryReading:
        """Take one scrape of each pod that has only live traffic."""
        self._canary.record(canary, now)
        self._stable.record(stable, now)
        self._scrapes += 1
        if self._scrapes >= _SCRAPES_IN_A_PERIOD and all(side.has_filled_a_period for side in self._sides):
            self._end_period()
            self._shortfall = self._shortfall or self._find_shortfall(order)
        is_conclusive = self._shortfall is not None or self._has_passed(order)
        return CanaryReading(self._canary.side, self._stable.side, self._shortfall, is_conclusive)

    @property
    def _sides(self) -> tuple[_Contender, _Contender]:
        return self._canary, self._stable

    def _end_period(self) -> None:
        ours, theirs = self._canary.period, self._stable.period
        length = overall = ours.length / theirs.length
        may_hold_a_runaway = any(side.never_idle for side in self._sides)
        if may_hold_a_runaway and all(side.total.load_varies for side in self._sides):
            # This is noisier, and flatters a side that is overloaded, so the overall length checks it.
            length = ours.marginal_length / theirs.marginal_length
        steps = self._ratio_of_step_rates(ours, theirs)
        self._length.add(length, check=overall)
        self._steps.add(steps)
        self._speed.add(steps and steps * length, check=steps and steps * overall)
        self._scrapes = 0
        for side in self._sides:
            side.begin_period()

    def _ratio_of_step_rates(self, ours: Workload, theirs: Workload) -> float | None:
        """Compare steps a second, as if the canary had the stable pods' load. Any doubt counts in its favour."""
        if not ours.speed or not theirs.speed:
            return None
        load = ours.concurrency / theirs.concurrency
        excuse: float = load ** self._canary.slowing.exponent(assumed=float(load > 1))
        return excuse * (ours.speed / ours.length) / (theirs.speed / theirs.length)

    def _has_passed(self, order: CanaryOrder) -> bool:
        if order.compares_length:
            # Step times are measured far more exactly than lengths, so a sound canary need not wait for its speed.
            is_as_fast = not order.compares_speed or self._steps.has_passed or self._speed.has_passed
            return is_as_fast and self._length.has_passed
        if order.compares_speed:
            return self._speed.has_passed
        return self._canary.total.answered >= _REQUESTS_WITH_NOTHING_TO_COMPARE

    def _find_shortfall(self, order: CanaryOrder) -> Shortfall | None:
        length, speed = self._length, self._speed
        ours, theirs = self._canary.total, self._stable.total
        is_slower = order.compares_speed and speed.has_failed
        drafts_worse = length.has_failed or (is_slower and length.ratio < self._steps.ratio)
        if order.compares_length and drafts_worse:
            return Shortfall(
                reasons.CANARY_DRAFTS_WORSE,
                f"acceptance length is {1 - length.ratio:.0%} lower on like traffic (overall {ours.length:.2f} in"
                f" {_requests(ours)}, against the stable revision's {theirs.length:.2f} in {_requests(theirs)})",
            )
        if is_slower:
            return Shortfall(
                reasons.CANARY_SLOWER,
                f"a stream is {1 - speed.ratio:.0%} slower at equal load (overall {_pace(ours)},"
                f" against the stable revision's {_pace(theirs)})",
            )
        return None


def _requests(work: Workload) -> str:
    return f"{work.answered:,.0f} requests"


def _pace(work: Workload) -> str:
    return f"{work.speed:.1f} tokens/s in {_requests(work)} with {work.concurrency:.1f} at once"
