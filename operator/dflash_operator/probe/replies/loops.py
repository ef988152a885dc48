"""Finds a reply that ends by repeating itself."""

from collections.abc import Sequence
from typing import NamedTuple

from dflash_operator.probe.stream import Reply

_FEWEST_TOKENS = 24
_LONGEST_PERIOD = 32
"""In tokens, or in characters."""
_FEWEST_REPEATS = 3
_LONGEST_TIGHT_PERIOD = 4
_FEWEST_TIGHT_REPEATS = 8


class Loop(NamedTuple):
    period: int
    length: int


def is_stuck(reply: Reply) -> bool:
    """Whether it repeats a few words at most. Small models repeat whole sentences by themselves."""
    in_tokens = _longest_loop(reply.token_ids[:-1], _LONGEST_TIGHT_PERIOD, _FEWEST_TIGHT_REPEATS)
    in_text = _longest_loop(reply.text, _LONGEST_PERIOD, _FEWEST_TIGHT_REPEATS)
    tokens_in_text = reply.tokens * in_text.length / len(reply.text) if in_text else 0
    return max(in_tokens.length if in_tokens else 0, tokens_in_text) >= _FEWEST_TOKENS


def first_repeat(reply: Reply) -> int | None:
    """Return the position of the first token that repeats an earlier one, in a loop of any kind."""
    # The last token may be the end of the text.
    token_ids = reply.token_ids[:-1]
    loop = _longest_loop(token_ids, _LONGEST_PERIOD, _FEWEST_REPEATS)
    return len(token_ids) - loop.length + loop.period if loop and loop.length >= _FEWEST_TOKENS else None


def _longest_loop(items: Sequence[object], longest_period: int, fewest_repeats: int) -> Loop | None:
    loops = (Loop(period, _periodic_end(items, period)) for period in range(1, longest_period + 1))
    repeating = [loop for loop in loops if loop.length >= fewest_repeats * loop.period]
    return max(repeating, key=lambda loop: loop.length, default=None)


def _periodic_end(items: Sequence[object], period: int) -> int:
    backwards = range(len(items) - 1, period - 1, -1)
    return next((len(items) - 1 - at + period for at in backwards if items[at] != items[at - period]), len(items))
