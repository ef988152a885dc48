"""Which volume holds a revision's models, and which node it must therefore run on."""

from dataclasses import dataclass, replace

from dflash_operator.api.names import GPU_RESOURCE
from dflash_operator.rollout.model.capacity import Node
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import shortages

MOST_CHOICES = 50


@dataclass(frozen=True)
class Place:
    volume: str
    node: str | None
    """Where to fetch first; None for anywhere."""
    pinned: bool
    """A ReadWriteOnce claim keeps every pod on that node."""
    choices: tuple[str, ...] = ()
    """Only the scheduler knows for sure where a claim that is already bound can attach, so it picks one of these."""
    awaits_node: bool = False
    """No node is known to be able to take the engine, so the scheduler or an autoscaler has to find one."""

    @property
    def pin(self) -> str | None:
        return self.node if self.pinned else None


def find_place(world: World, revision: Revision) -> Place | Obstacle:
    claim = world.claim_of(revision)
    volume = revision.record.setup.storage.host_path or (claim.uid if claim else None)
    if volume is None:
        name = world.claim_name_of(revision.record.setup)
        return Obstacle("ClaimNotFound", f"There is no claim {name}: create it, or remove storage.claimName.")
    last = Place(volume, _last_node(revision, volume), pinned=claim is not None and not claim.shared)
    # This runs in every pass, so avoid going through all nodes when there is nothing to choose.
    if not last.pinned and is_stored(revision, volume):
        return last
    if claim and claim.for_one_pod and not is_stored(revision, volume):
        return shortages.claim_for_one_pod(world, revision)
    node = _established_node(world, revision, last)
    if node is None:
        return _choose_node(world, revision, last)
    if is_stored(revision, volume, node.name) or node.suits(revision.demand):
        return replace(last, node=node.name)
    return shortages.node_does_not_suit(world, node, revision)


def ready_place(world: World, revision: Revision) -> Place | None:
    """Return where the revision can start, if its models are there."""
    place = find_place(world, revision)
    if isinstance(place, Obstacle) or place.choices or place.awaits_node or needs_new_claim(world, revision):
        return None
    return place if is_stored(revision, place.volume, place.pin) else None


def is_stored(revision: Revision, volume: str, node: str | None = None) -> bool:
    stored = revision.state.stored
    return stored is not None and stored.volume == volume and (node is None or node in stored.nodes)


def needs_new_claim(world: World, revision: Revision) -> bool:
    """Whether the operator has to create a claim: the first one, or one in place of a disk that is out of reach."""
    if not revision.record.setup.uses_own_claim:
        return False
    if (claim := world.claim_of(revision)) is None:
        return True
    # A claim that was bound to the wrong node from the start would be bound there again.
    was_in_use = claim.node is not None or any(is_stored(each, claim.uid) for each in world.revisions)
    if not (was_in_use and world.is_stranded(claim)):
        return False
    is_gone = not any(map(claim.is_reachable_from, world.observed.nodes.values()))
    return bool(world.nodes_for(revision)) or (is_gone and world.spec.replicas > 0)


def blame_the_claim(world: World, revision: Revision, place: Place) -> str:
    """Return a sentence on the nodes that the claim rules out, if there are any."""
    others = [node.name for node in world.nodes_for(revision) if node.name != place.node] if place.pinned else []
    if not others or revision.demand.claims:
        return ""
    return (
        f" Node {min(others)} would suit, but the ReadWriteOnce claim {world.claim_name_of(revision.record.setup)} is"
        " tied to another node: point storage.claimName at a ReadWriteMany claim."
    )


def _established_node(world: World, revision: Revision, place: Place) -> Node | None:
    """Find the node that already uses the volume. A drained or lost one is skipped, since the store can move."""
    claim, nodes = world.claim_of(revision), world.observed.nodes
    candidates = [job.node for job in world.observed.jobs.values() if job.volume == place.volume]
    occupied: list[str | None] = []
    if place.pinned:
        sharing = [r for r in [*world.promoted, *world.revisions, *world.baselines] if is_stored(r, place.volume)]
        occupied = [pod.node for other in sharing for pod in world.pods_of(other.id)]
        occupied += [each.takeover.node for each in world.observed.replica_sets.values() if each.takeover]
        earlier = [*(_last_node(other, place.volume) for other in sharing), claim.node if claim else None]
        candidates = [*occupied, *earlier, *candidates]
    known = (nodes[name] for name in candidates if name and name in nodes)
    usable = (node for node in known if node.name in occupied or (node.open and node.suits(revision.demand)))
    return next((node for node in usable if claim is None or claim.is_reachable_from(node)), None)


def _choose_node(world: World, revision: Revision, last: Place) -> Place | Obstacle:
    claim, ranked = world.claim_of(revision), _ranked_nodes(world, revision)
    if not ranked:
        return _without_a_node(world, revision, last)
    # A claim that is bound to a full node could never use the node that an autoscaler would add.
    is_full = last.pinned and not any(node.has_room(revision.demand) for node in ranked)
    ours = [node for node in ranked if any(pod.node == node.name for pod in world.observed.pods)]
    if world.spec.replicas and not ours and (is_full or revision.demand.claims):
        return replace(last, node=None, awaits_node=True)
    if claim and claim.bound and last.pinned:
        return replace(last, node=None, choices=tuple(node.name for node in ranked[:MOST_CHOICES]))
    return replace(last, node=ranked[0].name)


def _without_a_node(world: World, revision: Revision, last: Place) -> Place | Obstacle:
    claim, has_models = world.claim_of(revision), is_stored(revision, last.volume)
    if too_old := shortages.driver_too_old(world, revision):
        return too_old
    if has_models and (not world.spec.replicas or (claim and claim.is_local and last.node in world.observed.nodes)):
        # No other node could use the store, so the pin stays. The pod then starts even if the operator is down.
        return last
    if claim and claim.shared and not claim.reach:
        # Go on: the engine's own pod is not pinned, so it lets an autoscaler add a node.
        return last
    if world.spec.replicas:
        return replace(last, node=None, awaits_node=True)
    return shortages.why_no_node(world, revision, None) or shortages.no_matching_node(world, revision)


def _ranked_nodes(world: World, revision: Revision) -> list[Node]:
    claim, ours = world.claim_of(revision), {pod.node for pod in world.pods}

    def rank(node: Node) -> tuple[bool, bool, float, str]:
        spare = node.allocatable.get(GPU_RESOURCE, 0) - node.used.get(GPU_RESOURCE, 0)
        return not node.has_room(revision.demand, taken=node.promised), node.name not in ours, -spare, node.name

    return sorted((n for n in world.nodes_for(revision) if claim is None or claim.is_reachable_from(n)), key=rank)


def _last_node(revision: Revision, volume: str) -> str | None:
    stored = revision.state.stored
    return stored.nodes[-1] if stored and stored.volume == volume and stored.nodes else None
