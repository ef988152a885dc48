"""Works with Karpenter and the cluster autoscaler, which act only on what pods ask for."""

from dataclasses import replace
from datetime import timedelta

from dflash_operator.rollout.model.actions import CreateJob, DeleteJob
from dflash_operator.rollout.model.jobs import JobRequest, KeepNodeJob, PlaceholderJob, job_name
from dflash_operator.rollout.model.observed import Job
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Progress, Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.placement import Place
from dflash_operator.rollout.policy.shortages import no_room, why_no_node

_LONGEST_BINDING = timedelta(seconds=10)


def wait_for_node(world: World, revision: Revision, place: Place, progress: Progress) -> Step:
    """Keep a placeholder pod pending, with the engine's demands. The node that it gets is where the models go."""
    request = PlaceholderJob(revision, place.volume)
    name = job_name(world, request)
    job = world.observed.jobs.get(name)
    progress = replace(progress, reason="WaitingForNode", message=f"Waiting for a node for revision {revision.id}.")
    if job and (job.ended_at or (job.node and not world.is_open(job.node))):
        return Step((DeleteJob(name),), progress, (name,))
    obstacle = why_no_node(world, revision, job.obstacle if job else None)
    if job and job.node:
        # The scheduler has placed it where the whole pod, with its sidecars, would not fit.
        obstacle = obstacle or no_room(revision)
    obstacle = obstacle and replace(obstacle, since=job.created_at if job else world.now)
    return _keep(world, request) | Step(progress=progress.blocked_by(obstacle, world))


def hold_the_room(world: World, revision: Revision, place: Place) -> Step:
    """Keep the placeholder during the fetch, so that its GPUs are still free afterwards."""
    name = job_name(world, PlaceholderJob(revision, place.volume))
    job, claim = world.observed.jobs.get(name), world.claim_of(revision)
    # The scheduler notes its choice on the claim, and binds the pod only when the volume exists.
    node = job and (job.node or (claim.node if claim else None))
    return Step(jobs=(name,)) if node and node == place.node else Step()


def release_the_room(world: World, revision: Revision, place: Place, fetch: Job) -> Step | None:
    """Delete the revision's own placeholder, if it has one. Another revision may still be waiting with one."""
    name = job_name(world, PlaceholderJob(revision, place.volume))
    if (job := world.observed.jobs.get(name)) is None:
        return None
    # If a pod is deleted while its DRA devices are being bound, the scheduler may not try the next pod for 5 minutes.
    may_be_binding = job.node is None and world.now < (fetch.ended_at or world.now) + _LONGEST_BINDING
    return Step(jobs=(name,)) if may_be_binding and revision.demand.claims else do(DeleteJob(name))


def keep_nodes(world: World, progress: Progress | None) -> Step:
    """Keep a pod on each autoscaled node where an engine is on its way. Between two engines, the node looks empty."""
    if progress is None or progress.stalled:
        return Step()
    needed: set[str | None] = set()
    for each in world.observed.replica_sets.values():
        if each.replicas:
            needed |= {pod.node or each.node for pod in world.pods_of(each.revision) if not pod.gets_traffic}
            needed |= {each.takeover.node} if each.takeover else set()
    nodes = (node for node in needed if node and world.is_healthy(node) and world.observed.nodes[node].autoscaled)
    return Step.of(Step(), *(_keep(world, KeepNodeJob(node)) for node in sorted(nodes)))


def _keep(world: World, request: JobRequest) -> Step:
    name = job_name(world, request)
    return Step(() if name in world.observed.jobs else (CreateJob(name, request),), jobs=(name,))
