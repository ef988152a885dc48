"""Answers a person's requests to promote, abort, roll back and restart.

An answer is stored in the same write as its effect, so a request takes effect once, whenever the operator stops.
"""

from typing import assert_never

from dflash_operator.api import reasons
from dflash_operator.api.requests import RequestAnswer, SteeringRequest
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.revision import ChainStart, Revision, Stage, State
from dflash_operator.rollout.model.setup import digest
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets, fallback_chain
from dflash_operator.rollout.policy.gates import awaits_approval
from dflash_operator.rollout.policy.verdicts import differing_fields, rejected

_ANSWERS_KEPT_OF_A_KIND = 3
_REQUESTS_REMEMBERED = 1000

_Outcome = tuple[State | None, str]
"""The revision's new state, or None for a refusal, and the message."""


def answer_requests(world: World, targets: Targets) -> Step:
    """Answer the first pending request. The answer is kept with its revision, or else with the newest one."""
    request = next((each for each in world.resource.requests if world.answer_to(each) is None), None)
    if request is None or not world.revisions or world.spec.suspend:
        return Step()
    named = next((each for each in world.revisions if each.id == request.revision), None)
    state, message = _decide(world, targets, request, named) if named else (None, _names_nothing(request))
    holder, answer = named or world.revisions[0], _answer(world, request, message, accepted=state is not None)
    return do(UpdateRevision(holder, _with_answer(state or holder.state, answer)))


def recall_last_resort(world: World, targets: Targets) -> Step:
    """Undo an abort or a rollback, when the fallback chain has come down to the revision that it stopped."""
    stable = targets.stable
    if stable is None or stable.state.rejection is None:
        return Step()
    state, message = stable.state, f"This was undone, because revision {stable.id} is needed to fall back to."
    undone = next((each for each in reversed(state.requests) if each.accepted), None)
    correction = undone and undone.replace(accepted=False, message=message, at=world.now)
    recalled = state.replace(
        rejection=None,
        good=state.good or state.was_rejected_at(Stage.ROLLBACK),
        stored=state.stored if world.keeps_models_of(stable) else None,
        donor=None,
        requests=[correction if each is undone else each for each in state.requests],
    )
    return do(UpdateRevision(stable, recalled))


def answers(world: World) -> list[RequestAnswer]:
    """List the answers to the present annotations. A new resource refuses any that were copied from another."""
    return [
        answer or _answer(world, request, _names_nothing(request), accepted=False)
        for request in world.resource.requests
        if (answer := world.answer_to(request)) or not world.revisions
    ]


def _answer(world: World, request: SteeringRequest, message: str, *, accepted: bool) -> RequestAnswer:
    return RequestAnswer(request=request.verb, value=request.value, accepted=accepted, message=message, at=world.now)


def _with_answer(state: State, answer: RequestAnswer) -> State:
    answers = [*state.requests, answer]
    dropped = [each for each in answers if each.request == answer.request][:-_ANSWERS_KEPT_OF_A_KIND]
    earlier = [*state.earlier_requests, *(digest([each.request, each.value]) for each in dropped)]
    kept = [each for each in answers if each not in dropped]
    return state.replace(requests=kept, earlier_requests=earlier[-_REQUESTS_REMEMBERED:])


def _names_nothing(request: SteeringRequest) -> str:
    if request.revision:
        return f"There is no revision {request.revision}."
    return f"The annotation {request.annotation} names no revision: write REVISION@TOKEN, or use kubectl dflash."


def _decide(world: World, targets: Targets, request: SteeringRequest, revision: Revision) -> _Outcome:
    if digest([request.verb, request.value]) in revision.state.earlier_requests:
        return None, "This request was answered before. To repeat it, give it a new token."
    if rejection := revision.state.rejection:
        return None, f"Revision {revision.id} is already rejected ({rejection.reason}). Only a retry brings it back."
    match request.verb:
        case "promote":
            return _promote(world, targets, revision)
        case "abort":
            return _abort(world, targets, revision)
        case "rollback" | "restart" if revision not in world.promoted[:1] or not revision.state.good:
            return None, f"Revision {revision.id} is not the one in service."
        case "rollback":
            return _roll_back(world, targets, revision, request.to)
        case "restart":
            return _restart(world, targets, revision)
        case _:
            assert_never(request.verb)


