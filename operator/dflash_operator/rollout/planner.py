"""Decides what happens next: the observed world in, actions and a status out.

A pass moves two revisions: the desired one, which the spec asks for, and the stable one, which serves until the
desired one passes. Both can be prepared at once, but only one of them, the goal, is given pods. A
candidate that waits for approval or is a canary is the exception: it keeps a few pods beside those of the goal.
"""

from typing import assert_never

from dflash_operator.rollout import lifecycle
from dflash_operator.rollout.lifecycle import (
    AwaitingBaseline,
    Fetching,
    Gated,
    Lifecycle,
    Runnable,
    WaitingForRoom,
    lifecycle_of,
)
from dflash_operator.rollout.model.plan import Plan, safe_together
from dflash_operator.rollout.model.step import Step
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import drift, hold, priority, suspension
from dflash_operator.rollout.policy.fallbacks import Targets, choose_targets
from dflash_operator.rollout.policy.retries import retry_time
from dflash_operator.rollout.stages import (
    approval,
    archives,
    autoscaling,
    baseline,
    canary,
    cleanup,
    cutover,
    fetch,
    preflight,
    remaking,
    requests,
    restart,
    start,
    takeover,
    trial,
)
from dflash_operator.rollout.stages.following import offers, room
from dflash_operator.rollout.stages.guard.canary import check_canary
from dflash_operator.rollout.stages.guard.watching import guard
from dflash_operator.rollout.status.build import build_status


def next_step(world: World, targets: Targets, state: Lifecycle) -> Step:  # noqa: C901
    match state:
        case lifecycle.Checking():
            return preflight.check_spec(world)
        case lifecycle.Refused(revision, rejection) | lifecycle.Rejected(revision, rejection):
            return preflight.reopen_when_due(world, revision, rejection)
        case lifecycle.Held():
            return Step()  # Only an edit or a retry ends a hold.
        case lifecycle.Outdated(revision):
            return remaking.check_again(world, revision)
        case lifecycle.Fetching(revision):
            return fetch.fetch_models(world, revision)
        case lifecycle.WaitingForRoom(revision, place, room_hold):
            return room.wait_for_room(world, revision, room_hold, place, targets.stable)
        case lifecycle.AwaitingBaseline(revision, place):
            return baseline.measure_baseline(world, targets, revision, place)
        case lifecycle.Starting(revision, place):
            return start.judge_start(world, targets, revision) | cutover.run_for_trial(world, targets, revision, place)
        case lifecycle.InTrial(revision, place, pod):
            verdict = trial.run_trial(world, targets, revision, pod)
            return verdict | cutover.run_for_trial(world, targets, revision, place)
        case lifecycle.AwaitingApproval(revision, place):
            return approval.wait_for_approval(world, targets, revision, place)
        case lifecycle.InCanary(revision, place, settings):
            return canary.run_canary(world, targets, revision, place, settings)
        case lifecycle.Approved(revision):
            return approval.admit(world, targets, revision)
        case lifecycle.Standby(revision, place):
            return start.reinstate_when_ready(world, targets, revision) | cutover.run_in_service(world, revision, place)
        case lifecycle.Serving(revision, place) | lifecycle.Suspect(revision, place):
            # The guard moves it between these two, or on to Rejected.
            return cutover.run_in_service(world, revision, place)
        case lifecycle.Restarting(revision, place):
            return restart.replace_old_pods(world, revision, place)
        case _:
            assert_never(state)


def plan(world: World) -> Plan:
    targets = choose_targets(world)
    # The guard runs in every state, because a good revision keeps its traffic while it is replaced or fetched again.
    guards, compared = guard(world, targets), check_canary(world, targets)
    stable = lifecycle_of(world, targets, targets.stable) if targets.stable else None
    desired: Lifecycle | None = lifecycle_of(world, targets, None if world.retry_is_pending else targets.desired)

    stable_step = next_step(world, targets, stable) if isinstance(stable, Fetching) else Step()
    candidate = desired if isinstance(desired, Fetching | WaitingForRoom | Gated | Runnable) else None
    paused = suspension.is_paused(world)
    # Before a suspension takes effect, the stable revision gets back the pod that a cutover has stopped.
    is_undoing = world.spec.suspend and not paused
    if is_undoing or (candidate and (candidate.revision is targets.stable or priority.fetch_goes_first(stable_step))):
        desired = candidate = None
    goal = _goal(world, targets, candidate, stable)
    if stable and goal is stable:
        stable_step = next_step(world, targets, stable)
    moves = desired is goal or not isinstance(desired, Runnable)
    desired_step = next_step(world, targets, desired) if desired and moves else Step()

    # An edit is not asked to give way unless the stable revision could take over.
    could_yield = desired_step.progress if candidate and isinstance(stable, Runnable) else None
    following = offers.follow(world, targets, desired_step.progress, stable_step.progress)
    step = Step.of(
        # A pass stores one change of state, so these are in the order of their precedence.
        requests.recall_last_resort(world, targets),
        requests.answer_requests(world, targets),
        approval.withdraw_others(world, targets, is_undoing=is_undoing),
        (compared.verdict() if compared else None) or Step(),
        *(each.step for each in guards),
        preflight.record_stable(world, targets),
        stable_step,
        desired_step,
        hold.hold_if_stuck(world, targets, could_yield, stable_step.progress),
        fetch.maintain_claim(world, candidate.revision if candidate else targets.stable),
        Step() if goal else cutover.keep_serving_pods(world),
        offers.withdraw_stale_offers(world, targets),
        baseline.delete_unused_records(world, desired.revision if isinstance(desired, AwaitingBaseline) else None),
        following.step if following else Step(),
    )
    step |= takeover.maintain_takeovers(world, step.takeovers)
    step |= autoscaling.keep_nodes(world, stable_step.progress if goal is stable else desired_step.progress)
    needed_jobs = step.jobs + (following.ended_jobs if following else ())
    step |= archives.delete_unused_records(world, needed_jobs)
    step |= cleanup.clean_up(world, targets, goal.revision if goal else None, needed_jobs)

    stable_is_unrecorded = bool(targets.stable_entry and not targets.stable)
    retry_at = retry_time(world, targets.desired) if targets.desired and not paused else None
    waits = (retry_at, *(each.wake_at for each in (following, desired_step.progress) if each))
    return Plan(
        corrections=() if paused else drift.correct_drift(world),
        actions=() if paused else safe_together(step.actions, stable_is_unrecorded=stable_is_unrecorded),
        status=build_status(world, targets, guards, desired_step.progress, stable_step.progress, following),
        watches=tuple(each.order for each in (*guards, compared) if each),
        settled=paused or not step.needs_polling,
        wake_at=min(filter(None, waits), default=None),
    )


def _goal(world: World, targets: Targets, candidate: Lifecycle | None, stable: Lifecycle | None) -> Runnable | None:
    """Choose the revision that gets pods: the candidate once it can run, unless the stable one needs them first."""
    fallback = stable if isinstance(stable, Runnable) else None
    if isinstance(candidate, Runnable) and not (fallback and priority.must_wait(world, targets, candidate.revision)):
        return candidate
    return None if priority.is_being_recorded_again(world, targets) else fallback
