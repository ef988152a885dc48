"""A checkpoint with no room waits without a pod. A pending one would take the GPUs of a serving pod that is lost,
and while the operator is away nothing would serve."""

from datetime import timedelta

from dflash_operator.api.status import Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.revision import Revision, Shelving
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import Obstacle, World
from dflash_operator.rollout.policy.checkpoints import serves_in_full
from dflash_operator.rollout.policy.placement import Place, suitable_nodes

ROOM_POLL = timedelta(minutes=1)
# Only a pod can tell whether a quota, or something that only the scheduler knows, is still in the way.
_BETWEEN_BLIND_TRIES = timedelta(minutes=15)


def shelve_when_overdue(world: World, revision: Revision, place: Place, blocked: Obstacle) -> Step:
    """Until then, its pod can summon a node."""
    if blocked.since and world.now < blocked.since + parse_duration(world.spec.rollout.surge_timeout):
        return waiting(_no_room(revision, blocked.message, idle=False))
    until = world.now + _BETWEEN_BLIND_TRIES if _seems_to_fit(world, revision, place) else world.now
    state = revision.state.replace(shelving=Shelving(until=until, message=blocked.message))
    return do(UpdateRevision(revision, state)) | waiting(_no_room(revision, blocked.message, idle=True))


def wait_for_room(world: World, revision: Revision, shelving: Shelving, place: Place, safe: Revision | None) -> Step:
    has_room = world.now >= shelving.until and _seems_to_fit(world, revision, place)
    is_its_turn = safe is None or not world.spec.replicas or (has_room and serves_in_full(world, safe))
    step = waiting(_no_room(revision, shelving.message, idle=True))
    if is_its_turn or world.spec.rollout.strategy == "Replace":
        return do(UpdateRevision(revision, revision.state.replace(shelving=None))) | step
    return step


def _seems_to_fit(world: World, revision: Revision, place: Place) -> bool:
    return any(node.has_room(revision.demand) for node in suitable_nodes(world, revision, place.pin))


def _no_room(revision: Revision, cause: str, *, idle: bool) -> Progress:
    message = (
        f"There is no room for revision {revision.id} beside the serving pods, and following stops none of them unless"
        f" rollout.strategy is Replace. Write that, make room for a pod with {revision.demand}, or ask for a retry to"
        f" roll out the latest checkpoint once. The cluster said: {cause}"
    )
    return Progress(Phase.STARTING, "WaitingForRoom", message, stalled=True, idle=idle)
