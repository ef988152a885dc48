"""The operator's gauges for one resource. They are all derived, so a new leader reports the same values."""

from collections.abc import Iterator

from dflash_operator.api.reports import Acceptance
from dflash_operator.api.status import Phase, Status
from dflash_operator.controller.problems import Problem, problems_of
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets, choose_targets
from dflash_operator.rollout.policy.thresholds import is_fallback, limits_for

_REVISION = ("revision", "method")
GAUGES = {
    "dflash_phase": ("1 for the resource's phase.", ("phase",)),
    "dflash_condition": ("1 if the condition is true, 0 if false; absent while unknown.", ("type",)),
    "dflash_problem": (f"1 while it needs attention, else 0, for each of {', '.join(Problem)}.", ("problem",)),
    "dflash_problem_reason": ("1 for the reason of each problem that it has.", ("problem", "reason")),
    "dflash_desired_replicas": ("spec.replicas.", ()),
    "dflash_ready_replicas": ("Engine pods that get traffic.", ()),
    "dflash_acceptance_rate": ("Accepted over drafted tokens, in recent live requests.", _REVISION),
    "dflash_acceptance_length": ("1 + accepted tokens per draft, in recent live requests.", _REVISION),
    "dflash_speedup": ("status.speedup: the estimated speed over that of no speculation.", _REVISION),
    "dflash_break_even_length": ("The length under which speculation loses, at the present concurrency.", _REVISION),
    "dflash_min_speedup": ("guard.minSpeedup; absent if unset.", ()),
    "dflash_min_acceptance_rate": ("guard.minAcceptanceRate; absent if unset.", ()),
    "dflash_min_acceptance_length": ("guard.minAcceptanceLength.", ()),
    "dflash_rate_floor": ("The minimum rate for the serving revision; absent if it has none.", ()),
    "dflash_length_floor": ("The minimum length for the serving revision; a fallback has its own.", ()),
    "dflash_trial_tokens_per_second": ("The serving revision's speed in its trial.", _REVISION),
    "dflash_revision_info": (
        "1 for the revision in each role: Serving, Candidate, LastRejected, or Outgoing while it still has pods.",
        (*_REVISION, "engine", "role"),
    ),
    "dflash_revision_speculative_tokens": ("The tokens in one of its drafts.", ("revision",)),
    "dflash_revision_trial_rate": ("Its acceptance rate in its last trial.", ("revision",)),
    "dflash_revision_trial_length": ("Its acceptance length in its last trial.", ("revision",)),
    "dflash_revision_trial_tokens_per_second": ("Its speed in its last trial.", ("revision",)),
    "dflash_last_promotion_timestamp_seconds": ("When a revision last passed its trial.", _REVISION),
    "dflash_last_rollback_timestamp_seconds": (
        "When a revision was last stopped at the stage Start, Trial, Canary, Guard, Abort or Rollback.",
        ("revision", "stage", "reason"),
    ),
}

Series = tuple[str, ...]
"""A metric's name, then the values of its own labels."""
_Values = Iterator[tuple[Series, float | None]]


def gauges_of(status: Status, world: World | None) -> dict[Series, float]:
    """Return a resource's gauges. `world` is None if the spec or a revision cannot be read."""
    values = [*_of_status(status), *(_of_world(status, world) if world else ())]
    if world is None:
        values += _of_problems(problems_of(status, should_answer=False, on_fallback=False))
    return {series: value for series, value in values if value is not None}


def live_gauges(serving: Series, acceptance: Acceptance) -> dict[Series, float]:
    return {
        ("dflash_acceptance_rate", *serving): acceptance.rate,
        ("dflash_acceptance_length", *serving): acceptance.length,
    }


def serving_labels(status: Status) -> tuple[str, str]:
    return status.serving_revision or "", status.method or ""


def _of_status(status: Status) -> _Values:
    if status.phase:
        yield ("dflash_phase", status.phase), 1
    for condition in status.conditions:
        if condition.status != "Unknown":
            yield ("dflash_condition", condition.type), condition.status == "True"
    yield ("dflash_ready_replicas",), status.ready_replicas
    yield ("dflash_trial_tokens_per_second", *serving_labels(status)), status.tokens_per_second
    yield ("dflash_speedup", *serving_labels(status)), status.speedup
    if status.speed:
        yield ("dflash_break_even_length", *serving_labels(status)), status.speed.break_even_length


def _of_world(status: Status, world: World) -> _Values:
    spec, targets, serving = world.spec, choose_targets(world), world.revision(status.serving_revision or "")
    yield ("dflash_desired_replicas",), spec.replicas
    yield ("dflash_min_acceptance_rate",), spec.guard.min_acceptance_rate
    yield ("dflash_min_acceptance_length",), spec.guard.min_acceptance_length
    yield ("dflash_min_speedup",), spec.guard.min_speedup
    # A first download may rightly take hours, and no client depends on it yet.
    is_first_promotion = status.phase == Phase.PROMOTING and world.next_promotion == 2
    should_answer = bool(spec.replicas and world.promoted) and not is_first_promotion
    on_fallback = serving is not None and is_fallback(targets, serving)
    is_suspect = any(revision.state.concern for revision in world.good)
    yield from _of_problems(
        problems_of(status, should_answer=should_answer, on_fallback=on_fallback, is_suspect=is_suspect)
    )
    yield from _of_thresholds(world, targets, serving)
    yield from _of_history(status, world)


def _of_problems(reasons: dict[Problem, str]) -> _Values:
    for problem in Problem:
        yield ("dflash_problem", problem), problem in reasons
    for problem, reason in reasons.items():
        yield ("dflash_problem_reason", problem, reason), 1


def _of_thresholds(world: World, targets: Targets, serving: Revision | None) -> _Values:
    if serving and serving.speculates:
        length, rate = limits_for(world, targets, serving)
        yield ("dflash_length_floor",), length
        yield ("dflash_rate_floor",), rate


def _of_history(status: Status, world: World) -> _Values:
    promotions = [(r.state.promoted_at, r.id, r.method) for r in world.revisions if r.state.promoted_at]
    for at, *labels in sorted(promotions)[-1:]:
        yield ("dflash_last_promotion_timestamp_seconds", *labels), at.timestamp()

    roles: dict[str | None, str] = {pod.revision: "Outgoing" for pod in world.observed.pods}
    rollbacks = [(r.state.rejection, r.id) for r in world.revisions if r.state.rejection and not r.refused]
    if rollbacks:
        rejection, rejected = max(rollbacks, key=lambda each: each[0].at)
        series = ("dflash_last_rollback_timestamp_seconds", rejected, rejection.stage, rejection.reason)
        yield series, rejection.at.timestamp()
        roles[rejected] = "LastRejected"

    roles |= {status.candidate_revision: "Candidate", status.serving_revision: "Serving"}
    for revision in world.revisions:
        if role := roles.get(revision.id):
            yield from _of_revision(revision, role)


def _of_revision(revision: Revision, role: str) -> _Values:
    record, trial = revision.record, revision.state.trial
    yield ("dflash_revision_info", revision.id, revision.method, record.setup.engine_name, role), 1
    yield ("dflash_revision_speculative_tokens", revision.id), record.num_speculative_tokens
    if trial:
        yield ("dflash_revision_trial_tokens_per_second", revision.id), trial.tokens_per_second
    if trial and trial.acceptance:
        yield ("dflash_revision_trial_rate", revision.id), trial.acceptance.rate
        yield ("dflash_revision_trial_length", revision.id), trial.acceptance.length
