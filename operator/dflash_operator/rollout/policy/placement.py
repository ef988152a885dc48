"""Which volume holds a revision's models, and which node it must therefore run on."""

from dataclasses import dataclass

from dflash_operator.api.names import GPU_RESOURCE
from dflash_operator.rollout.model.capacity import Node, what_is_missing
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.setup import Setup
from dflash_operator.rollout.model.world import Claim, Obstacle, World

MOST_CHOICES = 50


@dataclass(frozen=True)
class Place:
    volume: str
    node: str | None
    """Where to fetch first; None for anywhere."""
    pinned: bool
    """A ReadWriteOnce claim keeps every pod on that node."""
    choices: tuple[str, ...] = ()
    """Only the scheduler knows where a claim that is already bound can attach, so it picks one of these."""

    @property
    def pin(self) -> str | None:
        return self.node if self.pinned else None


def claim_name_of(world: World, setup: Setup) -> str | None:
    return None if setup.storage.host_path else setup.storage.claim_name or world.resource.claim_name


def claim_of(world: World, revision: Revision) -> Claim | None:
    name = claim_name_of(world, revision.record.setup)
    return world.observed.claims.get(name) if name else None


def find_place(world: World, revision: Revision) -> Place | Obstacle:
    host_path, claim = revision.record.setup.storage.host_path, claim_of(world, revision)
    volume = host_path or (claim.uid if claim else None)
    if volume is None:
        name = claim_name_of(world, revision.record.setup)
        return Obstacle("ClaimNotFound", f"There is no claim {name}: create it, or remove storage.claimName.")
    pinned = claim is not None and not claim.shared
    # This runs in every pass, so avoid going through all nodes when there is nothing to choose.
    if not pinned and is_stored(revision, volume):
        return Place(volume, _last_node(revision, volume), pinned)
    established = _established_node(world, revision, volume, pinned)
    if established and is_stored(revision, volume, established.name):
        return Place(volume, established.name, pinned)
    ranked = _ranked_nodes(world, revision)
    if claim and claim.bound and pinned and ranked and not established:
        return Place(volume, None, pinned, tuple(node.name for node in ranked[:MOST_CHOICES]))
    node = established or next(iter(ranked), None)
    if node is None:
        if not (host_path or pinned) or is_stored(revision, volume):
            # Go on: the scheduler reports the missing node, and the pending pod lets an autoscaler add one.
            return Place(volume, _last_node(revision, volume), pinned)
        return no_matching_node(world, revision)
    if pinned and not node.suits(revision.demand):
        return needs_shared_storage(world, node.name, revision) if ranked else no_matching_node(world, revision)
    return Place(volume, node.name, pinned)


def ready_place(world: World, revision: Revision) -> Place | None:
    """Return where the revision can start, if its models are there."""
    place = find_place(world, revision)
    if isinstance(place, Obstacle) or place.choices:
        return None
    return place if is_stored(revision, place.volume, place.pin) else None


def is_stored(revision: Revision, volume: str, node: str | None = None) -> bool:
    stored = revision.state.stored
    return stored is not None and stored.volume == volume and (node is None or node in stored.nodes)


def suitable_nodes(world: World, revision: Revision, pin: str | None = None) -> list[Node]:
    known = world.observed.nodes
    nodes = known.values() if pin is None else [known[pin]] if pin in known else []
    return [node for node in nodes if node.open and node.suits(revision.demand)]


def no_matching_node(world: World, revision: Revision) -> Obstacle:
    return Obstacle("NoMatchingNode", what_is_missing(revision.demand, world.observed.nodes.values()))


def needs_shared_storage(world: World, node: str, revision: Revision) -> Obstacle:
    return Obstacle(
        "NeedsSharedStorage",
        f"The ReadWriteOnce claim {claim_name_of(world, revision.record.setup)} keeps every pod on node {node}, which"
        f" has no room for one with {revision.demand}. Lower replicas, or point storage.claimName at a ReadWriteMany"
        " claim.",
    )


def blame_the_claim(world: World, revision: Revision, place: Place) -> str:
    """Return a sentence on the nodes that the claim rules out, if there are any."""
    others = [node.name for node in suitable_nodes(world, revision) if node.name != place.node] if place.pinned else []
    if not others:
        return ""
    return (
        f" Node {min(others)} would suit, but the ReadWriteOnce claim {claim_name_of(world, revision.record.setup)} is"
        " tied to another node: point storage.claimName at a ReadWriteMany claim."
    )


def _established_node(world: World, revision: Revision, volume: str, pinned: bool) -> Node | None:
    """Find the node that already uses the volume. A drained or lost one is skipped, since a network disk can move."""
    nodes = world.observed.nodes
    fetching = [job.node for job in world.observed.jobs.values() if job.volume == volume]
    if not pinned:
        usable = {node.name for node in suitable_nodes(world, revision)}
        return next((nodes[name] for name in fetching if name and name in usable), None)
    sharing = [other for other in [*world.promoted, *world.revisions, *world.baselines] if is_stored(other, volume)]
    occupied = [pod.node for other in sharing for pod in world.pods_of(other.id)]
    occupied += [each.takeover.node for each in world.observed.replica_sets.values() if each.takeover]
    claim = claim_of(world, revision)
    names = [*occupied, *(_last_node(other, volume) for other in sharing), claim.node if claim else None, *fetching]
    known = (nodes[name] for name in names if name and name in nodes)
    return next((node for node in known if node.open or node.name in occupied), None)


def _ranked_nodes(world: World, revision: Revision) -> list[Node]:
    ours = {pod.node for pod in world.pods}

    def rank(node: Node) -> tuple[bool, bool, float, str]:
        spare = node.allocatable.get(GPU_RESOURCE, 0) - node.used.get(GPU_RESOURCE, 0)
        return not node.has_room(revision.demand, taken=node.promised), node.name not in ours, -spare, node.name

    return sorted(suitable_nodes(world, revision), key=rank)


def _last_node(revision: Revision, volume: str) -> str | None:
    stored = revision.state.stored
    return stored.nodes[-1] if stored and stored.volume == volume and stored.nodes else None
