"""Offers the checkpoint that a poll found as a candidate, and words the Following condition."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from dflash_operator.api import reasons
from dflash_operator.api.reports import LookReport
from dflash_operator.api.status import LastLook, Phase
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.revision import Checkpoint, Revision, Stage
from dflash_operator.rollout.model.step import Progress, Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import follow_interval, with_same_content
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.thresholds import have_changed
from dflash_operator.rollout.policy.tombstones import was_rejected
from dflash_operator.rollout.policy.verdicts import reopened, without_fetch
from dflash_operator.rollout.stages.following.polling import LONGEST_PAUSE_AFTER_TROUBLE, Polls, keep_polling
from dflash_operator.rollout.stages.following.room import ROOM_POLL
from dflash_operator.rollout.stages.preflight import forbidden_host_access, run_preflight


@dataclass(frozen=True)
class Following:
    holds: bool | None
    """Whether new checkpoints can come in."""
    reason: str
    message: str
    step: Step = field(default_factory=Step)
    ended_jobs: tuple[str, ...] = ()
    """Jobs that are kept for their reports. Nothing waits for them."""
    last_poll: LastLook | None = None
    rejected_checkpoint: str | None = None
    wake_at: datetime | None = None


def follow(
    world: World, targets: Targets, desired_progress: Progress | None, stable_progress: Progress | None
) -> Following | None:
    """Poll the drafter's source and offer new checkpoints, unless a rollout that the user asked for goes first."""
    drafter, interval, desired = world.setup.drafter, follow_interval(world), targets.desired
    if drafter is None or interval is None:
        return None
    if (until := _paused_until(world, targets, desired_progress)) or desired is None:
        return Following(None, "Paused", f"The source is not polled until {until}.")
    if forbidden := forbidden_host_access(world):
        return Following(False, forbidden.reason, forbidden.message)
    polls = keep_polling(world, drafter, interval)
    result = _answer(world, targets, desired, polls, _is_busy(world, targets, desired_progress, stable_progress))
    if result.holds is False:
        # Poll again soon: the checkpoint may be gone, for example if a trainer has overwritten its folder.
        polls = keep_polling(world, drafter, min(interval, LONGEST_PAUSE_AFTER_TROUBLE))
    if targets.candidate and desired_progress and not result.step.jobs:
        message = f"Checkpoint {_short(desired.record.commits[1])}: {desired_progress.message}"
        result = Following(not desired_progress.stalled, desired_progress.reason, message, result.step)
    next_room_check = world.now + ROOM_POLL if desired.room_hold else None
    last, report = polls.last, polls.report
    seen = LastLook(commit=report.commit, at=last.ended_at) if last and last.ended_at and report else None
    return replace(
        result,
        step=result.step | polls.step,
        ended_jobs=(last.name,) if last else (),
        last_poll=seen or world.resource.status.last_look,
        wake_at=min(filter(None, (polls.next_at, next_room_check)), default=None),
    )


def withdraw_stale_offers(world: World, targets: Targets) -> Step:
    """Withdraw an untried checkpoint when there is a newer one, the spec is edited, or following is turned off."""
    current = targets.desired if follow_interval(world) else None
    stale = (each for each in world.revisions if each.is_offered and each is not current)
    return do(*map(_withdraw, stale))


def _withdraw(revision: Revision) -> UpdateRevision:
    jobs = without_fetch(revision.state.jobs)
    return UpdateRevision(revision, revision.state.replace(checkpoint=Checkpoint.WITHDRAWN, room_hold=None, jobs=jobs))


def _paused_until(world: World, targets: Targets, desired_progress: Progress | None) -> str | None:
    """Say what following waits for. A rollout that the user asked for goes first, and no checkpoint replaces it."""
    if world.spec.suspend:
        return "spec.suspend is false again"
    if targets.hold:
        return "you edit the spec or ask for a retry"
    if targets.desired and _was_stopped_by_a_person(targets.desired) and not world.retry_is_pending:
        return "you apply a new revision or ask for a retry"
    candidate = targets.candidate
    is_users = candidate is not None and not candidate.is_offered and bool(desired_progress or world.spec.replicas)
    must_wait = is_users or world.retry_is_pending or not targets.desired
    return "the spec's own revision has its verdict" if must_wait else None


