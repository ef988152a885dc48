"""Runs the poll Jobs. The last one that ended holds the time and the result, so an empty poll stores nothing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from dflash_operator.api.reports import LookReport
from dflash_operator.api.spec import Drafter
from dflash_operator.api.uri import RegistryArtifact
from dflash_operator.rollout.model.actions import CreateJob
from dflash_operator.rollout.model.jobs import PollJob, job_name
from dflash_operator.rollout.model.observed import Job
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.step import Step
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.stages.preflight import node_with_the_sources

_LONGEST_SETTLE = timedelta(minutes=1)
LONGEST_PAUSE_AFTER_TROUBLE = timedelta(minutes=5)
# Not zero, in case pods are collected as soon as they end.
_PAUSE_AFTER_A_LOST_REPORT = timedelta(seconds=30)
_MOST_KNOWN = 8


@dataclass(frozen=True)
class Polls:
    step: Step
    last: Job | None
    """The latest one that has ended."""
    trouble: Obstacle | None
    next_at: datetime | None

    @property
    def report(self) -> LookReport | None:
        return _report_of(self.last)


def keep_polling(world: World, drafter: Drafter, interval: timedelta) -> Polls:
    """Start a poll when one is due. Two Job names take turns, so that the last result stays while the next runs."""
    contents = (revision.record.drafter.content for revision in world.revisions if revision.record.drafter)
    known = tuple(dict.fromkeys(filter(None, contents)))[:_MOST_KNOWN]
    # A push to a registry is atomic.
    settle = timedelta() if isinstance(drafter.location, RegistryArtifact) else min(interval, _LONGEST_SETTLE)
    node = node_with_the_sources(world)
    requests = {
        job_name(world, each): each for turn in (0, 1) for each in [PollJob(drafter, turn, known, settle, node)]
    }
    jobs = [world.observed.jobs[name] for name in requests if name in world.observed.jobs]
    last = max((job for job in jobs if job.ended_at), key=lambda job: job.created_at, default=None)
    trouble = _trouble(world, last) if last else None
    if running := next((job for job in jobs if not job.ended_at), None):
        return Polls(Step(jobs=(running.name,)), last, running.obstacle or trouble, None)
    if last and last.ended_at:
        report = _report_of(last)
        pause = interval if report and not report.unfinished else min(interval, LONGEST_PAUSE_AFTER_TROUBLE)
        pause = min(pause, _PAUSE_AFTER_A_LOST_REPORT) if last.report_is_lost else pause
        if world.now < last.ended_at + pause:
            return Polls(Step(), last, trouble, last.ended_at + pause)
    # With both names taken, cleanup is deleting the older Job.
    name = next((name for name in requests if name not in world.observed.jobs), None)
    return Polls(Step((CreateJob(name, requests[name]),), jobs=(name,)) if name else Step(), last, trouble, None)


def _report_of(job: Job | None) -> LookReport | None:
    return job.message.look if job and job.message else None


def _trouble(world: World, job: Job) -> Obstacle | None:
    if _report_of(job) or job.report_is_lost:
        return None
    if job.message and (fault := job.message.fault):
        return Obstacle(fault.reason, f"{fault.message}.")
    advice = f"see kubectl describe job -n {world.resource.namespace} -l app.kubernetes.io/component={PollJob.kind}"
    return Obstacle("LookFailed", f"The Job gave no report: {advice}.")
