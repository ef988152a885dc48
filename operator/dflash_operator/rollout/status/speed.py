"""The serving revision's speed-up: in live traffic if there is enough, and otherwise in its trial."""

from dflash_operator.api.status import Speed
from dflash_operator.guard.live_speed import LiveSpeed
from dflash_operator.guard.speedup import is_clearly_slower
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.policy.comparison import comparison_of


def speed_of(revision: Revision, live: LiveSpeed | None) -> tuple[float | None, Speed | None]:
    if not (levels := comparison_of(revision)):
        return None, None
    if live:
        return round(live.speedup, 2), Speed(
            source="Traffic",
            length=round(live.length, 2),
            concurrency=round(live.concurrency, 1),
            break_even_length=round(live.break_even_length, 2),
            is_too_slow=live.missed is not None or is_clearly_slower(live.speedup),
            levels=levels,
        )
    lowest = levels[0]
    return lowest.speedup, Speed(
        source="Trial",
        length=round(lowest.speedup * lowest.break_even_length, 2),
        concurrency=lowest.concurrency,
        break_even_length=lowest.break_even_length,
        levels=levels,
    )
