"""The acceptance thresholds, called floors in code and metrics. Each one must be met."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


class Figures(Protocol):
    @property
    def rate(self) -> float: ...

    @property
    def length(self) -> float: ...


class Floor(Protocol):
    @property
    def reason(self) -> str: ...

    def share_reached(self, acceptance: Figures) -> float:
        """Return the accepted tokens as a share of those needed to just meet the threshold."""

    def describe_miss(self, acceptance: Figures) -> str: ...


@dataclass(frozen=True)
class LengthFloor:
    least: float
    reason = "LowAcceptanceLength"

    def share_reached(self, acceptance: Figures) -> float:
        return (acceptance.length - 1) / (self.least - 1)

    def describe_miss(self, acceptance: Figures) -> str:
        return (
            f"acceptance length {acceptance.length:.2f} is under the minimum of {self.least:g}"
            f" (rate {acceptance.rate:.1%})"
        )


@dataclass(frozen=True)
class RateFloor:
    least: float
    reason = "LowAcceptanceRate"

    def share_reached(self, acceptance: Figures) -> float:
        return acceptance.rate / self.least

    def describe_miss(self, acceptance: Figures) -> str:
        return (
            f"acceptance rate {acceptance.rate:.1%} is under the minimum of {self.least * 100:g}%"
            f" (length {acceptance.length:.2f})"
        )


def floors_of(min_length: float, min_rate: float | None) -> tuple[Floor, ...]:
    """Build the thresholds that apply. A length of 1 or a rate of 0 cannot be missed, and is left out."""
    length: tuple[Floor, ...] = (LengthFloor(min_length),) if min_length > 1 else ()
    return (*length, RateFloor(min_rate)) if min_rate else length


def is_missed(floor: Floor, acceptance: Figures) -> bool:
    # A value exactly at the threshold passes, however the division rounds.
    return floor.share_reached(acceptance) < 1 - 1e-9


def least_share(floors: Sequence[Floor], acceptance: Figures) -> float:
    """Return the share reached of the threshold that is hardest to meet."""
    return min([floor.share_reached(acceptance) for floor in floors], default=math.inf)
