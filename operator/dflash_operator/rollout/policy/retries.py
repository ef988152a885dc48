"""When guard.retryAfter brings back a revision that the traffic, and not a fault of its own, put out of service."""

from datetime import datetime, timedelta

from dflash_operator.api import reasons
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.revision import Revision, State
from dflash_operator.rollout.model.world import World

_MOST_DOUBLINGS = 10
# A revision that served for this long met a new shift of the traffic, and not the old one again.
_SUCCESS_AFTER = timedelta(hours=6)


def retry_time(world: World, revision: Revision) -> datetime | None:
    rejection, wait = revision.state.rejection, world.spec.guard.retry_after
    # Release 0.1.0 stored only the reason.
    if not (wait and rejection and (rejection.blames_traffic or rejection.reason == reasons.WORKLOAD_SHIFT)):
        return None
    return rejection.at + parse_duration(wait) * (1 << min(revision.state.retries, _MOST_DOUBLINGS))


def retries_so_far(world: World, state: State) -> int:
    return 0 if state.promoted_at and world.now >= state.promoted_at + _SUCCESS_AFTER else state.retries
