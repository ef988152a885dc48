"""What each part of the planner returns, and how a part follows a Job."""

from dataclasses import dataclass, replace
from datetime import timedelta

from dflash_operator.api.reports import FetchProgress, JobMessage
from dflash_operator.api.status import ConditionType, Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.actions import Action, CreateJob, DeleteJob
from dflash_operator.rollout.model.jobs import JobRequest, job_name
from dflash_operator.rollout.model.world import Obstacle, World

_JOB_RETRY_PAUSE = timedelta(minutes=1)


@dataclass(frozen=True)
class Progress:
    """What is being waited for."""

    phase: Phase
    reason: str
    message: str
    stalled: bool = False
    fetch: FetchProgress | None = None
    idle: bool = False
    """It may last for days, so it is not worth looking at every few seconds."""

    def stall(self, reason: str, message: str) -> "Progress":
        return Progress(self.phase, reason, message, stalled=True)

    def held_by(self, obstacle: Obstacle | None, world: World) -> "Progress":
        if obstacle is None:
            return self
        if obstacle.since and world.now < obstacle.since + parse_duration(world.site.stall_after):
            return replace(self, message=f"{self.message} {obstacle.message}")
        return self.stall(obstacle.reason, obstacle.message)


@dataclass(frozen=True)
class Step:
    actions: tuple[Action, ...] = ()
    progress: Progress | None = None
    jobs: tuple[str, ...] = ()
    """Names of the Jobs that it still needs."""

    def __or__(self, other: "Step") -> "Step":
        return Step(self.actions + other.actions, self.progress or other.progress, self.jobs + other.jobs)


def do(*actions: Action) -> Step:
    return Step(actions)


def waiting(progress: Progress) -> Step:
    return Step(progress=progress)


def message_of(world: World, request: JobRequest) -> JobMessage:
    job = world.observed.jobs.get(job_name(world, request))
    return job.message if job and job.message else JobMessage()


def run_job(world: World, request: JobRequest, progress: Progress) -> Step:
    """Keep the Job going until it reports. It retries by itself with backoff; when it gives up, it is made anew."""
    name = job_name(world, request)
    job = world.observed.jobs.get(name)
    note = f"(will be retried; kubectl logs -n {world.resource.namespace} job/{name})"
    if job and job.progress:
        return Step((), progress, (name,))
    # A Job that was made anew has not yet shown that its predecessor's fault is over.
    earlier = world.resource.status.condition(ConditionType.STALLED)
    recurs = earlier is not None and note in earlier.message
    if job and job.message and (fault := job.message.fault):
        obstacle = Obstacle(fault.reason, f"{fault.message} {note}", None if recurs else job.created_at)
        progress = progress.held_by(obstacle, world)
    elif earlier and recurs:
        progress = progress.stall(earlier.reason, earlier.message.partition(note)[0] + note)
    if job is None:
        return Step((CreateJob(name, request),), progress, (name,))
    if job.ended_at and world.now >= job.ended_at + _JOB_RETRY_PAUSE:
        return Step((DeleteJob(name),), progress, (name,))
    return Step((), progress.held_by(job.obstacle, world), (name,))
