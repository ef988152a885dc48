"""Says what the goal's pods are still waiting for."""

from dataclasses import replace

from dflash_operator.api.status import Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Progress
from dflash_operator.rollout.model.world import Obstacle, World
from dflash_operator.rollout.policy.placement import Place, needs_shared_storage, no_matching_node, suitable_nodes
from dflash_operator.rollout.stages.trial import is_overdue, start_failure


def awaited(world: World, goal: Revision, place: Place, *, trusted: bool) -> Progress | None:
    """None once the goal alone serves, on all its replicas."""
    pods, replicas = world.pods_of(goal.id), world.spec.replicas
    others = any(pod.revision != goal.id for pod in world.pods)
    if sum(pod.gets_traffic for pod in pods) >= replicas and not others and (trusted or not replicas):
        return None
    if trusted and any(pod.ready for pod in pods) and (others or not all(pod.serving for pod in pods)):
        progress = Progress(Phase.PROMOTING, "Promoting", f"Revision {goal.id} has passed and is taking the traffic.")
    else:
        progress = Progress(Phase.STARTING, "Starting", f"Waiting for the engine pods of revision {goal.id}.")
    replica_set = world.observed.replica_sets.get(goal.id)
    if replica_set and replica_set.obstacle and not _is_draining(world):
        return progress.held_by(replica_set.obstacle, world)
    for pod in pods:
        if pod.obstacle:
            return progress.held_by(pod.obstacle, world)
        if not pod.ready and (failure := start_failure(world, pod)):
            message = f"Pod {pod.name} is down: {failure.message}."
            # One crash is the kubelet's to mend.
            return progress.stall(failure.reason, message) if pod.restarts > 1 else replace(progress, message=message)
        if is_overdue(world, pod) and not (pod.serving or world.is_open(pod.node)):
            message = f"Pod {pod.name} is not ready, and its node {pod.node} is cordoned, unwell or gone."
            return progress.stall("NodeUnavailable", message)
    unschedulable = next((pod.unschedulable for pod in pods if pod.unschedulable), None)
    if unschedulable is None or any(pod.node and not pod.gets_traffic for pod in pods):
        return progress
    if _is_draining(world):
        return replacing(goal)
    return progress.held_by(_why_unschedulable(world, goal, place, unschedulable), world)


def replacing(goal: Revision) -> Progress:
    return Progress(Phase.STARTING, "Replacing", f"An old pod is stopping to make room for revision {goal.id}.")


def _is_draining(world: World) -> bool:
    stopping = any(pod.terminating and world.is_open(pod.node) for pod in world.observed.pods)
    sets = world.observed.replica_sets.values()
    about_to_stop = sum(pod.gets_traffic for pod in world.pods) > world.spec.replicas
    return stopping or about_to_stop or any(each.replicas < len(world.pods_of(each.revision)) for each in sets)


def _why_unschedulable(world: World, goal: Revision, place: Place, scheduler: Obstacle) -> Obstacle | None:
    nodes = suitable_nodes(world, goal, place.pin)
    if place.pin in world.observed.nodes and not world.is_open(place.pin):
        message = f"Node {place.pin}, which holds the claim, is cordoned or unwell: uncordon it, or finish its drain."
        obstacle = Obstacle("NodeUnavailable", message)
    elif not suitable_nodes(world, goal):
        obstacle = no_matching_node(world, goal)
    elif place.pin and any(pod.node for pod in world.pods_of(goal.id)):
        obstacle = needs_shared_storage(place.pin, goal)
    elif any(node.has_room(goal.demand) for node in nodes):
        # The scheduler has yet to notice, or objects to something that only it knows.
        message = f"The scheduler cannot place revision {goal.id}: {scheduler.message}"
        return (
            None
            if "Insufficient" in scheduler.message and not _is_overdue(world, scheduler)
            else replace(scheduler, message=message)
        )
    else:
        where = f"Node {place.pin}, which holds the claim, has no" if place.pin else "No node has"
        advice = "Free some, or add a node."
        if world.spec.rollout.strategy == "Surge" and any(pod.serving and pod.node for pod in world.pods):
            advice = "Free some, or write rollout.strategy: Auto to stop an old pod first."
        message = f"{where} room for a pod with {goal.demand}. {advice} The scheduler says: {scheduler.message}"
        obstacle = replace(scheduler, message=message)
    return replace(obstacle, since=scheduler.since)


def _is_overdue(world: World, scheduler: Obstacle) -> bool:
    return scheduler.since is not None and world.now >= scheduler.since + parse_duration(
        world.spec.rollout.start_timeout
    )
