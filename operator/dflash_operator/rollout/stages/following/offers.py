"""drafter.followInterval: from what a look has seen to a candidate, and what to say about it."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from dflash_operator.api.reports import LookReport
from dflash_operator.api.status import LastLook, Phase
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.jobs import CheckJob, job_name
from dflash_operator.rollout.model.revision import Checkpoint, Revision, State
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import follow_interval, with_same_content
from dflash_operator.rollout.policy.fallbacks import Course
from dflash_operator.rollout.policy.thresholds import have_changed
from dflash_operator.rollout.policy.tombstones import was_rejected
from dflash_operator.rollout.policy.verdicts import reopened, without_fetch
from dflash_operator.rollout.stages.following.polling import LONGEST_PAUSE_AFTER_TROUBLE, Looks, keep_looking
from dflash_operator.rollout.stages.following.room import ROOM_POLL
from dflash_operator.rollout.stages.preflight import (
    forbidden_by_the_site,
    next_number,
    node_with_the_sources,
    record_report,
)

CHECKPOINT_REJECTED = "CheckpointRejected"
UP_TO_DATE = "UpToDate"


@dataclass(frozen=True)
class Following:
    holds: bool | None
    """Whether new checkpoints can come in."""
    reason: str
    message: str
    step: Step = field(default_factory=Step)
    ended_jobs: tuple[str, ...] = ()
    """Kept for their reports; nothing waits for them."""
    last_look: LastLook | None = None
    wake_at: datetime | None = None


def follow(world: World, course: Course, forward: Progress | None, back: Progress | None) -> Following | None:
    drafter, interval, wanted = world.setup.drafter, follow_interval(world), course.wanted
    if drafter is None or interval is None:
        return None
    if (until := _paused_until(world, course, forward)) or wanted is None:
        return Following(None, "Paused", f"No checkpoint is looked for until {until}.")
    if forbidden := forbidden_by_the_site(world):
        return Following(False, forbidden.reason, forbidden.message)
    looks = keep_looking(world, drafter, interval)
    news = _answer(world, course, wanted, looks, _is_busy(world, course, forward, back))
    if news.holds is False:
        # What was seen may be gone, as when a trainer has written to its folder since.
        looks = keep_looking(world, drafter, min(interval, LONGEST_PAUSE_AFTER_TROUBLE))
    if course.candidate and forward and not news.step.jobs:
        told = f"Checkpoint {_short(wanted.record.commits[1])}: {forward.message}"
        news = Following(not forward.stalled, forward.reason, told, news.step)
    next_poll = world.now + ROOM_POLL if wanted.shelving else None
    last, report = looks.last, looks.report
    seen = LastLook(commit=report.commit, at=last.ended_at) if last and last.ended_at and report else None
    return replace(
        news,
        step=news.step | looks.step,
        ended_jobs=(last.name,) if last else (),
        last_look=seen or world.resource.status.last_look,
        wake_at=min(filter(None, (looks.next_at, next_poll)), default=None),
    )


def withdraw_stale_offers(world: World, course: Course) -> Step:
    """A checkpoint that has not been tried gives way to a newer one, to an edit, and to the end of following."""
    current = course.wanted if follow_interval(world) else None
    stale = (each for each in world.revisions if each.is_offered and each is not current)
    return do(*(UpdateRevision(each, _withdrawn(each.state)) for each in stale))


def _withdrawn(state: State) -> State:
    return state.replace(checkpoint=Checkpoint.WITHDRAWN, shelving=None, jobs=without_fetch(state.jobs))


def _paused_until(world: World, course: Course, forward: Progress | None) -> str | None:
    """What the user asked for goes first: a checkpoint must not take its place, since it has fewer rights."""
    if world.spec.suspend:
        return "spec.suspend is false again"
    if course.parking:
        return "you edit the spec or ask for a retry"
    candidate = course.candidate
    is_users = candidate is not None and not candidate.is_offered and bool(forward or world.spec.replicas)
    return (
        "the spec's own revision has its verdict" if is_users or world.retry_is_pending or not course.wanted else None
    )


def _is_busy(world: World, course: Course, forward: Progress | None, back: Progress | None) -> bool:
    """A fast trainer must not keep every checkpoint from its verdict, nor one that is stuck from being set aside."""
    if any(progress and not progress.stalled for progress in (forward, back)):
        return True
    does_harm = world.failed_revision_serves or not any(pod.gets_traffic for pod in world.pods)
    safe, candidate = course.safe, course.candidate
    has_a_way_out = safe is not None and (
        (forward and candidate and candidate.id in world.observed.replica_sets)
        or (back and not course.is_last_rung(safe))
    )
    return bool(does_harm and has_a_way_out)


def _answer(world: World, course: Course, wanted: Revision, looks: Looks, is_busy: bool) -> Following:
    source, report = world.setup.sources["drafter"].location, looks.report
    if looks.trouble:
        progress = Progress(Phase.CHECKING, "Looking", "").held_by(looks.trouble, world)
        if progress.stalled:
            return Following(False, progress.reason, f"Cannot look at {source}, and will try again: {progress.message}")
    if report is None:
        return Following(None, "Looking", f"Looking at {source}.")
    if report.unfinished:
        message = f"Waiting for {source} to hold a whole checkpoint: {report.unfinished}."
        return Following(True, "CheckpointIncomplete", message)
    known = with_same_content(world, wanted.record.target.commit, report.commit, report.content)
    rejection = known.state.rejection if known else None
    if known is wanted and not rejection:
        return Following(True, UP_TO_DATE, f"Revision {wanted.id} has the latest checkpoint of {source}.")
    latest, next_one = f"The latest checkpoint, {_short(report.commit)},", "and the next one is waited for."
    if rejection and not have_changed(rejection.thresholds, world.spec):
        return Following(True, CHECKPOINT_REJECTED, f"{latest} is rejected, {next_one} {rejection.message}")
    if known is None and was_rejected(world, wanted.record.target.commit, report):
        return Following(True, CHECKPOINT_REJECTED, f"{latest} was rejected long ago, {next_one}")
    if is_busy:
        return Following(True, "CheckpointQueued", f"{latest} waits for the rollout that is under way.")
    return _offer(world, course, wanted, known, report)


def _offer(world: World, course: Course, wanted: Revision, known: Revision | None, report: LookReport) -> Following:
    checking = Progress(Phase.CHECKING, "Checking", "Preflight is checking its files.")
    # A rejected revision's models may have been pruned, and a folder has only its present fingerprint.
    if known and (known.state.rejection is None or known.record.commits[1] == report.commit):
        step = do(_offered_again(world, course, known))
    else:
        commits = {"target": wanted.record.target.commit, "drafter": report.commit}
        request = CheckJob(world.setup, commits, world.resource.retry, node_with_the_sources(world))
        if checked := message_of(world, request).check:
            step = record_report(world, checked, job_name(world, request), as_checkpoint=True)
        else:
            step = run_job(world, request, checking)
    progress = step.progress or checking
    message = f"Checkpoint {_short(report.commit)}: {progress.message}"
    return Following(not progress.stalled, progress.reason, message, replace(step, progress=None))


def _offered_again(world: World, course: Course, known: Revision) -> UpdateRevision:
    """The source went back to it, or a threshold that it was rejected by has changed."""
    state = reopened(known.state) if known.state.rejection else known.state
    state = state.replace(sources=sorted({*state.sources, *world.setup.source_names}))
    offered = state if known is course.safe else state.replace(checkpoint=Checkpoint.OFFERED)
    return UpdateRevision(known, offered, next_number(world))


def _short(commit: str | None) -> str:
    return (commit or "")[:10]
