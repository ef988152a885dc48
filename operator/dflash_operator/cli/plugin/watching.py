"""Follows a rollout until it has an outcome."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dflash_operator.api.status import Condition, ConditionType, Phase
from dflash_operator.cli.plugin.cluster import Cluster
from dflash_operator.cli.plugin.failure import Failure, NoSuchResource, Outage
from dflash_operator.cli.plugin.resource import Outcome, ResourceView
from dflash_operator.cli.plugin.status_text import progress_of

PAUSE_SECONDS = 1.0
# A watch that a proxy has silently dropped looks like a quiet one, so none is trusted for long.
_WATCH_SECONDS = 30
_UNDECIDED = (Outcome.PENDING, Outcome.PROGRESSING)


class Ending(NamedTuple):
    resource: ResourceView
    outcome: Outcome
    """Pending or Progressing when the time ran out."""


def follow(cluster: Cluster, first: ResourceView, seconds: float | None, say: Callable[[str], None]) -> Ending:
    deadline = time.monotonic() + (seconds or math.inf)
    latest, said = first, None
    for resource in _states(cluster, first, deadline, say):
        if resource.uid != first.uid or resource.is_being_deleted:
            raise _deleted(first)
        if _is_rolling_back(latest) and resource.generation != latest.generation:
            # A revert that follows at once must not make the rejected spec look like a success.
            return Ending(latest, Outcome.REJECTED)
        latest = resource
        if (outcome := _outcome(resource, first)) not in _UNDECIDED:
            return Ending(resource, outcome)
        if (news := progress_of(resource)) != said:
            say(said := news)
    return Ending(latest, Outcome.REJECTED if _is_rolling_back(latest) else latest.outcome)


def _outcome(resource: ResourceView, first: ResourceView) -> Outcome:
    """A retry whose preflight cannot run is never echoed. Then a stall counts, if it is not the one from before."""
    if resource.outcome is Outcome.PENDING and not resource.edit_is_pending and resource.status.phase == Phase.CHECKING:
        return Outcome.STALLED if _stall(resource) not in (None, _stall(first)) else Outcome.PENDING
    return resource.outcome


def _stall(resource: ResourceView) -> Condition | None:
    status = resource.status
    return status.condition(ConditionType.STALLED) if status.holds(ConditionType.STALLED) else None


def _is_rolling_back(resource: ResourceView) -> bool:
    """From the spec's own revision: a followed checkpoint that fails says nothing against the spec."""
    is_checkpoint = resource.rejected is not None and resource.rejected.followed
    return resource.outcome is Outcome.PROGRESSING and resource.status.phase == Phase.ROLLING_BACK and not is_checkpoint


def _states(
    cluster: Cluster, first: ResourceView, deadline: float, say: Callable[[str], None]
) -> Iterator[ResourceView]:
    """Whatever ends a watch, a plain read follows. So a user who may get but not watch is served too, by polling."""
    yield first
    in_outage = False
    while (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(Failure):
            yield from cluster.watch(first.name, math.ceil(min(left, _WATCH_SECONDS)))
        time.sleep(max(0, min(PAUSE_SECONDS, deadline - time.monotonic())))
        try:
            yield cluster.get(first.name, seconds=max(2, deadline - time.monotonic()))
            in_outage = False
        except NoSuchResource as error:
            raise _deleted(first) from error
        except Outage as error:
            if not in_outage:
                say(f"Still trying: {error}.")
            in_outage = True


def _deleted(resource: ResourceView) -> Failure:
    return Failure("Deleted", f"{resource.namespace}/{resource.name} was deleted before its rollout ended")
