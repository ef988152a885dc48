"""Bounds the harm of a fault of the site. It rejects nothing, but it must not keep the model down for ever."""

from datetime import timedelta

from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.revision import Parking, Revision
from dflash_operator.rollout.model.step import Progress, Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Course

_LONGEST_HARM = timedelta(minutes=5)


def park_if_stuck(world: World, course: Course, forward: Progress | None, back: Progress | None) -> Step:
    """Set an incoming revision aside when it has long been stalled, nothing good serves, and another one could."""
    is_down = _has_lasted(world, ConditionType.AVAILABLE, "False") and not any(p.gets_traffic for p in world.pods)
    if not (_has_lasted(world, ConditionType.STALLED, "True") and (is_down or world.failed_revision_serves)):
        return Step()
    candidate, safe = course.candidate, course.safe
    if candidate and forward and forward.stalled and candidate.id in world.observed.replica_sets:
        return _park(world, candidate, forward)
    if safe and back and back.stalled and not course.is_last_rung(safe):
        return _park(world, safe, back)
    return Step()


def _has_lasted(world: World, kind: ConditionType, value: str) -> bool:
    condition = world.resource.status.condition(kind)
    if condition is None or condition.status != value:
        return False
    return world.now >= condition.last_transition_time + _LONGEST_HARM


def _park(world: World, revision: Revision, stall: Progress) -> Step:
    parking = Parking(reason=stall.reason, message=stall.message, request=world.request)
    return do(UpdateRevision(revision, revision.state.replace(parking=parking)))
