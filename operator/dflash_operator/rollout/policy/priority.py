"""Decides who goes first when the candidate and the stable revision both need the store or the GPUs."""

from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Step
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.gates import needs_approval


def fetch_goes_first(stable: Step) -> bool:
    """Whether the candidate waits for the stable fetch, so that both choose one node. A stalled one blocks nothing."""
    return bool(stable.jobs) and not (stable.progress and stable.progress.stalled)


def must_wait(world: World, targets: Targets, candidate: Revision) -> bool:
    return (
        _rollback_goes_first(world, candidate)
        or _service_goes_first(world, targets, candidate)
        or _approved_goes_first(world, targets, candidate)
    )


def is_being_recorded_again(world: World, targets: Targets) -> bool:
    """Whether the serving pods' record was deleted. They keep serving while it is checked and fetched again."""
    serving = {each.revision for each in world.counted_sets if each.serving}
    if targets.desired is None:
        return any(each.revision in serving for each in world.unrecorded)
    return targets.candidate is not None and targets.candidate.id in serving and not targets.candidate.state.promotion


def _rollback_goes_first(world: World, candidate: Revision) -> bool:
    """Whether a rollback goes before the candidate, which may never pass and would keep a failed revision serving."""
    timeout = parse_duration(world.spec.rollout.start_timeout)
    under_way = any(pod.started_at and world.now < pod.started_at + timeout for pod in world.pods_of(candidate.id))
    return world.failed_revision_serves and not under_way


def _service_goes_first(world: World, targets: Targets, candidate: Revision) -> bool:
    """Whether a followed checkpoint must wait, because the stable revision needs the room for a missing replica."""
    is_waiting = candidate.is_offered and not any(pod.node for pod in world.pods_of(candidate.id))
    is_short = targets.stable is not None and not world.serves_in_full(targets.stable)
    return is_waiting and is_short and world.spec.rollout.strategy != "Replace"


def _approved_goes_first(world: World, targets: Targets, candidate: Revision) -> bool:
    """Whether the stable revision gets its pods first, as after a scale from zero. The candidate may not serve yet."""
    stable = targets.stable
    if not (stable and targets.is_trusted(stable) and world.spec.replicas):
        return False
    return needs_approval(world, targets, candidate) and not any(each.serving for each in world.counted_sets)
