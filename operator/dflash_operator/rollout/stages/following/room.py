"""Holds a followed checkpoint that has no room, and gives it no pod meanwhile.

A pending pod would take the GPUs of a serving pod that is lost. With the operator down, nothing would then serve.
"""

from datetime import timedelta

from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision, RoomHold
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.placement import Place

ROOM_POLL = timedelta(minutes=1)
# When there seems to be room, a quota or a scheduling rule is in the way. Only a new pod shows whether it still is.
_BETWEEN_BLIND_TRIES = timedelta(minutes=15)


def hold_when_overdue(world: World, revision: Revision, place: Place, blocked: Obstacle) -> Step:
    """Hold the checkpoint after rollout.surgeTimeout. Until then, its pending pod lets an autoscaler add a node."""
    if world.is_within_surge_timeout(blocked):
        return waiting(_no_room(revision, blocked.message, idle=False))
    until = world.now + _BETWEEN_BLIND_TRIES if _seems_to_fit(world, revision, place) else world.now
    state = revision.state.replace(room_hold=RoomHold(until=until, message=blocked.message))
    return do(UpdateRevision(revision, state)) | waiting(_no_room(revision, blocked.message, idle=True))


def wait_for_room(world: World, revision: Revision, room_hold: RoomHold, place: Place, stable: Revision | None) -> Step:
    has_room = world.now >= room_hold.until and _seems_to_fit(world, revision, place)
    is_its_turn = stable is None or not world.spec.replicas or (has_room and world.serves_in_full(stable))
    step = waiting(_no_room(revision, room_hold.message, idle=True))
    if is_its_turn or world.spec.rollout.strategy == "Replace":
        return do(UpdateRevision(revision, revision.state.replace(room_hold=None))) | step
    return step


def _seems_to_fit(world: World, revision: Revision, place: Place) -> bool:
    # Only a new pod shows whether DRA has devices for it.
    demand = revision.demand
    return any(node.has_room(demand, freed=[demand.claims]) for node in world.nodes_for(revision, place.pin))


def _no_room(revision: Revision, cause: str, *, idle: bool) -> Progress:
    message = (
        f"There is no room for revision {revision.id} beside the serving pods, and following stops none of them unless"
        f" rollout.strategy is Replace. Set that, make room for a pod with {revision.demand}, or ask for a retry to"
        f" roll out the latest checkpoint once. The cluster said: {cause}"
    )
    return Progress(Phase.STARTING, "WaitingForRoom", message, stalled=True, idle=idle)
