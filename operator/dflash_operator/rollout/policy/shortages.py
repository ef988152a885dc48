"""Says why no node can take a revision's engine, and what to change."""

from dataclasses import replace

from dflash_operator.api import reasons
from dflash_operator.guard.node_faults import DRIVER_FIX
from dflash_operator.rollout.model.capacity import Node, what_is_missing
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World


def why_no_node(world: World, revision: Revision, placeholder: Obstacle | None) -> Obstacle | None:
    """Explain a placeholder that has no node yet, given what the cluster says about it."""
    claim, suitable = world.claim_of(revision), world.nodes_for(revision)
    if placeholder and placeholder.reason != reasons.UNSCHEDULABLE:
        return placeholder if suitable else _joined(no_matching_node(world, revision), placeholder)
    if not suitable:
        last = revision.state.stored.nodes[-1:] if revision.state.stored else []
        closed = next((node for node in last if node in world.observed.nodes and not world.is_open(node)), None)
        return node_unavailable(world, closed, revision) if closed else no_matching_node(world, revision)
    if claim and not any(map(claim.is_reachable_from, suitable)):
        return volume_unreachable(world, revision)
    if placeholder and placeholder.lacks_room:
        return _joined(no_room(revision), placeholder)
    return placeholder


def no_room(revision: Revision) -> Obstacle:
    message = f"No node has room for a pod with {revision.demand}. Free some, or add a node."
    return Obstacle(reasons.UNSCHEDULABLE, message)


def no_matching_node(world: World, revision: Revision) -> Obstacle:
    missing = what_is_missing(revision.demand, world.observed.nodes.values())
    return driver_too_old(world, revision) or Obstacle("NoMatchingNode", missing)


def driver_too_old(world: World, revision: Revision) -> Obstacle | None:
    """Report it if the driver is all that keeps the engine from running anywhere."""
    demand = revision.demand
    nodes = (node for node in world.observed.nodes.values() if node.open and node.has_old_driver(demand))
    old = sorted((node for node in nodes if node.suits(replace(demand, min_driver=None))), key=lambda node: node.name)
    if not old or world.nodes_for(revision):
        return None
    return Obstacle(reasons.DRIVER_TOO_OLD, _old_driver(old[0], revision))


def node_unavailable(world: World, node: str, revision: Revision) -> Obstacle:
    holder = f"Node {node}, which holds the claim {world.claim_name_of(revision.record.setup)},"
    return Obstacle("NodeUnavailable", f"{holder} is cordoned or not ready: bring it back, or drain it for another.")


def node_does_not_suit(world: World, node: Node, revision: Revision) -> Obstacle:
    """Explain why the node to which a ReadWriteOnce claim ties the revision cannot run it."""
    if node.has_old_driver(revision.demand):
        return Obstacle(reasons.DRIVER_TOO_OLD, _old_driver(node, revision))
    if world.nodes_for(revision):
        return needs_shared_storage(world, node.name, revision)
    return no_matching_node(world, revision)


def needs_shared_storage(world: World, node: str, revision: Revision) -> Obstacle:
    return Obstacle(
        "NeedsSharedStorage",
        f"The ReadWriteOnce claim {world.claim_name_of(revision.record.setup)} keeps every pod on node {node}, which"
        f" has no room for one with {revision.demand}. Lower replicas, or point storage.claimName at a ReadWriteMany"
        " claim.",
    )


def volume_unreachable(world: World, revision: Revision) -> Obstacle:
    claim, name = world.claim_of(revision), world.claim_name_of(revision.record.setup)
    message = (
        f"The volume of claim {name} can be reached only from nodes with {claim and claim.reach_in_words}, and no such"
        " node can run the engine."
    )
    if claim and claim.node is None and revision.state.stored is None:
        field = "storage.storageClassName" if revision.record.setup.uses_own_claim else "the claim's storageClassName"
        message += (
            " It was bound before any pod was scheduled, as by a StorageClass with volumeBindingMode: Immediate. Set"
            f" {field} to a class with WaitForFirstConsumer, and delete the claim."
        )
    else:
        message += " Add such a node, or delete the claim to have the models fetched into a new one."
    return Obstacle("VolumeUnreachable", message)


def claim_for_one_pod(world: World, revision: Revision) -> Obstacle:
    return Obstacle(
        "ClaimNotShareable",
        f"The claim {world.claim_name_of(revision.record.setup)} is ReadWriteOncePod, but the Jobs that fetch and"
        " verify models must mount it while an engine does. Point storage.claimName at a ReadWriteOnce or"
        " ReadWriteMany claim.",
    )


def _old_driver(node: Node, revision: Revision) -> str:
    return (
        f"Node {node.name} has NVIDIA driver R{node.driver}, and the image {revision.record.image} needs"
        f" R{revision.demand.min_driver}. {DRIVER_FIX} If it runs there through CUDA forward compatibility, set"
        " site.checkDriver to false."
    )


def _joined(first: Obstacle, second: Obstacle) -> Obstacle:
    return replace(first, message=f"{first.message} {second.message}")