def _was_stopped_by_a_person(revision: Revision) -> bool:
    """The next checkpoint would undo a rollback, or bring back an aborted edit. An aborted checkpoint stops nothing."""
    state = revision.state
    return state.was_rejected_at(Stage.ROLLBACK) or (state.was_rejected_at(Stage.ABORT) and not state.checkpoint)


def _is_busy(
    world: World, targets: Targets, desired_progress: Progress | None, stable_progress: Progress | None
) -> bool:
    """Whether a new checkpoint must wait. Otherwise a fast trainer could replace each one before its verdict."""
    if any(progress and not progress.stalled for progress in (desired_progress, stable_progress)):
        return True
    is_failing = world.failed_revision_serves or not any(pod.gets_traffic for pod in world.pods)
    stable, candidate = targets.stable, targets.candidate
    can_be_held = stable is not None and (
        (desired_progress and candidate and candidate.id in world.observed.replica_sets)
        or (stable_progress and not targets.is_last_fallback(stable))
    )
    return bool(is_failing and can_be_held)


def _answer(world: World, targets: Targets, desired: Revision, polls: Polls, is_busy: bool) -> Following:
    source, report = world.setup.sources["drafter"].location, polls.report
    if polls.trouble:
        progress = Progress(Phase.CHECKING, "Looking", "").blocked_by(polls.trouble, world)
        if progress.stalled:
            return Following(False, progress.reason, f"Cannot poll {source}, and will try again: {progress.message}")
    if report is None:
        return Following(None, "Looking", f"Polling {source}.")
    if report.unfinished:
        message = f"Waiting for {source} to hold a whole checkpoint: {report.unfinished}."
        return Following(True, "CheckpointIncomplete", message)
    known = with_same_content(world, desired.record.target.commit, report.commit, report.content)
    rejection = known.state.rejection if known else None
    if known is desired and not rejection:
        return Following(True, reasons.UP_TO_DATE, f"Revision {desired.id} has the latest checkpoint of {source}.")
    latest, next_one = f"The latest checkpoint, {_short(report.commit)},", "Waiting for the next one."
    if known and rejection and not have_changed(rejection.thresholds, world.spec):
        message = f"{latest} is rejected. {next_one} {rejection.message}"
        return Following(True, reasons.CHECKPOINT_REJECTED, message, rejected_checkpoint=known.id)
    if known is None and was_rejected(world, desired.record.target.commit, report):
        return Following(True, reasons.CHECKPOINT_REJECTED, f"{latest} was rejected earlier. {next_one}")
    if is_busy:
        return Following(True, "CheckpointQueued", f"{latest} waits for the rollout that is under way.")
    return _offer(world, targets, desired, known, report)


def _offer(world: World, targets: Targets, desired: Revision, known: Revision | None, report: LookReport) -> Following:
    checking = Progress(Phase.CHECKING, "Checking", "Preflight is checking its files.")
    # A rejected revision's models may have been pruned, and a folder has only its present fingerprint.
    if known and (known.state.rejection is None or known.record.commits[1] == report.commit):
        step = do(_offered_again(world, targets, known))
    else:
        commits = {"target": desired.record.target.commit, "drafter": report.commit}
        step = run_preflight(world, commits, checking, as_checkpoint=True)
    progress = step.progress or checking
    message = f"Checkpoint {_short(report.commit)}: {progress.message}"
    return Following(not progress.stalled, progress.reason, message, replace(step, progress=None))


def _offered_again(world: World, targets: Targets, known: Revision) -> UpdateRevision:
    """Offer a known revision again: the source went back to it, or a threshold that rejected it has changed."""
    state = reopened(known.state) if known.state.rejection else known.state
    state = state.replace(sources=sorted({*state.sources, *world.setup.source_names}))
    offered = state if known is targets.stable else state.replace(checkpoint=Checkpoint.OFFERED)
    return UpdateRevision(known, offered, world.next_number)


def _short(commit: str | None) -> str:
    return (commit or "")[:10]
