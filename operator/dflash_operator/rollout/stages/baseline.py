"""Measures a candidate's baseline in a pod that gets no traffic. Any trouble ends the attempt, never the rollout."""

from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import CreateRevision, DeleteRevision, UpdateRevision
from dflash_operator.rollout.model.jobs import job_name
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.revision import Baseline, Revision, State
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import baselines
from dflash_operator.rollout.policy.crashes import failure_of, is_overdue
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.placement import Place
from dflash_operator.rollout.stages import cutover
from dflash_operator.rollout.stages.trial import baseline_trial_on

_NO_ROOM = "no GPUs were spare for it"


def measure_baseline(world: World, targets: Targets, candidate: Revision, place: Place) -> Step:
    message = f"Measuring the speed with no speculation, to compare revision {candidate.id} with it."
    progress = Progress(Phase.STARTING, "MeasuringBaseline", message)
    if baselines.attempt_of(candidate).uses_serving_pod:
        serving = baselines.serving_without_speculation(world, candidate)
        step = _try(world, candidate, *serving, progress) if serving else _end(candidate, _NO_ROOM)
        return waiting(progress) | step | cutover.keep_serving_pods(world)
    record = baselines.baseline_record(candidate)
    if (baseline := world.revision(record.id)) is None:
        return Step((CreateRevision(record, State(stored=candidate.state.stored), candidate.number),), progress)
    return waiting(progress) | _run(world, targets, candidate, baseline, place, progress)


def delete_unused_records(world: World, candidate: Revision | None) -> Step:
    """Delete the records of baselines that have no pods left, except the one that is being measured."""
    in_use = {*world.observed.replica_sets, baselines.baseline_record(candidate).id if candidate else None}
    return do(*(DeleteRevision(each) for each in world.baselines if each.id not in in_use))


def _run(
    world: World, targets: Targets, candidate: Revision, baseline: Revision, place: Place, progress: Progress
) -> Step:
    pods = world.pods_of(baseline.id)
    if failure := next(filter(None, (failure_of(world, pod) for pod in pods)), None):
        return _end(candidate, failure.message, engine_failed=True)
    if obstacle := next((pod.obstacle for pod in pods if pod.obstacle), None):
        return _end(candidate, f"its pod could not start ({obstacle.reason})")
    # No person chose the moment for a followed checkpoint.
    is_unasked = candidate.is_offered and world.spec.rollout.strategy != "Replace"
    may_stop_pods = world.spec.trial.baseline == "Always" and bool(world.promoted) and not is_unasked
    if not may_stop_pods and _has_no_room(world, baseline, place):
        if baselines.serving_without_speculation(world, candidate):
            attempt = baselines.attempt_of(candidate).replace(uses_serving_pod=True)
            return do(UpdateRevision(candidate, candidate.state.replace(baseline_attempt=attempt)))
        return _end(candidate, _NO_ROOM)
    step = cutover.run_for_trial(world, targets, baseline, place, may_stop_pods=may_stop_pods)
    if step.progress and step.progress.stalled:
        return _end(candidate, f"its pod could not start ({step.progress.reason})")
    ready = next((pod for pod in pods if pod.ready), None)
    return _try(world, candidate, baseline, ready, progress) | step if ready else step


def _has_no_room(world: World, baseline: Revision, place: Place) -> bool:
    sets = world.observed.replica_sets
    if baseline.id in sets and sets[baseline.id].obstacle:
        return True
    refusal = next((pod.unschedulable for pod in world.pods_of(baseline.id) if pod.unschedulable), None)
    if refusal is None:
        return False
    # The scheduler may not have noticed yet that an earlier candidate's pod has gone.
    is_leaving = world.is_draining or any(p.node and not p.serving for p in world.pods)
    is_free = any(node.has_room(baseline.demand) for node in world.nodes_for(baseline, place.pin))
    return not (refusal.lacks_room and (is_leaving or is_free) and world.may_pass(refusal))


def _try(world: World, candidate: Revision, baseline: Revision, pod: Pod, progress: Progress) -> Step:
    request = baseline_trial_on(world, baseline, pod, candidate)
    message, job = message_of(world, request), world.observed.jobs.get(job_name(world, request))
    if report := message.trial:
        if not report.passed:
            return _end(candidate, report.message, engine_failed=True)
        measured = baselines.as_baseline(world, baseline, pod, report)
        return _end(candidate, None if measured else "it had traffic, or its replies were too short to time", measured)
    if message.fault:
        return _end(candidate, f"its trial could not run ({message.fault.reason})")
    if job and ((job.obstacle and not world.may_pass(job.obstacle)) or is_overdue(world, job.created_at)):
        return _end(candidate, f"its trial could not run ({job.obstacle.reason if job.obstacle else 'too slow'})")
    return run_job(world, request, progress)


def _end(
    candidate: Revision, failure: str | None, measured: Baseline | None = None, *, engine_failed: bool = False
) -> Step:
    attempt = baselines.attempt_of(candidate).replace(is_over=True, failure=failure, engine_failed=engine_failed)
    state = candidate.state.replace(baseline_attempt=attempt, baseline=measured or candidate.state.baseline)
    return do(UpdateRevision(candidate, state))
