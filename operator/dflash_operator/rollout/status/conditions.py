"""The conditions, as kstatus reads them: at most one of Ready, Reconciling and Stalled is true."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from dflash_operator.api.status import Condition, ConditionType, Status
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Course
from dflash_operator.rollout.stages.following.offers import Following
from dflash_operator.rollout.stages.guard import Guarding
from dflash_operator.rollout.status.summary import Outlook, Standing


class _Answer(NamedTuple):
    holds: bool | None
    reason: str
    message: str = ""


def conditions_of(
    world: World,
    course: Course,
    outlook: Outlook,
    serving: Revision | None,
    guarding: Sequence[Guarding],
    following: Following | None,
) -> list[Condition]:
    if world.spec.suspend and outlook.standing is Standing.RECONCILING:
        standing = _standing(None, "Suspended", "Nothing is changed until spec.suspend is false again.")
    else:
        standing = _standing(outlook.standing, outlook.reason, outlook.message)
    answers = standing | {
        ConditionType.AVAILABLE: _available(world, serving),
        ConditionType.VALIDATED: _validated(course.wanted),
        ConditionType.GUARDED: _guarded(world, serving, guarding),
        ConditionType.DEGRADED: _degraded(guarding),
    }
    if following:
        answers[ConditionType.FOLLOWING] = _Answer(following.holds, following.reason, following.message)
    resource = world.resource
    kinds = (kind for kind in ConditionType if kind in answers)
    return [_condition(kind, answers[kind], resource.status, resource.generation, world.now) for kind in kinds]


def stalled_by(
    status: Status, previous: Status, reason: str, message: str, now: datetime, *, unguarded: bool = False
) -> Status:
    """For faults that the planner cannot see, such as a write that the API server refuses."""
    standing = _standing(Standing.STALLED, reason, message)
    if unguarded:
        standing[ConditionType.GUARDED] = _Answer(False, reason, f"Nothing can be rolled back. {message}")
    conditions = [
        _condition(kind, standing[kind], previous, status.observed_generation, now)
        if kind in standing
        else status.condition(kind)
        for kind in ConditionType
    ]
    return status.replace(conditions=list(filter(None, conditions)))


def _standing(standing: Standing | None, reason: str, message: str) -> dict[ConditionType, _Answer]:
    reconciling, stalled = standing is Standing.RECONCILING, standing is Standing.STALLED
    return {
        ConditionType.READY: _Answer(standing is Standing.READY, reason, message),
        ConditionType.RECONCILING: _Answer(True, reason, message) if reconciling else _Answer(False, "Idle"),
        ConditionType.STALLED: _Answer(True, reason, message) if stalled else _Answer(False, "NotStalled"),
    }


def _available(world: World, serving: Revision | None) -> _Answer:
    if any(pod.gets_traffic for pod in world.pods):
        return _Answer(True, "Answering", f"Revision {serving.id} answers requests." if serving else "")
    return _Answer(False, "NoReadyPod" if world.spec.replicas else "ScaledToZero", "No pod answers requests.")


def _validated(wanted: Revision | None) -> _Answer:
    if wanted is None:
        return _Answer(None, "Checking", "Preflight has not reported on this spec yet.")
    if wanted.refused and wanted.state.rejection:
        return _Answer(False, wanted.state.rejection.reason, wanted.state.rejection.message)
    warnings = sum(finding.severity == "warning" for finding in wanted.state.findings)
    return _Answer(True, "PreflightPassed", f"See status.findings for warnings: {warnings}." if warnings else "")


def _guarded(world: World, serving: Revision | None, guarding: Sequence[Guarding]) -> _Answer:
    if serving and not serving.speculates:
        return _Answer(True, "NoSpeculation", "There is no acceptance to guard.")
    if blind := next((each.reading.blind for each in guarding if each.reading.blind), None):
        return _Answer(False, "ScrapeFailed", f"The guard cannot read pod {blind}. Let the operator reach its port.")
    if serving and any(each.reading.has_baseline for each in guarding):
        return _Answer(True, "Scraping", "The guard reads acceptance from every serving pod.")
    # A restart of the operator does not end the trouble.
    before = world.resource.status.condition(ConditionType.GUARDED)
    if guarding and before and before.reason == "ScrapeFailed":
        return _Answer(False, before.reason, before.message)
    return _Answer(None, "NoReadingYet" if guarding else "NothingToGuard")


def _degraded(guarding: Sequence[Guarding]) -> _Answer:
    alarm = next((each.alarm for each in guarding if each.alarm), None)
    return _Answer(True, alarm.reason, alarm.message) if alarm else _Answer(False, "NoBreach")


def _condition(kind: ConditionType, answer: _Answer, previous: Status, generation: int, now: datetime) -> Condition:
    value: Literal["True", "False", "Unknown"] = (
        "Unknown" if answer.holds is None else "True" if answer.holds else "False"
    )
    before = previous.condition(kind)
    return Condition(
        type=kind,
        status=value,
        reason=answer.reason,
        message=answer.message,
        last_transition_time=before.last_transition_time
        if before and before.status == value
        else now.replace(microsecond=0),
        observed_generation=generation,
    )
