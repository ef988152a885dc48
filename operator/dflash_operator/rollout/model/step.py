"""What each stage returns to the planner, and how a stage runs a Job."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce

from dflash_operator.api.reports import FetchProgress, JobMessage
from dflash_operator.api.status import Phase, StalledJob
from dflash_operator.rollout.model.actions import Action, CreateJob, DeleteJob
from dflash_operator.rollout.model.jobs import JobRequest, job_name
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.world import World

_JOB_RETRY_PAUSE = timedelta(minutes=1)


@dataclass(frozen=True)
class Progress:
    """What a rollout is waiting for."""

    phase: Phase
    reason: str
    message: str
    stalled: bool = False
    fetch: FetchProgress | None = None
    idle: bool = False
    """The wait may last for days, so the cluster is not polled for it."""
    job: StalledJob | None = None
    wake_at: datetime | None = None
    """When an idle wait ends."""

    def stall(self, reason: str, message: str) -> "Progress":
        return Progress(self.phase, reason, message, stalled=True)

    def blocked_by(self, obstacle: Obstacle | None, world: World) -> "Progress":
        """Stall on the obstacle, or only mention it while it may still pass by itself."""
        if obstacle is None:
            return self
        if world.may_pass(obstacle):
            return replace(self, message=f"{self.message} {obstacle.message}")
        return self.stall(obstacle.reason, obstacle.message)


@dataclass(frozen=True)
class Step:
    actions: tuple[Action, ...] = ()
    progress: Progress | None = None
    jobs: tuple[str, ...] = ()
    """Names of the Jobs that it still needs."""
    takeovers: tuple[str, ...] = ()
    """The revisions for which it is about to stop a pod."""

    def __or__(self, other: "Step") -> "Step":
        progress, takeovers = self.progress or other.progress, self.takeovers + other.takeovers
        return Step(self.actions + other.actions, progress, self.jobs + other.jobs, takeovers)

    @staticmethod
    def of(*steps: "Step") -> "Step":
        return reduce(Step.__or__, steps)

    @property
    def needs_polling(self) -> bool:
        return bool(self.jobs or self.takeovers or (self.progress and not self.progress.idle))


def do(*actions: Action) -> Step:
    return Step(actions)


def waiting(progress: Progress) -> Step:
    return Step(progress=progress)


def message_of(world: World, request: JobRequest) -> JobMessage:
    job = world.observed.jobs.get(job_name(world, request))
    return job.message if job and job.message else JobMessage()


def run_job(world: World, request: JobRequest, progress: Progress) -> Step:
    """Keep a Job running until it reports. It retries by itself with backoff, and is created again if it gives up."""
    name = job_name(world, request)
    job = world.observed.jobs.get(name)
    if job and job.progress:
        return Step((), progress, (name,))
    # A Job that was created again has not yet shown that its fault is over, so the stall goes on.
    stalled = world.resource.status.stalled_job
    stalled = stalled if stalled and stalled.name == name else None
    if job and (fault := job.fault):
        message = f"{fault.message} (will be retried; kubectl logs -n {world.resource.namespace} job/{name})"
        obstacle = Obstacle(fault.reason, message, job.created_at)
        if stalled or not world.may_pass(obstacle):
            stalled = StalledJob(name=name, reason=fault.reason, message=message)
        progress = progress.blocked_by(obstacle, world)
    if stalled:
        progress = replace(progress.stall(stalled.reason, stalled.message), job=stalled)
    if job is None:
        return Step((CreateJob(name, request),), progress, (name,))
    if job.ended_at and world.now >= job.ended_at + _JOB_RETRY_PAUSE:
        return Step((DeleteJob(name),), progress, (name,))
    return Step((), progress.blocked_by(None if job.ended_at else job.obstacle, world), (name,))
