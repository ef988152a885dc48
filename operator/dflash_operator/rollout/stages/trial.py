"""Judges an engine on its way in: that it starts, and then its trial."""

from datetime import timedelta

from dflash_operator.api.reports import TrialReport
from dflash_operator.api.status import Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.guard.engine_log import telling_lines
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.jobs import TrialJob, job_name
from dflash_operator.rollout.model.revision import Revision, Stage, State
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job, waiting
from dflash_operator.rollout.model.world import Obstacle, Pod, World
from dflash_operator.rollout.policy.fallbacks import Course
from dflash_operator.rollout.policy.gates import best_length, first_miss
from dflash_operator.rollout.policy.thresholds import is_fallback, limits_for
from dflash_operator.rollout.policy.verdicts import rejected, without_fetch

# An engine that fails a request is often about to exit, and its log says more than its reply.
_WAIT_FOR_CRASH = timedelta(seconds=10)


def judge_incoming(world: World, course: Course, revision: Revision) -> Step:
    trusted, pods = course.is_trusted(revision), world.pods_of(revision.id)
    if trusted and revision is world.promoted[0]:
        return Step()
    if trusted and any(pod.ready for pod in pods):
        state = revision.state.after_service().replace(promotion=_next_promotion(world), concern=None)
        return do(UpdateRevision(revision, state))
    last_rung = course.is_last_rung(revision)
    for pod in pods:
        # A pod that is already behind the Service may have crashed long ago, for reasons of its own.
        if (failure := start_failure(world, pod)) and not (pod.ready and (pod.serving or last_rung)):
            if last_rung:
                return waiting(_trying(revision).stall(failure.reason, _kept_running(revision, failure.message)))
            return do(UpdateRevision(revision, rejected(world, revision, Stage.START, failure.reason, failure.message)))
    ready = next((pod for pod in pods if pod.ready), None)
    return _try(world, course, revision, ready) if ready else Step()


def start_failure(world: World, pod: Pod) -> Obstacle | None:
    if crash := pod.crash:
        how = "ran out of memory" if crash.reason == "OOMKilled" else f"exited with status {crash.exit_code}"
        lines = telling_lines(crash.log)
        return Obstacle("EngineCrashed", f"the engine {how}" + (f", and its log says: {lines}" if lines else ""))
    # An engine that has been up, or whose node is in trouble, is not ready for reasons of the site.
    if is_overdue(world, pod) and not pod.came_up and world.is_open(pod.node):
        timeout = world.spec.rollout.start_timeout
        return Obstacle("StartTimeout", f"the engine was not ready within rollout.startTimeout, {timeout}")
    return None


def is_overdue(world: World, pod: Pod) -> bool:
    timeout = parse_duration(world.spec.rollout.start_timeout)
    return pod.started_at is not None and not pod.ready and world.now >= pod.started_at + timeout


def _try(world: World, course: Course, revision: Revision, pod: Pod) -> Step:
    last_rung = course.is_last_rung(revision)
    min_length, min_rate = (1.0, None) if last_rung else limits_for(world, course, revision)
    request = TrialJob(revision, pod.url or "", f"{pod.uid}/{pod.restarts}", min_length, min_rate, pod.serving)
    name, report, progress = job_name(world, request), message_of(world, request).trial, _trying(revision)
    if report is None:
        return run_job(world, request, progress)
    if not report.passed and last_rung and report.reason != "NotSpeculating":
        return run_job(world, request, progress.stall(report.reason, _kept_running(revision, report.message)))
    ended_at = world.observed.jobs[name].ended_at
    if report.reason == "EngineError" and (ended_at is None or world.now < ended_at + _WAIT_FOR_CRASH):
        return Step(progress=progress, jobs=(name,))
    state = _promoted(world, course, revision, report) if last_rung else _verdict(world, course, revision, report)
    return do(UpdateRevision(revision, state.replace(trial=report, jobs=state.jobs | {TrialJob.kind: name})))


def _verdict(world: World, course: Course, revision: Revision, report: TrialReport) -> State:
    if not report.passed:
        reason, summary = report.reason, report.message
    elif revision is course.wanted and (miss := first_miss(world, revision, report)):
        reason, summary = miss.reason, miss.summary
    else:
        return _promoted(world, course, revision, report)
    state = rejected(world, revision, Stage.TRIAL, reason, summary, acceptance=report.acceptance)
    return state.replace(best_length=best_length(world, revision, report))


def _promoted(world: World, course: Course, revision: Revision, report: TrialReport) -> State:
    lengths = (best_length(world, revision, report), report.acceptance.length if report.acceptance else None)
    state = revision.state.after_trial()
    return state.replace(
        good=True,
        fallback=is_fallback(course, revision),
        promotion=_next_promotion(world),
        promoted_at=world.now,
        best_length=max(filter(None, lengths), default=None),
        concern=None,
        retreat=None,
        verdicts=state.verdicts + 1,
        jobs=without_fetch(state.jobs),
    )


def _next_promotion(world: World) -> int:
    return world.promoted[0].state.promotion + 1 if world.promoted else 1


def _trying(revision: Revision) -> Progress:
    return Progress(Phase.TRYING, "Trying", f"Revision {revision.id} is answering the trial's prompts.")


def _kept_running(revision: Revision, failure: str) -> str:
    return f"Revision {revision.id} does not work: {failure}. Nothing else could serve, so it is tried again."
