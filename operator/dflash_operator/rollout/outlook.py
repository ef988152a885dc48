"""Where the resource stands, in one phase, reason and message."""

from dataclasses import dataclass
from enum import Enum, auto

from dflash_operator.api.names import RETRY_ANNOTATION, SHORT_NAME
from dflash_operator.api.status import Phase
from dflash_operator.rollout.ladder import Course
from dflash_operator.rollout.revision import Rejection, Revision, Stage
from dflash_operator.rollout.step import Progress
from dflash_operator.rollout.world import World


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
    wanted = course.wanted
    if forward:
        return _under_way(forward)
    if wanted and wanted.state.rejection:
        return _after_rejection(world, course, wanted.state.rejection, back)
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


def _under_way(progress: Progress) -> Outlook:
    standing = Standing.STALLED if progress.stalled else Standing.RECONCILING
    return Outlook(standing, progress.phase, progress.reason, progress.message)


def _after_rejection(world: World, course: Course, rejection: Rejection, back: Progress | None) -> Outlook:
    safe, resource = course.safe, world.resource
    advice = (
        "Fix the spec and apply it, or try again with: kubectl annotate --overwrite"
        f" -n {resource.namespace} {SHORT_NAME} {resource.name} {RETRY_ANNOTATION}=$(date +%s)"
    )
    if course.safe_rung is None:
        message = f"{rejection.message} There is nothing to fall back to. {advice}"
        return Outlook(Standing.STALLED, Phase.FAILED, rejection.reason, message)
    if safe is None or (back and (back.stalled or not _has_taken_over(world, safe))):
        return _rolling_back(course, rejection, back)
    # The guard may since have rejected the revision that was rolled back to.
    later = (r.state.rejection for r in world.promoted if r is not course.wanted and r.state.rejection)
    evidence = " ".join([rejection.message, *[each.message for each in later if each.at > rejection.at][:1]])
    if rejection.stage is Stage.PREFLIGHT and safe.state.promoted_at and safe.state.promoted_at <= rejection.at:
        message = f"{evidence} Revision {safe.id} stays in service. {advice}"
        return Outlook(Standing.STALLED, Phase.REFUSED, rejection.reason, message)
    message = f"{evidence} It was rolled back to revision {safe.id} ({_method(safe)}). {advice}"
    return Outlook(Standing.STALLED, Phase.ROLLED_BACK, rejection.reason, message)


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
