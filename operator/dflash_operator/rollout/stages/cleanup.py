"""Maintains the Service, the disruption budget and the labels, and deletes expired Jobs, ReplicaSets and records."""

from collections.abc import Collection, Iterator

from dflash_operator.rollout.model.actions import (
    Action,
    ApplyService,
    DeleteJob,
    DeleteReplicaSet,
    InheritLabels,
    InheritLabelsInReplicaSet,
    SetDisruptionBudget,
)
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.tombstones import retire

# A rejected spec that is applied again stays rejected only while its record exists. Such records are cheap to keep.
_REJECTIONS_KEPT = 32


def clean_up(world: World, targets: Targets, goal: Revision | None, needed_jobs: Collection[str]) -> Step:
    observed, in_use = world.observed, {pod.revision for pod in world.observed.pods}
    # Only the newest revisions keep their Jobs, whose logs are the full reports.
    recent = [*world.revisions[: world.spec.rollout.revision_history_limit], *filter(None, [targets.desired, goal])]
    reports = {name for revision in recent for name in revision.state.jobs.values()}
    # A pod that a sidecar keeps running would hold its node and the claim for good.
    kept_jobs = {*needed_jobs, *(job.name for job in observed.jobs.values() if job.name in reports and not job.lingers)}
    empty = [each for each in observed.replica_sets.values() if not each.replicas and each.revision not in in_use]
    budget = _wants_disruption_budget(world)
    step = do(
        *([] if observed.service_is_current else [ApplyService()]),
        *([] if observed.has_disruption_budget == budget else [SetDisruptionBudget(budget)]),
        *(DeleteJob(name) for name in observed.jobs if name not in kept_jobs),
        *(DeleteReplicaSet(each) for each in empty if goal is None or each.revision != goal.id),
    )
    # Labels go last, since a write of them would fail an earlier one that names the version that it was planned on.
    return step | retire(world, _expired(world, targets)) | do(*_label_updates(world))


def _label_updates(world: World) -> Iterator[Action]:
    for child in world.observed.outdated_labels:
        if child.kind != "ReplicaSet":
            yield InheritLabels(child)
        elif revision := world.revision(child.revision or ""):
            replica_set = world.observed.replica_sets[revision.id]
            # The write would pass the edit off as the operator's own, so drift correction goes first.
            if not replica_set.was_edited:
                yield InheritLabelsInReplicaSet(replica_set, revision)


def _wants_disruption_budget(world: World) -> bool:
    """Whether to keep a budget. With one replica, or pods tied to a drained node, it would block the drain for ever."""
    nodes, pins = world.observed.nodes, [each.node for each in world.observed.replica_sets.values() if each.replicas]
    return world.spec.replicas > 1 and not any(pin in nodes and not world.is_open(pin) for pin in pins)


def _expired(world: World, targets: Targets) -> list[Revision]:
    in_chain = [revision for entry in targets.chain for revision in (entry.revision, *entry.origins)]
    # The newest record also remembers the last retry request.
    needed = [targets.desired, targets.base, *world.revisions[:1], *world.promoted[:1], *world.good[:2], *in_chain]
    needed += [world.revision(revision.state.donor or "") for revision in world.promoted[:1]]
    needed_ids = {revision.id for revision in needed if revision} | set(world.observed.replica_sets)
    spare = [revision for revision in world.revisions if revision.id not in needed_ids]
    rejected = [revision for revision in spare if revision.state.rejection]
    others = [revision for revision in spare if not revision.state.rejection]
    return rejected[_REJECTIONS_KEPT:] + others[world.spec.rollout.revision_history_limit :]
