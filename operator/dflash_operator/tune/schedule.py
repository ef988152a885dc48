"""Turns the searches at several concurrencies into speculation.tokensByConcurrency."""

from collections.abc import Mapping

from dflash_operator.api.spec import ScheduleEntry
from dflash_operator.tune.search import WORTH_A_START, CountSearch


def schedule_of(searches: Mapping[int, CountSearch]) -> list[ScheduleEntry] | None:
    """Return None if one count suits every level. Between two levels, the higher one's count holds."""
    tokens = searches[min(searches)].fastest
    highest_level_of: dict[int, int] = {}
    for concurrency, search in sorted(searches.items()):
        # More tokens under more load, or a small gain, would only be noise.
        best = max(
            (count for count in sorted(search.runs) if count <= tokens), key=lambda count: search.runs[count].speed
        )
        if search.runs[best].speed > WORTH_A_START * search.runs[tokens].speed:
            tokens = best
        highest_level_of[tokens] = concurrency
    *bounded, last = highest_level_of
    entries = [*({"upTo": highest_level_of[count], "tokens": count} for count in bounded), {"tokens": last}]
    return [ScheduleEntry.model_validate(entry) for entry in entries] if bounded else None
