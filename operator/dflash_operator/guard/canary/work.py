"""Turns the scrapes of one revision's pods into sums, from which its length, speed and load follow."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from dflash_operator.guard.counters import Counters, FailedScrape, Sample, gain_of, short_replies

Scrapes = Mapping[str, Sample | FailedScrape]

# Where an engine does not count its short replies, any number may be health checks, so the passes set a limit.
_PASSES_OF_A_USUAL_REQUEST = 50
# The load varies if that explains this much of the changes in output, or by this share of itself. The noise of a
# runaway request can hide the first, and a high load the second.
_LEAST_EXPLAINED, _LEAST_CHANGE = 0.5, 0.15
# As much as one change in which the concurrency nearly doubles.
_WEIGHT_OF_AN_ASSUMPTION = 0.3


@dataclass(slots=True)
class Line:
    """A least-squares line through the origin."""

    xx: float = 0
    xy: float = 0
    yy: float = 0

    def add(self, x: float, y: float) -> None:
        self.xx += x * x
        self.xy += x * y
        self.yy += y * y

    @property
    def explained(self) -> float:
        """R squared."""
        return self.xy**2 / (self.xx * self.yy) if self.xy > 0 else 0


@dataclass(frozen=True, slots=True)
class Interval:
    """What one pod did between two scrapes. A pass is one step of one request."""

    seconds: float
    counters: Counters
    requests: float
    """Those that began or ended, without the shortest replies. Aborted requests never end."""
    answered: float
    passes: float
    tokens: float
    timed_tokens: float
    decode_seconds: float
    in_flight: float
    """The mean of the gauge of running requests at both ends."""
    load: float
    """Proportional to the mean number of requests that were decoding."""

    @classmethod
    def between(cls, last: Sample, sample: Sample, seconds: float) -> "Interval | None":
        """Return None if the engine has restarted."""
        if (gain := sample.since(last)) is None:
            return None
        # A request's first token comes from reading its prompt.
        generated, started = gain_of("generated", sample, last), gain_of("started", sample, last) or 0
        decoded = gain.drafts + gain.accepted_tokens if generated is None else max(0, generated - started)
        passes = gain.passes_for(decoded)
        timed, decode_seconds = gain_of("timed_tokens", sample, last), gain_of("decode_seconds", sample, last)
        short = short_replies(sample, last)
        requests = max(0, max(started, gain.requests) - (short or 0))
        levels = [each.activity.running or 0 for each in (last, sample) if each.activity]
        return cls(
            seconds,
            gain,
            requests=min(requests, passes / _PASSES_OF_A_USUAL_REQUEST if short is None else passes),
            answered=max(0, gain.requests - (short or 0)),
            passes=passes,
            tokens=passes + gain.accepted_tokens,
            timed_tokens=0 if decode_seconds is None else decoded if timed is None else timed,
            decode_seconds=decode_seconds or 0,
            in_flight=sum(levels) / 2,
            # Time is the better measure where every pass is timed, because steps slow down under load.
            load=(passes if decode_seconds is None or timed is not None else decode_seconds) / seconds,
        )

    @property
    def step_seconds(self) -> float | None:
        is_timed = self.passes and self.timed_tokens and self.decode_seconds
        return self.decode_seconds / self.timed_tokens * self.tokens / self.passes if is_timed else None

    @property
    def concurrency(self) -> float:
        step = self.step_seconds
        return max(1, self.passes * step / self.seconds if step else self.in_flight)

    @property
    def output(self) -> float:
        return self.load * self.tokens / self.passes if self.passes else 0


@dataclass(slots=True)
class Workload:
    """The sums of some intervals."""

    counters: Counters = field(default_factory=Counters)
    requests: float = 0
    answered: float = 0
    passes: float = 0
    tokens: float = 0
    timed_tokens: float = 0
    decode_seconds: float = 0
    changes: Line = field(default_factory=Line)
    """The change in output from one interval to the next, against the change in load."""
    _concurrency_by_pass: float = 0
    _squared_loads: float = 0

    def add(self, interval: Interval, before: Interval | None) -> None:
        self.counters += interval.counters
        self.requests += interval.requests
        self.answered += interval.answered
        self.passes += interval.passes
        self.tokens += interval.tokens
        self.timed_tokens += interval.timed_tokens
        self.decode_seconds += interval.decode_seconds
        self._concurrency_by_pass += interval.concurrency * interval.passes
        if before:
            self._squared_loads += interval.load**2
            self.changes.add(interval.load - before.load, interval.output - before.output)

    @property
    def length(self) -> float:
        """Tokens a pass. Unlike the acceptance length, this counts the passes that had no draft."""
        return self.tokens / self.passes

    @property
    def marginal_length(self) -> float:
        """The length of the requests that came and went.

        A request changes the load only when it begins and when it ends. So it counts once however long it runs, where
        in `length` one runaway request can outweigh hundreds.
        """
        return max(1, self.changes.xy / self.changes.xx) if self.changes.xx else self.length

    @property
    def load_varies(self) -> bool:
        """Whether `marginal_length` says anything. Under a fixed number of clients, the load hardly changes."""
        return self.changes.explained >= _LEAST_EXPLAINED or self.changes.xx > _LEAST_CHANGE**2 * self._squared_loads

    @property
    def speed(self) -> float | None:
        return self.timed_tokens / self.decode_seconds if self.timed_tokens and self.decode_seconds else None

    @property
    def concurrency(self) -> float:
        """How many requests shared a step."""
        return self._concurrency_by_pass / self.passes


@dataclass(slots=True)
class Slowing:
    """Learns the exponent by which a revision's step time grows with its concurrency, from 0 to 1.

    Where only some passes are timed, an error in the step time is also one in the concurrency. The load does not share
    it, and serves as the instrument.
    """

    _with_step: float = 0
    _with_concurrency: float = 0

    def add(self, interval: Interval, before: Interval | None) -> None:
        if not before or min(interval.concurrency, before.concurrency) <= 1:
            return
        if (step := interval.step_seconds) and (earlier := before.step_seconds):
            change = math.log(interval.load / before.load)
            self._with_step += change * math.log(step / earlier)
            self._with_concurrency += change * math.log(interval.concurrency / before.concurrency)

    def exponent(self, assumed: float) -> float:
        """Return `assumed` until the concurrency has varied."""
        weight = max(0, self._with_concurrency) + _WEIGHT_OF_AN_ASSUMPTION
        return max(0, min((self._with_step + assumed * _WEIGHT_OF_AN_ASSUMPTION) / weight, 1))


class Pods:
    """The last sample and the last interval of each pod that is still there."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Sample, float, Interval | None]] = {}

    def advance(self, scrapes: Scrapes, now: float) -> list[tuple[Interval, Interval | None]]:
        """Return each pod's new interval, and the one before it. An interval reaches across failed scrapes."""
        self._last = {name: last for name, last in self._last.items() if name in scrapes}
        intervals = []
        for name, sample in scrapes.items():
            last, then, before = self._last.get(name, (None, now, None))
            if isinstance(sample, FailedScrape) or sample is last:
                continue
            interval = Interval.between(last, sample, now - then) if last and now > then else None
            self._last[name] = sample, now, interval
            if interval:
                intervals.append((interval, before))
        return intervals

    @property
    def busy(self) -> set[str]:
        """The pods that may have had a request running at their last scrape."""
        return {name for name, (last, _, _) in self._last.items() if not last.activity or last.activity.running != 0}
