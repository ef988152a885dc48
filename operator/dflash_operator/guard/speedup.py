"""Compares speed with a baseline.

A request decodes at its length over the time of a step. Speculation raises both, so it pays above the break-even
length, which is the ratio of the two step times. That ratio rises with the number of requests in flight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dflash_operator.api import reasons
from dflash_operator.api.reports import Finding, SpeedComparison, SpeedLevel

MARGIN = 0.05
"""Two engine processes differ by about this much, however steady each one is."""

# One level gives no trend, so it says little about a higher one.
_REACH_OF_A_SINGLE_LEVEL = 1.5

_Curve = tuple[tuple[int, float], ...]


def compare(levels: Sequence[SpeedLevel], baseline: Sequence[SpeedLevel]) -> list[SpeedComparison]:
    """Compare the levels that both have, the lowest first."""
    return [
        SpeedComparison(
            concurrency=level.concurrency,
            tokens_per_second=round(level.tokens_per_second, 1),
            baseline_tokens_per_second=round(plain.tokens_per_second, 1),
            speedup=round(level.tokens_per_second / plain.tokens_per_second, 2),
            break_even_length=round(plain.length * level.step_milliseconds / plain.step_milliseconds, 2),
            noise=round(level.noise + plain.noise, 3),
        )
        for level, plain in _pairs(levels, baseline)
    ]


def is_clearly_slower(speedup: float, noise: float = 0) -> bool:
    return speedup * (1 + MARGIN + noise) < 1


def slowdown_at_the_lowest(rows: Sequence[SpeedComparison], lowest: int) -> str | None:
    """Describe the slowdown that rejects a revision, if there is one."""
    return next((_describe(row) for row in _slower(rows) if row.concurrency == lowest), None)


def slowdown_under_load(rows: Sequence[SpeedComparison], lowest: int) -> Finding | None:
    if not (slower := [row for row in _slower(rows) if row.concurrency != lowest]):
        return None
    return Finding(
        code=reasons.SLOWER_UNDER_LOAD,
        severity="warning",
        message=f"Speculation loses under load: {'; '.join(map(_describe, slower))}.",
        fix="If your traffic reaches that, add replicas, or draft less there with speculation.tokensByConcurrency.",
    )


@dataclass(frozen=True)
class StepTimes:
    """Predicts both step times at any concurrency, from the levels that were measured."""

    plain: _Curve
    added: _Curve
    """What speculation adds to a step, or with a schedule, what each drafted token adds."""
    has_schedule: bool

    @classmethod
    def of(
        cls, levels: Sequence[SpeedLevel], baseline: Sequence[SpeedLevel], *, has_schedule: bool = False
    ) -> "StepTimes | None":
        pairs = _pairs(levels, baseline)
        added = tuple(
            (level.concurrency, (level.step_milliseconds - plain.step_milliseconds) / share)
            for level, plain in pairs
            if (share := level.draft_tokens if has_schedule else 1) >= 1
        )
        plain = tuple((plain.concurrency, plain.step_milliseconds) for _, plain in pairs)
        return cls(plain, added, has_schedule) if added else None

    def at(self, concurrency: float, draft_tokens: float) -> tuple[float, float] | None:
        """Return the milliseconds of a step with no speculation and with it, or None if they cannot be predicted."""
        if len(self.plain) == 1 and concurrency > _REACH_OF_A_SINGLE_LEVEL * self.plain[0][0]:
            return None
        plain = _along(self.plain, concurrency)
        added = _along(self.added, concurrency) * (draft_tokens if self.has_schedule else 1)
        # Only noise makes a step with drafts look much the quicker.
        return plain, max(plain + added, plain / 2)


def _along(curve: _Curve, concurrency: float) -> float:
    """Interpolate between the levels. Past the highest, go on with the last trend, unless that falls."""
    if concurrency <= curve[0][0] or len(curve) == 1:
        return curve[0][1]
    upper = next((index for index, (level, _) in enumerate(curve) if level >= concurrency), len(curve) - 1)
    (low, at_low), (high, at_high) = curve[upper - 1], curve[upper]
    value = at_low + (at_high - at_low) * (concurrency - low) / (high - low)
    return max(value, at_high) if concurrency > high else value


def _pairs(levels: Sequence[SpeedLevel], baseline: Sequence[SpeedLevel]) -> list[tuple[SpeedLevel, SpeedLevel]]:
    own, plain = ({level.concurrency: level for level in each} for each in (levels, baseline))
    return [(own[concurrency], plain[concurrency]) for concurrency in sorted(own.keys() & plain.keys())]


def _slower(rows: Sequence[SpeedComparison]) -> list[SpeedComparison]:
    return [row for row in rows if is_clearly_slower(row.speedup, row.noise)]


def _describe(row: SpeedComparison) -> str:
    return (
        f"at concurrency {row.concurrency} it decodes {row.tokens_per_second:g} tokens/s, {row.speedup:.2f} times the"
        f" baseline's {row.baseline_tokens_per_second:g}, and needs a length of {row.break_even_length:.2f} to break"
        " even"
    )
