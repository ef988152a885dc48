"""Where the resource stands, in one phase, reason and message."""

from dataclasses import dataclass
from enum import Enum, auto

from dflash_operator.api.names import RETRY_ANNOTATION, SHORT_NAME
from dflash_operator.api.status import ConditionType, Phase
from dflash_operator.rollout.model.revision import Rejection, Revision, Stage
from dflash_operator.rollout.model.step import Progress
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import serves_in_full
from dflash_operator.rollout.policy.fallbacks import Course


class Standing(Enum):
    READY = auto()
    RECONCILING = auto()
    STALLED = auto()


@dataclass(frozen=True)
class Outlook:
    standing: Standing
    phase: Phase
    reason: str
    message: str


def outlook_of(world: World, course: Course, forward: Progress | None, back: Progress | None) -> Outlook:
    return _beside_checkpoints(world, course, back) or _towards_the_spec(world, course, forward, back)


def _beside_checkpoints(world: World, course: Course, back: Progress | None) -> Outlook | None:
    """The spec asks for the latest checkpoint that passes, so one that has not is for Following to tell of."""
    safe, candidate = course.safe, course.candidate
    if safe is None or safe is not course.base or world.retry_is_pending or course.parking:
        return None
    if _only_checkpoints_come_and_go(world, safe, candidate):
        return Outlook(Standing.READY, Phase.SERVING, "Serving", _serves(safe))
    if back and (rejection := _leaving_checkpoint(world)):
        return _rolling_back(course, rejection, back)
    return _under_way(back) if back and candidate else None


def _towards_the_spec(world: World, course: Course, forward: Progress | None, back: Progress | None) -> Outlook:
    wanted = course.wanted
    if forward:
        return _under_way(forward)
    if wanted and wanted.state.rejection:
        return _after_rejection(world, course, wanted.state.rejection, back)
    if wanted and (parking := course.parking) and wanted is not course.safe:
        message = (
            f"Revision {wanted.id} could not come in, so it was set aside for the sake of service: {parking.message}"
            f" {_advice(world, 'When that is mended, edit the spec')}"
        )
        return Outlook(Standing.STALLED, Phase.ROLLED_BACK, parking.reason, message)
    if back and wanted is course.safe:
        return _under_way(back)
    if wanted and not world.spec.replicas and not back:
        message = f"Revision {wanted.id} is checked and fetched. Raise replicas to start it."
        return Outlook(Standing.READY, Phase.SCALED_TO_ZERO, "ScaledToZero", message)
    if wanted and wanted is course.safe:
        return Outlook(Standing.READY, Phase.SERVING, "Serving", _serves(wanted))
    if back and world.promoted and (rejection := world.promoted[0].state.rejection):
        return _rolling_back(course, rejection, back)
    return _under_way(back or Progress(Phase.CHECKING, "Checking", "Preflight has reported."))


def _only_checkpoints_come_and_go(world: World, safe: Revision, candidate: Revision | None) -> bool:
    others = [(pod, world.revision(pod.revision)) for pod in world.pods if pod.revision != safe.id]
    return (
        bool(world.spec.replicas and (others or candidate))
        and safe in world.promoted[:1]
        and serves_in_full(world, safe)
        and all(not pod.serving and revision and revision.state.checkpoint for pod, revision in others)
    )


def _leaving_checkpoint(world: World) -> Rejection | None:
    revisions = (world.revision(pod.revision) for pod in world.observed.pods)
    return next((r.state.rejection for r in revisions if r and r.state.checkpoint and r.state.rejection), None)


def _under_way(progress: Progress) -> Outlook:
    standing = Standing.STALLED if progress.stalled else Standing.RECONCILING
    return Outlook(standing, progress.phase, progress.reason, progress.message)


def _after_rejection(world: World, course: Course, rejection: Rejection, back: Progress | None) -> Outlook:
    safe, advice = course.safe, _advice(world, "Fix the spec and apply it")
    if course.safe_rung is None:
        message = f"{rejection.message} There is nothing to fall back to. {advice}"
        return Outlook(Standing.STALLED, Phase.FAILED, rejection.reason, message)
    if safe is None:
        return _rolling_back(course, rejection, back)
    was_serving = safe in world.promoted[:1] and safe.state.promoted_at and safe.state.promoted_at <= rejection.at
    if rejection.stage is Stage.PREFLIGHT and was_serving:
        phase, outcome = Phase.REFUSED, f"Revision {safe.id} stays in service."
    else:
        phase, outcome = Phase.ROLLED_BACK, f"It was rolled back to revision {safe.id} ({_method(safe)})."
        # Once that has been said, a pod that restarts is no new rollback.
        if back and not _has_taken_over(world, safe) and not _was_said(world, rejection.message, outcome):
            return _rolling_back(course, rejection, back)
    # The guard may since have rejected the revision that was rolled back to.
    others = (r.state.rejection for r in world.promoted if r is not course.wanted and r.state.rejection)
    later = [each.message for each in others if each.at > rejection.at]
    message = " ".join([rejection.message, *later[:1], outcome, advice])
    if back and back.stalled:
        return Outlook(Standing.STALLED, phase, back.reason, f"{back.message} {message}")
    return Outlook(Standing.STALLED, phase, rejection.reason, message)


def _advice(world: World, first_choice: str) -> str:
    resource = world.resource
    return (
        f"{first_choice}, or try again with: kubectl annotate --overwrite"
        f" -n {resource.namespace} {SHORT_NAME} {resource.name} {RETRY_ANNOTATION}=$(date +%s)"
    )


def _was_said(world: World, *sentences: str) -> bool:
    ready = world.resource.status.condition(ConditionType.READY)
    return ready is not None and all(sentence in ready.message for sentence in sentences)


def _rolling_back(course: Course, rejection: Rejection, back: Progress | None) -> Outlook:
    whither = f" Rolling back to revision {course.safe.id} ({_method(course.safe)})." if course.safe else ""
    if back and back.stalled:
        return Outlook(
            Standing.STALLED, Phase.ROLLING_BACK, back.reason, f"{back.message}{whither} {rejection.message}"
        )
    return Outlook(Standing.RECONCILING, Phase.ROLLING_BACK, rejection.reason, f"{rejection.message}{whither}")


def _has_taken_over(world: World, safe: Revision) -> bool:
    return {pod.revision for pod in world.pods if pod.gets_traffic} == {safe.id}


def _serves(revision: Revision) -> str:
    trial = revision.state.trial
    figures = (
        f" In its trial: {trial.message}, at {trial.tokens_per_second:g} tokens/s."
        if trial and trial.tokens_per_second
        else ""
    )
    return f"Revision {revision.id} is serving ({_method(revision)}).{figures}"


def _method(revision: Revision) -> str:
    return revision.method if revision.speculates else "no speculation"
