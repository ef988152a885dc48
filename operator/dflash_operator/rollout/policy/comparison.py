"""Puts a revision's trial beside its baseline."""

from dataclasses import replace

from dflash_operator.api.reports import Finding, SpeedComparison, TrialReport
from dflash_operator.guard.speedup import compare, slowdown_under_load
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.revision import BaselineAttempt, Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import baselines


def comparison_of(revision: Revision) -> list[SpeedComparison]:
    trial, baseline = revision.state.trial, revision.state.baseline
    return compare(trial.levels, baseline.levels) if trial and baseline and revision.speculates else []


def with_trial(world: World, revision: Revision, pod: Pod, report: TrialReport) -> Revision:
    """Put the trial and its baseline in the revision's state, with what comparing the two has found."""
    state = revision.state
    if pod.serving and state.trial:
        # Only the greedy pass ran, so the rest of the last whole trial stands.
        kept = {"levels": state.trial.levels, "findings": state.trial.findings}
        return replace(revision, state=state.replace(trial=report.replace(**kept)))
    baseline = baselines.baseline_for(world, revision, pod, report)
    if baseline and revision.speculates:
        lowest = baselines.trial_levels(world, revision)[0]
        finding = slowdown_under_load(compare(report.levels, baseline.levels), lowest)
    else:
        is_expected = revision.speculates and report.levels and world.spec.trial.baseline != "Never"
        finding = _not_compared(baselines.attempt_of(revision)) if is_expected else None
    report = report.replace(findings=[*report.findings, *filter(None, [finding])])
    return replace(revision, state=state.replace(trial=report, baseline=baseline))


def _not_compared(attempt: BaselineAttempt) -> Finding:
    cause = attempt.failure or "none is stored for this target, engine, GPU and prompts"
    return Finding(
        code="SpeedNotCompared",
        severity="info",
        message=f"There is no baseline to show that this is faster than no speculation: {cause.rstrip('.')}.",
        fix="With trial.baseline: Always, the next rollout measures one, even if that prolongs an outage.",
    )
