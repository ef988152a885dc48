"""What each part of the planner returns, and how a part follows a Job."""

from dataclasses import dataclass
from datetime import timedelta

from dflash_operator.api.reports import FetchProgress, JobMessage
from dflash_operator.api.status import Phase
from dflash_operator.rollout.actions import Action, CreateJob, DeleteJob
from dflash_operator.rollout.jobs import JobRequest, job_name
from dflash_operator.rollout.world import Obstacle, World

# Flux and Helm give up at the first sight of Stalled, so what often passes by itself gets this long to do so.
_OBSTACLE_GRACE = timedelta(seconds=10)
_JOB_RETRY_PAUSE = timedelta(minutes=1)


@dataclass(frozen=True)
class Progress:
    """What is being waited for."""

    phase: Phase
    reason: str
    message: str
    stalled: bool = False
    fetch: FetchProgress | None = None

    def stall(self, reason: str, message: str) -> "Progress":
        return Progress(self.phase, reason, message, stalled=True)

    def held_by(self, obstacle: Obstacle | None, world: World) -> "Progress":
        if obstacle is None or (obstacle.since and world.now < obstacle.since + _OBSTACLE_GRACE):
            return self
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
    if job is None:
        return Step((CreateJob(name, request),), progress, (name,))
    if job.message and job.message.fault and not job.progress:
        log = f"kubectl logs -n {world.resource.namespace} job/{name}"
        progress = progress.stall(job.message.fault.reason, f"{job.message.fault.message} (will be retried; {log})")
    if job.ended_at and world.now >= job.ended_at + _JOB_RETRY_PAUSE:
        return Step((DeleteJob(name),), progress, (name,))
    return Step((), progress.held_by(job.obstacle, world), (name,))
