"""Runs the trial on a revision's first ready pod, and passes or rejects the revision."""

from dataclasses import replace
from datetime import timedelta

from dflash_operator.api import reasons
from dflash_operator.api.reports import TrialReport
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.jobs import TrialJob, job_name
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.revision import Revision, Stage, State
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import baselines
from dflash_operator.rollout.policy.comparison import with_trial
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.gates import needs_approval, needs_canary
from dflash_operator.rollout.policy.thresholds import limits_for
from dflash_operator.rollout.policy.trial_checks import best_length, first_miss
from dflash_operator.rollout.policy.verdicts import promoted, rejected, without_fetch
from dflash_operator.rollout.stages.start import judge_start, stall_last_fallback

# An engine that fails a request is often about to exit, and its log says more than its reply.
_WAIT_FOR_CRASH = timedelta(seconds=10)


def run_trial(world: World, targets: Targets, revision: Revision, pod: Pod) -> Step:
    if (failed_start := judge_start(world, targets, revision)) != Step():
        return failed_start
    is_last = targets.is_last_fallback(revision)
    min_length, min_rate = (1.0, None) if is_last else limits_for(world, targets, revision)
    request = trial_on(world, revision, pod, str(pod.restarts), min_length, min_rate)
    # With no speculation, a flaw in a reply is the target's own, and nothing could replace this revision.
    request = replace(request, checks_replies=revision.speculates or not is_last)
    name, report = job_name(world, request), message_of(world, request).trial
    progress = Progress(Phase.TRYING, "Trying", f"Revision {revision.id} is answering the trial's prompts.")
    if report is None:
        return run_job(world, request, progress)
    if not report.passed and is_last and report.reason != reasons.NOT_SPECULATING:
        return run_job(world, request, stall_last_fallback(revision, report.reason, report.message))
    ended_at = world.observed.jobs[name].ended_at
    if report.reason == reasons.ENGINE_ERROR and (ended_at is None or world.now < ended_at + _WAIT_FOR_CRASH):
        return Step(progress=progress, jobs=(name,))
    if attempt := baselines.second_attempt(world, targets, revision, pod, report):
        return do(UpdateRevision(revision, revision.state.replace(baseline_attempt=attempt)))
    tried = with_trial(world, revision, pod, report)
    state = promoted(world, targets, revision, report) if is_last else _verdict(world, targets, revision, tried, report)
    state = state.replace(trial=tried.state.trial, baseline=tried.state.baseline, baseline_attempt=None)
    return do(UpdateRevision(revision, state.replace(jobs=state.jobs | {TrialJob.kind: name})))


def trial_on(
    world: World, revision: Revision, pod: Pod, attempt: str, min_length: float, min_rate: float | None
) -> TrialJob:
    return TrialJob(
        revision,
        pod.url or "",
        f"{pod.uid}/{attempt}",
        min_length,
        min_rate,
        under_traffic=pod.serving,
        needs_prompts=revision.is_of(world.setup),
        cordoned_node=pod.node if world.is_cordoned(pod.node) else None,
        concurrency=baselines.trial_levels(world, revision),
    )


def baseline_trial_on(world: World, baseline: Revision, pod: Pod, candidate: Revision) -> TrialJob:
    """Build a trial that only measures. On a pod in service, it stops by itself if it finds other clients."""
    request = trial_on(world, baseline, pod, f"{candidate.id}/{candidate.state.verdicts}", 1.0, None)
    return replace(request, under_traffic=False, needs_prompts=True, checks_replies=False)


def _verdict(world: World, targets: Targets, revision: Revision, tried: Revision, report: TrialReport) -> State:
    if not report.passed:
        reason, summary = report.reason, report.message
    elif miss := first_miss(world, tried, report, is_desired=revision is targets.desired):
        reason, summary = miss.reason, miss.summary
    else:
        return _passed(world, targets, revision, report)
    state = rejected(world, revision, Stage.TRIAL, reason, summary, acceptance=report.acceptance)
    return state.replace(best_length=best_length(world, revision, report))


def _passed(world: World, targets: Targets, revision: Revision, report: TrialReport) -> State:
    # Pods that are left from its earlier time in service already have traffic, so there is nothing to hold back.
    is_serving = any(pod.serving for pod in world.pods_of(revision.id))
    if is_serving or not (needs_approval(world, targets, revision) or needs_canary(world, targets, revision)):
        return promoted(world, targets, revision, report)
    state = revision.state
    return state.replace(candidacy=state.candidacy.replace(has_passed=True), jobs=without_fetch(state.jobs))
