"""Checks that what a revision needs to start is still there, and has a damaged store repaired.

It runs before a pod that answers is stopped, and before a crash counts against a revision.
"""

from datetime import timedelta

from dflash_operator.api import reasons
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import CreateJob, DeletePod, UpdateRevision
from dflash_operator.rollout.model.jobs import VerifyJob, job_name
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.crashes import crashed_before_repair
from dflash_operator.rollout.stages.takeover import hand_over, was_checked

# A Job that cannot run must not put off the verdict on an engine that is down.
_LONGEST_WAIT_AFTER_A_CRASH = timedelta(minutes=2)
# An engine that keeps crashing has its store checked again this often, without interrupting what the status says.
_ANSWER_HOLDS = timedelta(minutes=10)
_CRASHES_WORTH_A_WAIT = 3


def stop_for(world: World, leaving: Pod, revision: Revision, stop: Step, *, needs_prompts: bool = False) -> Step:
    """Take the step that stops a pod, once the revision that replaces it is known to be able to start there."""
    if leaving.ready and not was_checked(world, leaving, revision):
        request = VerifyJob(revision, leaving.node, leaving.uid, needs_prompts)
        if not message_of(world, request).fetch:
            message = f"Checking that revision {revision.id} can start, before pod {leaving.name} is stopped."
            return _repair(world, request) or run_job(world, request, Progress(Phase.STARTING, "Verifying", message))
        return hand_over(world, leaving, revision, stop, checked=True) | Step(jobs=(job_name(world, request),))
    return hand_over(world, leaving, revision, stop)


def unless_store_is_damaged(world: World, revision: Revision, pod: Pod, verdict: Step) -> Step:
    """Take the verdict on a pod that is down, once the store is known not to be the cause."""
    if pod.crash is None:
        return verdict
    if crashed_before_repair(revision, pod):
        # A new pod starts at once and with no crashes on its record.
        return hand_over(world, pod, revision, do(DeletePod(pod)))
    request = VerifyJob(revision, pod.node, pod.uid)
    if repair := _repair(world, request):
        return repair
    name = job_name(world, request)
    job = world.observed.jobs.get(name)
    if job and job.message and job.ended_at and world.now >= job.ended_at + _ANSWER_HOLDS:
        return verdict  # The Job is deleted, and runs again.
    since = min(filter(None, (job.created_at if job else None, pod.crash.at)), default=world.now)
    has_waited = pod.restarts > _CRASHES_WORTH_A_WAIT or world.now >= since + _LONGEST_WAIT_AFTER_A_CRASH
    if has_waited or (job and job.message):
        return verdict | Step(() if job else (CreateJob(name, request),), jobs=(name,))
    message = f"The engine of pod {pod.name} has crashed. Checking whether the model store is the cause."
    return run_job(world, request, Progress(Phase.STARTING, "Verifying", message))


def _repair(world: World, request: VerifyJob) -> Step | None:
    """Mark damaged models as not stored, so that they are fetched again."""
    fault, state = message_of(world, request).fault, request.revision.state
    if fault is None or fault.reason != reasons.STORE_DAMAGED:
        return None
    repair = state.next_repair(world.now, fault.message)
    return do(UpdateRevision(request.revision, state.replace(stored=None, repair=repair)))
