"""The Service and the disruption budget, and removing what is no longer needed."""

from collections.abc import Collection

from dflash_operator.rollout.model.actions import (
    ApplyService,
    DeleteJob,
    DeleteReplicaSet,
    SetDisruptionBudget,
)
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Course
from dflash_operator.rollout.policy.tombstones import retire

# A revision that the user goes back to is refused only while its record lasts, and one without models costs little.
_REJECTIONS_KEPT = 32


def keep_house(world: World, course: Course, goal: Revision | None, needed_jobs: Collection[str]) -> Step:
    observed, in_use = world.observed, {pod.revision for pod in world.observed.pods}
    # Only the newest revisions keep their Jobs, whose logs are the full reports.
    recent = [*world.revisions[: world.spec.rollout.revision_history_limit], *filter(None, [course.wanted, goal])]
    kept_jobs = {*needed_jobs, *(name for revision in recent for name in revision.state.jobs.values())}
    empty = [each for each in observed.replica_sets.values() if not each.replicas and each.revision not in in_use]
    budget = _wants_disruption_budget(world)
    return do(
        *([] if observed.service_in_order else [ApplyService()]),
        *([] if observed.has_disruption_budget == budget else [SetDisruptionBudget(budget)]),
        *(DeleteJob(name) for name in observed.jobs if name not in kept_jobs),
        *(DeleteReplicaSet(each) for each in empty if goal is None or each.revision != goal.id),
    ) | retire(world, _expired(world, course))


def _wants_disruption_budget(world: World) -> bool:
    """A budget would block a drain for ever with one replica, or with pods that can only run on the drained node."""
    nodes, pins = world.observed.nodes, [each.node for each in world.observed.replica_sets.values() if each.replicas]
    return world.spec.replicas > 1 and not any(pin in nodes and not world.is_open(pin) for pin in pins)


def _expired(world: World, course: Course) -> list[Revision]:
    good = [revision for revision in world.promoted if revision.state.good]
    on_the_ladder = [revision for rung in course.rungs for revision in (rung.revision, *rung.origins)]
    # The newest record also remembers the last retry request.
    needed = [course.wanted, course.base, *world.revisions[:1], *world.promoted[:1], *good[:2], *on_the_ladder]
    needed_ids = {revision.id for revision in needed if revision} | set(world.observed.replica_sets)
    spare = [revision for revision in world.revisions if revision.id not in needed_ids]
    rejected = [revision for revision in spare if revision.state.rejection]
    others = [revision for revision in spare if not revision.state.rejection]
    return rejected[_REJECTIONS_KEPT:] + others[world.spec.rollout.revision_history_limit :]
