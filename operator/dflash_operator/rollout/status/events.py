"""One Event for each transition from one status to the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from dflash_operator.api.status import Condition, ConditionType, Phase, Status
from dflash_operator.rollout.stages.following.offers import CHECKPOINT_REJECTED, UP_TO_DATE

_AFTER_REJECTION = (Phase.REFUSED, Phase.ROLLING_BACK, Phase.ROLLED_BACK, Phase.FAILED)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool


def transitions(before: Status, after: Status) -> Iterator[Event]:
    ready = after.condition(ConditionType.READY)
    if ready and _headline(before) != _headline(after):
        if after.phase in _AFTER_REJECTION and any(entry.reason == ready.reason for entry in after.history):
            yield Event(after.phase, ready.message, warning=True)
        elif after.phase == Phase.SUSPENDED:
            yield Event(after.phase, "Nothing is changed until spec.suspend is false again.", warning=False)
        else:
            yield Event(ready.reason, ready.message, warning=after.holds(ConditionType.STALLED))
    yield from _untold_rejections(before, after, ready)
    yield from _news_of_following(before, after, ready)
    for kind, trouble, relief in (
        (ConditionType.GUARDED, "False", "ScrapeRecovered"),
        (ConditionType.DEGRADED, "True", "BreachEnded"),
    ):
        was, now = (_trouble(status.condition(kind), trouble) for status in (before, after))
        if now and (was is None or was.reason != now.reason):
            yield Event(now.reason, now.message, warning=True)
        elif was and not now and after.holds(ConditionType.READY):
            yield Event(relief, f"{was.reason} no longer holds.", warning=False)


def _headline(status: Status) -> object:
    ready = status.condition(ConditionType.READY)
    rejections = [
        entry.revision for entry in status.history if entry.message and ready and entry.message in ready.message
    ]
    subject = status.serving_revision if status.phase == Phase.SERVING else rejections
    return status.phase, ready.reason if ready else None, subject


def _untold_rejections(before: Status, after: Status, ready: Condition | None) -> Iterator[Event]:
    """A fallback, or the serving revision during a rollout, can fail while the headline is about another."""
    known = {entry.revision for entry in before.history if entry.message}
    # When a record expires, an older one moves up into the history again.
    listed = {entry.revision for entry in before.history}
    new = takewhile(lambda entry: entry.revision not in listed, after.history)
    for entry in [*new, *(e for e in after.history if e.revision in listed)] if before.conditions else ():
        if entry.message and entry.revision not in known and not (ready and entry.message in ready.message):
            yield Event("Rejected", entry.message, warning=True)


def _news_of_following(before: Status, after: Status, ready: Condition | None) -> Iterator[Event]:
    """A look that finds nothing new is no Event, and a verdict or a stopping pod is told by the others."""
    was, now = (status.condition(ConditionType.FOLLOWING) for status in (before, after))
    if now is None or now.status == "Unknown" or (was and (was.status, was.reason) == (now.status, now.reason)):
        return
    if now.reason not in (UP_TO_DATE, CHECKPOINT_REJECTED, "Replacing", ready.reason if ready else None):
        yield Event(now.reason, now.message, warning=now.status == "False")
    elif now.reason == UP_TO_DATE and was and was.status == "False":
        yield Event("FollowingResumed", now.message, warning=False)


def _trouble(condition: Condition | None, value: str) -> Condition | None:
    return condition if condition and condition.status == value else None
