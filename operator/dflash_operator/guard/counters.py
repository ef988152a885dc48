"""An engine's running totals, and what their differences say."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from dflash_operator.api.reports import Acceptance

COUNT_LIMIT = 2.0**64
"""An upper bound for any counter. Sums of values under it stay finite."""


@dataclass(frozen=True, slots=True)
class Counters:
    requests: float = 0
    drafts: float = 0
    draft_tokens: float = 0
    accepted_tokens: float = 0
    accepted_by_position: tuple[float, ...] = ()

    def __add__(self, other: "Counters") -> "Counters":
        return self._combine(other, +1)

    def since(self, earlier: "Counters") -> "Counters | None":
        """Return the increase, or None if the readings cannot be from one process, as after a restart."""
        change = self._combine(earlier, -1)
        went_back = min(change.requests, change.drafts, change.accepted_tokens, *change.accepted_by_position) < 0
        return None if went_back or change.accepted_tokens > change.draft_tokens else change

    @property
    def has_drafts(self) -> bool:
        """Whether anything was drafted. If not, the rate and the length are undefined."""
        return self.drafts > 0 and self.draft_tokens > 0

    @property
    def rate(self) -> float:
        return self.accepted_tokens / self.draft_tokens

    @property
    def length(self) -> float:
        return 1 + self.accepted_tokens / self.drafts

    @property
    def acceptance(self) -> Acceptance | None:
        if not self.has_drafts:
            return None
        per_position = [accepted / self.drafts for accepted in self.accepted_by_position]
        return Acceptance(rate=self.rate, length=self.length, per_position=per_position)

    def passes_for(self, tokens: float) -> float:
        """Count the passes that decoded these tokens. Each adds one to those it accepts, even if it drafted none."""
        return max(self.drafts, tokens - self.accepted_tokens)

    def _combine(self, other: "Counters", sign: int) -> "Counters":
        positions = self.accepted_by_position
        if other.accepted_by_position:
            pairs = zip_longest(positions, other.accepted_by_position, fillvalue=0.0)
            positions = tuple(ours + sign * theirs for ours, theirs in pairs)
        return Counters(
            self.requests + sign * other.requests,
            self.drafts + sign * other.drafts,
            self.draft_tokens + sign * other.draft_tokens,
            self.accepted_tokens + sign * other.accepted_tokens,
            positions,
        )


@dataclass(frozen=True, slots=True)
class Activity:
    """What an engine is doing, apart from how well it drafts. A figure that it does not report is None."""

    running: float | None = None
    waiting: float | None = None
    generated: float | None = None
    """Tokens, in total."""
    started: float | None = None
    """Requests that have had their first token, in total. Unlike finished requests, this includes aborted ones."""
    one_token_replies: float | None = None
    few_token_replies: float | None = None
    """Replies of up to five tokens, in total."""
    work: float | None = None
    """A figure that changes while the engine reads a prompt."""
    steps: float | None = None
    """Passes of the target over a whole batch, in total."""
    decode_seconds: float | None = None
    """The time that requests spent after their first token, in total."""
    timed_tokens: float | None = None
    """The tokens that `decode_seconds` covers, for an engine that does not time all of them."""

    @property
    def in_flight(self) -> float:
        return (self.running or 0) + (self.waiting or 0)


@dataclass(frozen=True, slots=True)
class Sample:
    """One reading of one pod."""

    counters: Counters
    speculating: bool = True
    process_started: float | None = None
    draft_size: float | None = None
    """Tokens in each draft, for an engine that has no total of them. 0 until the engine reports it."""
    activity: Activity | None = field(default=None, compare=False)
    engines: "Mapping[str, Sample] | None" = field(default=None, compare=False)
    """Of a pod with several data-parallel engines: each one's own reading, by its label."""

    def since(self, earlier: "Sample") -> Counters | None:
        # A restarted engine can pass its old totals between two scrapes.
        if self.process_started != earlier.process_started:
            return None
        if self.draft_size is None:
            return self.counters.since(earlier.counters)
        now, then = (replace(c, draft_tokens=c.drafts * self.draft_size) for c in (self.counters, earlier.counters))
        return now.since(then)

    @classmethod
    def of_passes(cls, requests: float, passes: float, tokens: float, pass_size: float) -> "Sample":
        """Build a sample for an engine that counts passes. Each pass yields the accepted tokens plus one."""
        accepted = max(0, tokens - passes) if passes else 0
        return cls(Counters(requests, passes, 0, accepted), bool(passes) or not tokens, None, max(0, pass_size - 1))


@dataclass(frozen=True)
class FailedScrape:
    cause: str


def gain_of(total: str, sample: Sample, earlier: Sample) -> float | None:
    """Return the increase in one of Activity's totals, or None if it is not known."""
    if sample.activity is None or earlier.activity is None or sample.process_started != earlier.process_started:
        return None
    now, then = getattr(sample.activity, total), getattr(earlier.activity, total)
    return None if now is None or then is None or now < then else float(now - then)


def short_replies(sample: Sample, earlier: Sample) -> float | None:
    """Count the replies that were too short to say anything about drafting. None if the engine does not tell."""
    few = gain_of("few_token_replies", sample, earlier)
    return gain_of("one_token_replies", sample, earlier) if few is None else few


def rounded(acceptance: Acceptance) -> Acceptance:
    return Acceptance(
        rate=round(acceptance.rate, 3),
        length=round(acceptance.length, 2),
        per_position=[round(share, 3) for share in acceptance.per_position],
    )
