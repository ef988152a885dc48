"""Puts a revision on hold after an infrastructure fault, which rejects nothing but must not cause a long outage."""

from datetime import timedelta

from dflash_operator.api import reasons
from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.revision import Hold, Revision
from dflash_operator.rollout.model.step import Progress, Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets, has_fallbacks

_LONGEST_OUTAGE = timedelta(minutes=5)


def hold_if_stuck(
    world: World, targets: Targets, desired_progress: Progress | None, stable_progress: Progress | None
) -> Step:
    """Hold an incoming revision when it has long been stalled, nothing good serves, and another revision could."""
    is_down = _has_lasted(world, ConditionType.AVAILABLE, "False") and not any(p.gets_traffic for p in world.pods)
    if not (_has_lasted(world, ConditionType.STALLED, "True") and (is_down or world.failed_revision_serves)):
        return Step()
    candidate, stable = targets.candidate, targets.stable
    if candidate and desired_progress and desired_progress.stalled and candidate.id in world.observed.replica_sets:
        return _hold(world, candidate, desired_progress)
    if not (stable and stable_progress and stable_progress.stalled):
        return Step()
    if stable_progress.reason == reasons.SOURCE_CHANGED and has_fallbacks(world, stable):
        # The store has lost a model that its source no longer has. A fallback may not need that model.
        return _hold(world, stable, stable_progress)
    if not targets.is_last_fallback(stable):
        # The whole chain needs the same Secrets and ConfigMaps, so the next entry would do no better.
        return Step() if stable_progress.reason == reasons.REFERENCE_MISSING else _hold(world, stable, stable_progress)
    return Step()


def _has_lasted(world: World, kind: ConditionType, value: str) -> bool:
    condition = world.resource.status.condition(kind, value)
    return condition is not None and world.now >= condition.last_transition_time + _LONGEST_OUTAGE


def _hold(world: World, revision: Revision, stall: Progress) -> Step:
    hold = Hold(reason=stall.reason, message=stall.message, request=world.request)
    return do(UpdateRevision(revision, revision.state.replace(hold=hold)))