def _promote(world: World, targets: Targets, revision: Revision) -> _Outcome:
    state, candidacy = revision.state, revision.state.candidacy
    if awaits_approval(world, targets, revision):
        return state.replace(candidacy=candidacy.replace(approved=True)), f"Revision {revision.id} is approved."
    # A second approval must not end a canary that nobody has seen yet.
    was_shown = candidacy.canary_since or world.resource.status.phase == Phase.CANARY
    if revision is targets.candidate and candidacy.has_passed and was_shown:
        ended = state.replace(candidacy=candidacy.replace(canary_was_ended=True))
        return ended, f"The canary of revision {revision.id} ends early, unless it has already failed."
    return None, f"Revision {revision.id} is neither waiting for approval nor a canary, and no check can be skipped."


def _abort(world: World, targets: Targets, revision: Revision) -> _Outcome:
    if revision is targets.candidate:
        state = rejected(world, revision, Stage.ABORT, reasons.ABORTED, "an abort was requested")
        return state, f"Revision {revision.id} is dropped."
    if revision in world.promoted[:1]:
        return None, f"Revision {revision.id} is already promoted: ask for a rollback."
    if revision is targets.stable:
        return None, f"Revision {revision.id} is replacing a rejected one, and a rollback cannot be aborted."
    return None, f"Revision {revision.id} is not the candidate."


def _roll_back(world: World, targets: Targets, revision: Revision, to: str | None) -> _Outcome:
    if candidate := targets.candidate:
        return None, f"Revision {candidate.id} is on its way into service: abort it first."
    earlier = [each for each in world.good if each is not revision]
    donor = next((each for each in earlier if to in (None, each.id)), None)
    if donor is None:
        choices = f"Those are: {', '.join(each.id for each in earlier)}." if earlier else "There is none."
        return None, f"A rollback goes to an earlier good revision{f', which {to} is not' if to else ''}. {choices}"
    if donor.record.target.commit != revision.record.target.commit:
        return None, f"Revision {donor.id} has another target, which a rollback never changes: revert the spec."
    state = rejected(world, revision, Stage.ROLLBACK, reasons.ROLLBACK_REQUESTED, "a rollback was requested")
    state = state.replace(chain_start=ChainStart.PREVIOUS_REVISION, donor=donor.id)
    entry = next((each for each in fallback_chain(world, revision, state) if each.donor), None)
    kept = ", ".join(differing_fields(entry.record if entry else revision.record, donor.record))
    if entry is None:
        return None, f"Revision {donor.id} differs only in what a rollback never changes ({kept}): revert the spec."
    if not entry.usable:
        return None, f"The result would be revision {entry.record.id}, which has already failed: revert the spec."
    if not kept:
        return state, f"Rolling back from revision {revision.id} to revision {donor.id}."
    return state, (
        f"Rolling back from revision {revision.id} to the speculation and image of revision {donor.id}. The rest stays"
        f" ({kept}), which makes revision {entry.record.id}."
    )


def _restart(world: World, targets: Targets, revision: Revision) -> _Outcome:
    pods = [pod.uid for pod in world.pods_of(revision.id) if pod.node]
    if not pods:
        return None, f"Revision {revision.id} has no running pod to restart."
    busy = targets.candidate if targets.candidate and not awaits_approval(world, targets, targets.candidate) else None
    when = f" if it still serves after the rollout of revision {busy.id}" if busy else ""
    return revision.state.replace(pods_to_restart=pods), f"The pods of revision {revision.id} will be replaced{when}."
