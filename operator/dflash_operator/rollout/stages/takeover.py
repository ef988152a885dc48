"""Makes sure that the room which one of our pods gives up goes to its replacement.

The replacement is queued before the old pod stops. It has a higher priority than other resources' engines, and may pass
a cordon that comes in between. A pod's priority is fixed, so a pending pod that lacks these is made again.
"""

from collections.abc import Collection

from dflash_operator.rollout.model.actions import DeletePod, SetTakeover
from dflash_operator.rollout.model.observed import Pod, ReplicaSet, Takeover
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World


def hand_over(world: World, leaving: Pod, revision: Revision, stop: Step, *, checked: bool = False) -> Step:
    """Take the step that stops a pod, once the revision's pods are first in line for its room."""
    replica_set = world.observed.replica_sets.get(revision.id)
    if replica_set is None or leaving.node is None:
        return stop
    checked = checked or was_checked(world, leaving, revision)
    wanted = Takeover(
        node=leaving.node,
        pod=leaving.uid,
        past_cordon=world.is_cordoned(leaving.node),
        checked=checked,
        pods_before=world.count_pods_on(leaving.node) if revision.demand.claims else 0,
    )
    needed = Step(takeovers=(revision.id,))
    if replica_set.takeover != wanted:
        return needed | do(SetTakeover(replica_set, revision, wanted))
    is_queued = len(world.pods_of(revision.id)) >= replica_set.replicas or replica_set.obstacle
    return needed | stop if is_queued and not _outdated_pods(world, replica_set) else needed


def was_checked(world: World, leaving: Pod, revision: Revision) -> bool:
    replica_set = world.observed.replica_sets.get(revision.id)
    takeover = replica_set.takeover if replica_set else None
    return takeover is not None and takeover.pod == leaving.uid and takeover.checked


def maintain_takeovers(world: World, needed: Collection[str]) -> Step:
    step = Step()
    for each in world.observed.replica_sets.values():
        takeover, revision = each.takeover, world.revision(each.revision)
        step |= do(*map(DeletePod, _outdated_pods(world, each)))
        if takeover is None or revision is None or revision.id in needed:
            continue
        if _is_over(world, each, revision, takeover):
            step |= do(SetTakeover(each, revision, None))
        elif takeover.past_cordon != world.is_cordoned(takeover.node):
            step |= do(SetTakeover(each, revision, takeover.replace(past_cordon=not takeover.past_cordon)))
    return step


def _outdated_pods(world: World, replica_set: ReplicaSet) -> list[Pod]:
    """List the pending pods whose priority or toleration is not what the ReplicaSet now gives."""
    pending = [pod for pod in world.pods_of(replica_set.revision) if pod.node is None]
    if takeover := replica_set.takeover:
        return [pod for pod in pending if pod.takeover is None or pod.takeover.past_cordon != takeover.past_cordon]
    # Between two replicas of one cutover, a pod keeps its place in the queue.
    is_between = any(pod.revision != replica_set.revision for pod in world.observed.pods)
    return [pod for pod in pending if pod.takeover and (pod.takeover.past_cordon or not is_between)]


def _is_over(world: World, replica_set: ReplicaSet, revision: Revision, takeover: Takeover) -> bool:
    """Whether every pod has a node, or the room is gone."""
    pods = world.pods_of(revision.id)
    if len(pods) < replica_set.replicas:
        return False
    pending = [pod for pod in pods if pod.node is None]
    if not (pending and world.is_healthy(takeover.node)):
        return True
    if world.is_draining or _outdated_pods(world, replica_set) or not all(pod.unschedulable for pod in pending):
        return False
    return not world.node(takeover.node).has_room(revision.demand)
