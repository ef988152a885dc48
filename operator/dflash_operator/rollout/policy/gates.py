"""What a trial must show besides minimum acceptance, which a drafter can reach and still slow the server."""

from collections.abc import Iterable
from typing import NamedTuple

from dflash_operator.api import reasons
from dflash_operator.api.reports import TrialReport
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.setup import digest
from dflash_operator.rollout.model.world import World


class Miss(NamedTuple):
    reason: str
    summary: str


def first_miss(world: World, revision: Revision, report: TrialReport) -> Miss | None:
    gates = (_relative_drop, _too_slow, _no_speedup) if revision.speculates else ()
    return next(filter(None, (gate(world, revision, report) for gate in gates)), None)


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


def _conditions(revision: Revision, report: TrialReport) -> object:
    record, setup = revision.record, revision.record.setup
    # A drafter's length is the same on every engine, but engines match and count ngrams differently.
    engine = setup.engine_name if revision.method == "ngram" else None
    drafting = revision.method, record.num_speculative_tokens, setup.speculation.extra_options, engine
    return record.target.commit, report.prompts_digest, drafting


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


def _no_speedup(world: World, revision: Revision, report: TrialReport) -> Miss | None:
    least, speed = world.spec.trial.min_speedup, report.tokens_per_second
    serving = next((other for other in world.promoted[:1] if other.state.good and other is not revision), None)
    baseline = serving.state.trial.tokens_per_second if serving and serving.state.trial else None
    if not (serving and least and baseline) or speed is None or speed >= least * baseline:
        return None
    speedup = f"{speed:g} tokens/s is {speed / baseline:.2f} times the {baseline:g} of revision {serving.id}"
    return Miss(reasons.NO_SPEEDUP, f"{speedup}, and trial.minSpeedup asks for {least:g}")
