"""Deletes a revision that never served, so that preflight makes it again from inputs that have changed."""

from dflash_operator.api import reasons
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import DeleteJob, DeleteReplicaSet
from dflash_operator.rollout.model.jobs import CheckJob
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.tombstones import retire

_REMAKING = Progress(Phase.CHECKING, reasons.REMAKING, "The revision's inputs have changed, so it is checked again.")


def check_again(world: World, revision: Revision) -> Step:
    if replica_set := world.observed.replica_sets.get(revision.id):
        return Step((DeleteReplicaSet(replica_set),), _REMAKING)
    # A finished Job would give its old report again.
    checked_by = revision.state.jobs.get(CheckJob.kind, "")
    step = do(DeleteJob(checked_by)) if checked_by in world.observed.jobs else retire(world, [revision])
    return step | waiting(_REMAKING)
