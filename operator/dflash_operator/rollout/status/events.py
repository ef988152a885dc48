"""Derives the Events for a transition from one status to the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from dflash_operator.api import reasons
from dflash_operator.api.status import AFTER_REJECTION, Condition, ConditionType, Phase, Status
from dflash_operator.rollout.status.summary import SUSPENDED_MESSAGE

_FINDINGS_WORTH_AN_EVENT = (reasons.CANARY_SKIPPED, reasons.CLAIM_UNCHANGED, reasons.SLOWER_UNDER_LOAD)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool


def transitions(before: Status, after: Status) -> Iterator[Event]:
    yield from _new_answers(before, after)
    ready = after.condition(ConditionType.READY)
    if ready and _summary_has_changed(before, after, ready):
        if after.phase in AFTER_REJECTION and any(entry.reason == ready.reason for entry in after.history):
            yield Event(after.phase, after.full_message, warning=True)
        elif after.phase == Phase.SUSPENDED:
            yield Event(after.phase, SUSPENDED_MESSAGE, warning=False)
        else:
            yield Event(ready.reason, after.full_message, warning=after.holds(ConditionType.STALLED))
    yield from _other_rejections(before, after)
    yield from _following_changes(before, after, ready)
    for finding in after.findings:
        if finding.code in _FINDINGS_WORTH_AN_EVENT and finding not in before.findings:
            yield Event(finding.code, f"{finding.message} {finding.fix}", warning=True)
    for kind, trouble, relief in (
        (ConditionType.GUARDED, "False", "ScrapeRecovered"),
        (ConditionType.DEGRADED, "True", "BreachEnded"),
    ):
        was, now = (status.condition(kind, trouble) for status in (before, after))
        if now and (was is None or was.reason != now.reason):
            yield Event(now.reason, now.message, warning=True)
        elif was and not now and after.holds(ConditionType.READY):
            yield Event(relief, f"{was.reason} no longer holds.", warning=False)


def _new_answers(before: Status, after: Status) -> Iterator[Event]:
    for answer in after.requests or ():
        if answer not in (before.requests or ()):
            outcome = "Accepted" if answer.accepted else "Refused"
            yield Event(f"{answer.request.title()}{outcome}", answer.message, warning=not answer.accepted)


def _summary_has_changed(before: Status, after: Status, ready: Condition) -> bool:
    was = before.condition(ConditionType.READY)
    if was is None or (before.phase, was.reason) != (after.phase, ready.reason):
        return True
    if after.phase == Phase.SERVING:
        return before.serving_revision != after.serving_revision
    # Release 0.1.0 wrote no status.rejection, and an upgrade must not repeat its Event.
    return before.rejection is not None and before.rejection.subject != (after.rejection and after.rejection.subject)


def _other_rejections(before: Status, after: Status) -> Iterator[Event]:
    """Report a revision that fails while the summary is about another, such as a fallback."""
    known = {entry.revision for entry in before.history if entry.message}
    known |= {after.rejection.revision} if after.rejection else set()
    # When a record expires, an older one moves up into the history again.
    listed = {entry.revision for entry in before.history}
    new = takewhile(lambda entry: entry.revision not in listed, after.history)
    for entry in [*new, *(e for e in after.history if e.revision in listed)] if before.conditions else ():
        if entry.message and entry.revision not in known:
            yield Event("Rejected", entry.message, warning=True)


def _following_changes(before: Status, after: Status, ready: Condition | None) -> Iterator[Event]:
    """Report a change of Following, unless a poll found nothing new or another Event already covers it."""
    was, now = (status.condition(ConditionType.FOLLOWING) for status in (before, after))
    if now is None or now.status == "Unknown" or (was and (was.status, was.reason) == (now.status, now.reason)):
        return
    if now.reason not in (reasons.UP_TO_DATE, reasons.CHECKPOINT_REJECTED, reasons.REPLACING, ready and ready.reason):
        yield Event(now.reason, now.message, warning=now.status == "False")
    elif now.reason == reasons.UP_TO_DATE and was and was.status == "False":
        yield Event("FollowingResumed", now.message, warning=False)
