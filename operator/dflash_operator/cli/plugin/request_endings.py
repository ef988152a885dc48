"""Decides when the watch of a request is over, and whether the request got what it asked for."""

from datetime import datetime

from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.requests import SteeringRequest
from dflash_operator.api.status import ConditionType, Phase
from dflash_operator.cli.plugin.reports import ENDINGS, Ending
from dflash_operator.cli.plugin.resource import Outcome, ResourceView

_DONE = Ending(ExitStatus.FINE)
_OVERTAKEN = Ending(ExitStatus.COULD_NOT_FIND_OUT, "a later change has overtaken the request")


def ending_without_effect(request: SteeringRequest, resource: ResourceView) -> Ending | None:
    answer = resource.answer_to(request)
    if answer is None and request not in resource.requests:
        return Ending(ExitStatus.COULD_NOT_FIND_OUT, "the annotation was changed before it was answered: ask again")
    if answer and not answer.accepted:
        return Ending(ExitStatus.NEGATIVE_VERDICT, f"the {request.verb} request was refused. {answer.message}")
    return None


def ending_of(request: SteeringRequest, asked: ResourceView, now: ResourceView) -> Ending | None:
    """Return None while the watch should go on. `asked` is the resource as it was when the request was made."""
    if ending := ending_without_effect(request, now):
        return ending
    answer = now.answer_to(request)
    if now.is_suspended and not now.edit_is_pending:
        return ENDINGS[Outcome.SUSPENDED]
    if answer is None or now.outcome is Outcome.PENDING:
        return None
    # A stalled candidate does not hold up the restart of another revision.
    is_unrelated = request.verb == "restart" and not asked.status.pods_to_restart and _fault(asked) == _fault(now)
    if _fault(now) and not is_unrelated:
        return ENDINGS[Outcome.STALLED]
    if request.verb in ("abort", "rollback"):
        return _of_a_withdrawal(request, now, answer.at)
    if (entry := now.entry(request.revision)) and entry.outcome == "Rejected":
        return _rejected(entry.revision, entry.reason) if now.outcome is not Outcome.PROGRESSING else None
    return _of_a_promotion(request, asked, now) if request.verb == "promote" else _of_a_restart(request, now)


def _of_a_promotion(request: SteeringRequest, asked: ResourceView, now: ResourceView) -> Ending | None:
    status = now.status
    if status.candidate_revision == request.revision:
        if status.phase == Phase.CANARY and asked.status.phase == Phase.AWAITING_APPROVAL:
            return _DONE
        # For a followed checkpoint, only this condition shows a stall.
        is_held = now.outcome is Outcome.READY and status.condition(ConditionType.FOLLOWING, "False")
        return ENDINGS[Outcome.STALLED] if is_held else None
    if status.serving_revision == request.revision:
        return None if now.outcome is Outcome.PROGRESSING else _DONE
    return None if now.outcome is Outcome.PROGRESSING else _OVERTAKEN


def _of_a_withdrawal(request: SteeringRequest, now: ResourceView, since: datetime) -> Ending | None:
    """An abort or a rollback is done once another revision serves, or for a first deployment, none can."""
    status, withdrawn = now.status, now.entry(request.revision)
    if withdrawn and withdrawn.outcome != "Rejected":
        return _OVERTAKEN
    if now.outcome is Outcome.PROGRESSING or (now.outcome is Outcome.REJECTED and status.candidate_revision):
        return None
    for entry in status.history:
        if entry is not withdrawn and entry.rejected_at and entry.rejected_at > since:
            return _rejected(entry.revision, entry.reason)
    return None if status.serving_revision == request.revision else _DONE


def _of_a_restart(request: SteeringRequest, now: ResourceView) -> Ending | None:
    status = now.status
    if status.pods_to_restart or (status.ready_replicas or 0) < now.replicas:
        return None
    return _DONE if status.serving_revision == request.revision or not now.replicas else _OVERTAKEN


def _fault(resource: ResourceView) -> str | None:
    """The fault that holds things up. A rolled-back spec is always Stalled, but then with its rejection's reason."""
    stall, rejected = resource.status.condition(ConditionType.STALLED, "True"), resource.rejected
    return stall.reason if stall and (rejected is None or stall.reason != rejected.reason) else None


def _rejected(revision: str, reason: str | None) -> Ending:
    return Ending(ExitStatus.NEGATIVE_VERDICT, f"revision {revision} was rejected ({reason})")
