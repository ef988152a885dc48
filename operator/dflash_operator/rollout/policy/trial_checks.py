"""What a trial must show besides minimum acceptance, which a drafter can reach and still slow the server."""

from collections.abc import Iterable
from typing import NamedTuple

from dflash_operator.api import reasons
from dflash_operator.api.reports import TrialReport
from dflash_operator.engines.registry import PROFILES
from dflash_operator.guard.speedup import slowdown_at_the_lowest
from dflash_operator.methods.registry import method_named
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.setup import digest
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.baselines import trial_levels
from dflash_operator.rollout.policy.comparison import comparison_of


class Miss(NamedTuple):
    reason: str
    summary: str


def first_miss(world: World, revision: Revision, report: TrialReport, *, is_desired: bool) -> Miss | None:
    """Judge a revision whose state holds this trial and its baseline. A fallback only has to be faster than nothing."""
    checks = (_relative_drop, _too_slow, _slower_than_baseline, _no_speedup) if is_desired else (_slower_than_baseline,)
    return next(filter(None, (check(world, revision, report) for check in checks if revision.speculates)), None)


def best_length(world: World, revision: Revision, report: TrialReport) -> float | None:
    """Return the best length of earlier trials with the same target, prompts and way of drafting."""
    return best_lengths(world.revisions).get(digest(_conditions(revision, report)))


def best_lengths(revisions: Iterable[Revision]) -> dict[str, float]:
    """Return the best length for each hash of a trial's conditions."""
    lengths: list[tuple[str, float]] = []
    for revision in revisions:
        state = revision.state
        lengths += state.tombstones.best_lengths.items()
        if state.best_length and state.trial:
            lengths.append((digest(_conditions(revision, state.trial)), state.best_length))
    return dict(sorted(lengths))


def way_of_drafting(revision: Revision) -> object:
    """Return what two revisions must share, besides the target, for their lengths to be comparable."""
    record, setup = revision.record, revision.record.setup
    # A drafter's length is the same on every engine, but engines and their releases count ngrams differently.
    counting = " at every step" if PROFILES[setup.engine_name].counts_every_ngram_step(record.release) else ""
    engine = setup.engine_name + counting if method_named(revision.method).drafts_from_text else None
    schedule = setup.speculation.tokens_by_concurrency
    tokens = schedule[0].tokens if schedule else record.num_speculative_tokens
    return revision.method, tokens, setup.speculation.extra_options, engine


def _conditions(revision: Revision, report: TrialReport) -> object:
    return revision.record.target.commit, report.prompts_digest, way_of_drafting(revision)


def _relative_drop(world: World, revision: Revision, report: TrialReport) -> Miss | None:
    best, allowed = best_length(world, revision, report), world.spec.trial.max_relative_drop
    if not (best and report.acceptance) or report.acceptance.length >= best * (1 - allowed):
        return None
    length = report.acceptance.length
    drop = f"acceptance length {length:.2f} is {1 - length / best:.0%} under the best seen, {best:.2f}"
    return Miss("RelativeDrop", f"{drop}, and trial.maxRelativeDrop allows {allowed:.0%}")


def _too_slow(world: World, revision: Revision, report: TrialReport) -> Miss | None:
    least, speed = world.spec.trial.min_tokens_per_second, report.tokens_per_second
    if least is None or speed is None or speed >= least:
        return None
    return Miss(reasons.TOO_SLOW, f"{speed:g} tokens/s is under trial.minTokensPerSecond, {least:g}")


def _slower_than_baseline(world: World, revision: Revision, report: TrialReport) -> Miss | None:
    slowdown = slowdown_at_the_lowest(comparison_of(revision), trial_levels(world, revision)[0])
    return Miss(reasons.SLOWER_THAN_BASELINE, f"it is slower than no speculation: {slowdown}") if slowdown else None


def _no_speedup(world: World, revision: Revision, report: TrialReport) -> Miss | None:
    least, speed = world.spec.trial.min_speedup, report.tokens_per_second
    serving = next((other for other in world.promoted[:1] if other.state.good and other.id != revision.id), None)
    if serving and serving.state.trial:
        other, before = f"revision {serving.id}", serving.state.trial.tokens_per_second
    elif rows := comparison_of(revision):
        other, speed, before = "no speculation", rows[0].tokens_per_second, rows[0].baseline_tokens_per_second
    else:
        return None
    if not (least and before) or speed is None or speed >= least * before:
        return None
    speedup = f"{speed:g} tokens/s is {speed / before:.2f} times the {before:g} of {other}"
    return Miss(reasons.NO_SPEEDUP, f"{speedup}, and trial.minSpeedup asks for {least:g}")
