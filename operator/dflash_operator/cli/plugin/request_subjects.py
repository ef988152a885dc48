"""Finds the revision that a request is about. Only what the status plainly rules out is refused here."""

from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.requests import Verb
from dflash_operator.api.status import Phase
from dflash_operator.cli.plugin.resource import ResourceView
from dflash_operator.models.faults import FaultError

# The phase Suspended hides whether a candidate waits.
_PROMOTABLE = (Phase.AWAITING_APPROVAL, Phase.CANARY, Phase.SUSPENDED)


class NotApplicable(FaultError):
    """A request that the operator would refuse."""

    status = ExitStatus.NEGATIVE_VERDICT


def subject_of(verb: Verb, resource: ResourceView, prefix: str | None) -> str:
    named = resource.revision_named(prefix) if prefix else None
    if resource.edit_is_pending:
        if named:
            return named
        message = f"the status of {resource.title} is older than its spec, so it may show the wrong revision"
        fix = "try again in a moment, or name one with --revision. If this lasts, check that the operator runs"
        raise FaultError("StaleStatus", f"{message}: {fix}")
    is_about_candidate = verb in ("promote", "abort")
    if named and not (is_about_candidate or resource.status.serving_revision):
        return named
    subject = _candidate(verb, resource) if is_about_candidate else _in_service(verb, resource)
    if named not in (None, subject):
        role = "the candidate" if is_about_candidate else "in service"
        message = f"revision {subject} is {role}, and not {named}: look at it with kubectl dflash status"
        raise NotApplicable("OtherRevision", message)
    return subject


def destination_of(resource: ResourceView, subject: str, prefix: str) -> str:
    if (destination := resource.revision_named(prefix)) == subject:
        raise NotApplicable("AlreadyInService", f"revision {subject} is the one in service: give --to an earlier one")
    return destination


def _candidate(verb: Verb, resource: ResourceView) -> str:
    status = resource.status
    if status.candidate_revision is None:
        fix = "edit the spec to make one" if verb == "promote" else "to undo a finished rollout, use rollback"
        fix = "try again when preflight has made it" if status.phase == Phase.CHECKING else fix
        raise NotApplicable("NoCandidate", f"{resource.title} is {status.phase}, with no candidate to {verb}: {fix}")
    if verb == "promote" and status.phase not in _PROMOTABLE:
        message = f"{resource.title} is {status.phase}, and promote skips no check"
        fix = "wait for the phase AwaitingApproval or Canary"
        raise NotApplicable("NothingWaits", f"{message}: {fix}")
    return status.candidate_revision


def _in_service(verb: Verb, resource: ResourceView) -> str:
    if serving := resource.status.serving_revision:
        return serving
    # While nothing answers, the status calls the revision that is starting again its candidate.
    status = resource.status
    good = {each.revision: each.promoted_at or each.created_at for each in status.history if each.outcome == "Good"}
    if not good:
        fix = "to stop a first deployment, use abort" if verb == "rollback" else "kubectl dflash status says why"
        raise NotApplicable("NothingServes", f"{resource.title} has no revision in service: {fix}")
    return max(good, key=lambda revision: (revision == status.candidate_revision, good[revision]))
