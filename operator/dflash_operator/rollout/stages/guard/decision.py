"""What a check of a revision in service decides, and the rejection that all checks share."""

from dataclasses import dataclass, field

from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision, State
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import fallback_chain


@dataclass(frozen=True)
class Decision:
    step: Step = field(default_factory=Step)
    alarm: Obstacle | None = None
    """For the Degraded condition."""


def why_only_reported(world: World) -> str | None:
    if world.spec.suspend:
        return "Nothing is done, since the resource is suspended."
    return "Nothing is done, since guard.mode is Observe." if world.spec.guard.mode == "Observe" else None


def reject_if_replaceable(world: World, revision: Revision, rejected: State) -> Step | None:
    """Store the rejection, unless nothing could serve in the revision's place."""
    if revision is world.promoted[0] and not any(entry.usable for entry in fallback_chain(world, revision, rejected)):
        return None
    return do(UpdateRevision(revision, rejected))


def nothing_left(revision: Revision) -> str:
    advice = ": add {method: none} to speculation.fallbacks" if revision.speculates else ""
    return f"It stays, since nothing is left to fall back to{advice}."


def with_stall(alarm: Obstacle, step: Step) -> Decision:
    """Move what the step waits for into the alarm. The revision still serves, so its rollout is not stalled."""
    if step.progress and step.progress.stalled:
        alarm = Obstacle(
            alarm.reason, f"{alarm.message} That is held up ({step.progress.reason}): {step.progress.message}"
        )
    return Decision(Step(step.actions, jobs=step.jobs, takeovers=step.takeovers), alarm)
