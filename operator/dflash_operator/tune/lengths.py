"""What one run's acceptance says about the length at a smaller token count."""

import math
from itertools import pairwise

from dflash_operator.api.reports import Acceptance

_HALVINGS = 40


def length_at(tokens: int, acceptance: Acceptance, measured_at: int) -> float:
    """Predict the length at `tokens`: the measured draft cut short, or the same text in shorter steps if higher."""
    shares = acceptance.per_position or _even_decay(acceptance.length, measured_at)
    return max(1 + sum(shares[:tokens]), _in_shorter_steps(shares, tokens))


def _in_shorter_steps(shares: list[float], tokens: int) -> float:
    """The same text with the same misses, taken `tokens` at a time.

    Easy text takes few long drafts but many short ones, so it weighs more in the mean of the short ones.
    """
    step = tokens + 1
    missed_at = [reached - passed for reached, passed in pairwise([1.0, *shares])]
    steps = sum(share * math.ceil(gained / step) for gained, share in enumerate(missed_at, 1))
    # A draft that was accepted whole ends in no miss, so its last step goes on into the next one's text.
    steps += shares[-1] * (len(shares) + 1) / step
    return (1 + sum(shares)) / steps


def _even_decay(length: float, tokens: int) -> list[float]:
    """Estimate acceptance by position for an engine that does not report it, with an equal chance at each."""
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        chance = (low + high) / 2
        shares = [chance**position for position in range(1, tokens + 1)]
        low, high = (chance, high) if 1 + sum(shares) < length else (low, chance)
    return shares
