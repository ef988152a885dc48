"""Follows a rollout until it has an outcome."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable

from dflash_operator.api.status import Condition, ConditionType, Phase
from dflash_operator.cli.plugin.cluster import Cluster, NoSuchResource, Outage
from dflash_operator.cli.plugin.resource import Outcome, ResourceView
from dflash_operator.cli.plugin.status_text import progress_of
from dflash_operator.models.faults import FaultError

PAUSE_SECONDS = 1.0
# A watch that a proxy has silently dropped looks like a quiet one, so each watch is kept short.
_WATCH_SECONDS = 30
UNDECIDED = (Outcome.PENDING, Outcome.PROGRESSING)


async def follow(
    cluster: Cluster, first: ResourceView, seconds: float | None, say: Callable[[str], None]
) -> tuple[ResourceView, Outcome]:
    """Return the last state seen and its outcome, which is Pending or Progressing after a timeout."""
    latest, said = first, None
    async for resource in states(cluster, first, seconds, say):
        if _is_rolling_back(latest) and resource.generation != latest.generation:
            # The spec was edited during its rollback. The new spec's success must not hide that rejection.
            return latest, Outcome.REJECTED
        latest = resource
        if (outcome := _outcome(resource, first)) not in UNDECIDED:
            return resource, outcome
        if (news := progress_of(resource)) != said:
            say(said := news)
    return latest, Outcome.REJECTED if _is_rolling_back(latest) else latest.outcome


def _outcome(resource: ResourceView, first: ResourceView) -> Outcome:
    """Return the outcome so far. A new stall is a retry's outcome, since a stalled preflight never echoes the retry."""
    if resource.outcome is Outcome.PENDING and not resource.edit_is_pending and resource.status.phase == Phase.CHECKING:
        return Outcome.STALLED if _stall(resource) not in (None, _stall(first)) else Outcome.PENDING
    return resource.outcome


def _stall(resource: ResourceView) -> Condition | None:
    status = resource.status
    return status.condition(ConditionType.STALLED) if status.holds(ConditionType.STALLED) else None


def _is_rolling_back(resource: ResourceView) -> bool:
    """Whether the spec's own revision is being rolled back. A followed checkpoint that fails does not count."""
    is_checkpoint = resource.rejected is not None and resource.rejected.followed
    return resource.outcome is Outcome.PROGRESSING and resource.status.phase == Phase.ROLLING_BACK and not is_checkpoint


async def states(
    cluster: Cluster, first: ResourceView, seconds: float | None, say: Callable[[str], None]
) -> AsyncIterator[ResourceView]:
    """Yield `first` and each later state, until time is up. It is a fault if the resource is deleted."""
    async for resource in _states(cluster, first, time.monotonic() + (seconds or math.inf), say):
        if resource.uid != first.uid or resource.is_being_deleted:
            raise _deleted(first)
        yield resource


async def _states(
    cluster: Cluster, first: ResourceView, deadline: float, say: Callable[[str], None]
) -> AsyncIterator[ResourceView]:
    """Yield each state of the resource. A read follows every watch, so this polls if the user may not watch."""
    yield first
    in_outage = False
    while (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(FaultError):
            async for resource in cluster.watch(first.name, math.ceil(min(left, _WATCH_SECONDS))):
                yield resource
        await asyncio.sleep(max(0, min(PAUSE_SECONDS, deadline - time.monotonic())))
        try:
            yield await cluster.get(first.name, seconds=max(2, deadline - time.monotonic()))
            in_outage = False
        except NoSuchResource as error:
            raise _deleted(first) from error
        except Outage as error:
            if not in_outage:
                say(f"Still trying: {error}.")
            in_outage = True


def _deleted(resource: ResourceView) -> FaultError:
    return FaultError("Deleted", f"{resource.title} was deleted before its rollout ended")
