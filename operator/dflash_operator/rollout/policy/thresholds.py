"""The thresholds that apply to a revision. A rejection stands until one that it was judged by changes."""

from collections.abc import Iterable

from dflash_operator.api.model import Json
from dflash_operator.api.spec import Spec
from dflash_operator.rollout.model.revision import Revision, Stage
from dflash_operator.rollout.model.setup import as_first_released
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets

# The user's thresholds are for their drafter. A fallback only has to be better than nothing.
FALLBACK_MIN_LENGTH = 1.2
FALLBACK_MIN_SPEEDUP = 1.0

_MINIMUMS = ("guard.minAcceptanceLength", "guard.minAcceptanceRate")
_JUDGED_BY = {
    Stage.PREFLIGHT: (),
    Stage.START: ("rollout.startTimeout",),
    Stage.TRIAL: (
        *_MINIMUMS,
        "trial.promptsConfigMapRef",
        "trial.maxRelativeDrop",
        "trial.minTokensPerSecond",
        "trial.minSpeedup",
        "trial.maxTokens",
        "trial.concurrency",
        "trial.baseline",
        "trial.rescore",
    ),
    Stage.GUARD: (*_MINIMUMS, "guard.minSpeedup"),
    Stage.CANARY: (*_MINIMUMS, "rollout.canary"),
    Stage.ABORT: (),
    Stage.ROLLBACK: (),
}


def is_fallback(targets: Targets, revision: Revision) -> bool:
    if revision is targets.desired:
        return False
    if revision.state.good:
        return revision.state.fallback
    entries = (entry for entry in targets.chain if entry.revision is revision)
    return revision.record.drafter is None or any(
        entry.is_fallback or (entry.donor and entry.donor.state.fallback) for entry in entries
    )


def limits_for(world: World, targets: Targets, revision: Revision) -> tuple[float, float | None]:
    """Return the minimum acceptance length and rate."""
    if is_fallback(targets, revision):
        return FALLBACK_MIN_LENGTH, None
    return world.spec.guard.min_acceptance_length, world.spec.guard.min_acceptance_rate


def min_speedup_for(world: World, targets: Targets, revision: Revision) -> float | None:
    least = world.spec.guard.min_speedup
    return min(least, FALLBACK_MIN_SPEEDUP) if least and is_fallback(targets, revision) else least


def thresholds_at(stage: Stage, spec: Spec) -> Json:
    return _values(spec, _JUDGED_BY[stage])


def have_changed(thresholds: Json, spec: Spec) -> bool:
    return bool(thresholds) and _values(spec, thresholds) != thresholds


def _values(spec: Spec, paths: Iterable[str]) -> Json:
    fields = as_first_released(spec)
    return {path: fields[path.partition(".")[0]].get(path.partition(".")[2]) for path in paths}
