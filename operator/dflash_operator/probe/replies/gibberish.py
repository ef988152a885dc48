"""Finds a stretch of gibberish. After a few wrong tokens almost anything may follow, so no single token is implausible.

This is a CUSUM test. It weighs the target's probabilities against an engine that goes far down the ranks too often: one
that picks the token of rank r with a chance in proportion to 1 / r.
"""

import itertools
import math
from collections.abc import Sequence

from dflash_operator.probe.replies.plausibility import VOCABULARY, Odds

_SUM_OF_WEIGHTS = 1 + math.log(VOCABULARY)
# Even in gibberish, some tokens are the target's own.
_SOUND_SHARE = 0.3
# A sound engine gets this far at most once in three million tokens, and five forced tokens never do.
_ENOUGH_EVIDENCE = 15
_MOST_FROM_A_TOKEN = 3


def count_gibberish(odds: Sequence[Odds]) -> int:
    """Return the number of unlikely tokens if some of them form a stretch of gibberish, and otherwise 0."""
    totals = itertools.accumulate(map(_evidence, odds), lambda total, more: max(0, total + more), initial=0.0)
    return sum(each.is_unlikely for each in odds) if max(totals) > _ENOUGH_EVIDENCE else 0


def _evidence(odds: Odds) -> float:
    # Settings such as top_k make the likeliest tokens likelier still, so those never count against the engine.
    most = _MOST_FROM_A_TOKEN if odds.position.is_outsider else 0
    if (weight := odds.position.rank * _SUM_OF_WEIGHTS * odds.own_chance) <= 0:
        return most
    return min(most, math.log(_SOUND_SHARE + (1 - _SOUND_SHARE) / weight))
