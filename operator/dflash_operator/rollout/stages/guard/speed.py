"""Orders the estimate of the live speed-up, and acts when it stays under guard.minSpeedup."""

from dflash_operator.api import reasons
from dflash_operator.api.values import parse_duration
from dflash_operator.guard.live_speed import LiveSpeed, SpeedOrder
from dflash_operator.guard.speedup import StepTimes
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import ChainStart, Revision, Stage
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.thresholds import min_speedup_for
from dflash_operator.rollout.policy.verdicts import rejected
from dflash_operator.rollout.stages.guard.decision import (
    Decision,
    nothing_left,
    reject_if_replaceable,
    why_only_reported,
)


def speed_order(world: World, targets: Targets, revision: Revision) -> SpeedOrder | None:
    trial, baseline, setup = revision.state.trial, revision.state.baseline, revision.record.setup
    if not (revision.speculates and trial and baseline):
        return None
    times = StepTimes.of(trial.levels, baseline.levels, has_schedule=bool(setup.speculation.tokens_by_concurrency))
    patience = parse_duration(world.spec.guard.patience).total_seconds()
    least = min_speedup_for(world, targets, revision)
    return SpeedOrder(times, setup.engine.max_num_seqs, least, patience) if times else None


def check_speed(world: World, revision: Revision, order: SpeedOrder | None, speed: LiveSpeed | None) -> Decision:
    # The reading may be from before an edit of the minimum.
    if order is None or speed is None or speed.missed is None or speed.missed != order.least:
        return Decision()
    patience = world.spec.guard.patience
    summary = (
        f"live traffic runs at an estimated {speed.speedup:.2f} times the speed of no speculation, under the minimum of"
        f" {speed.missed:g}: its length is {speed.length:.2f}, and the break-even length at its concurrency of"
        f" {speed.concurrency:.1f} is {speed.break_even_length:.2f}"
    )
    advice = why_only_reported(world)
    if speed.has_lasted and not advice:
        lasting, start = f"for longer than guard.patience, {patience}, {summary}", ChainStart.FALLBACKS
        reason = reasons.WORKLOAD_SHIFT
        state = rejected(world, revision, Stage.GUARD, reason, lasting, blames_traffic=True, chain_start=start)
        if step := reject_if_replaceable(world, revision, state):
            return Decision(step)
        advice = nothing_left(revision)
    advice = advice or (
        f"If this lasts for guard.patience, {patience}, a fallback takes over; add replicas, or lower guard.minSpeedup,"
        " to keep this revision."
    )
    return Decision(alarm=Obstacle(reasons.WORKLOAD_SHIFT, f"Revision {revision.id}: {summary}. {advice}"))
