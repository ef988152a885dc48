"""What needs a person's attention. The alerts, the dashboards and the plugin share this one definition."""

from enum import StrEnum

from dflash_operator.api.reasons import ENGINE_FAILURES, POD_EDITED, SLOWER_THAN_BASELINE, WORKLOAD_SHIFT
from dflash_operator.api.status import ConditionType, Phase, Status


class Problem(StrEnum):
    """What can be wrong with a resource, the most urgent first."""

    OUTAGE = "Outage"
    UNAVAILABLE = "Unavailable"
    ENGINE_FAILING = "EngineFailing"
    LOW_ACCEPTANCE = "LowAcceptance"
    LOW_SPEEDUP = "LowSpeedup"
    GUARD_BLIND = "GuardBlind"
    STALLED = "Stalled"
    ROLLED_BACK = "RolledBack"
    SERVING_FALLBACK = "ServingFallback"
    NOT_FOLLOWING = "NotFollowing"


def problems_of(
    status: Status, *, should_answer: bool, on_fallback: bool, is_suspect: bool = False
) -> dict[Problem, str]:
    """Return the resource's problems, each with its reason. `is_suspect` means that a breach is being looked into."""
    not_ready, stalled = _reason(status, ConditionType.READY, "False"), _reason(status, ConditionType.STALLED, "True")
    down = _reason(status, ConditionType.AVAILABLE, "False") if should_answer else None
    reasons = {
        Problem.OUTAGE: down if status.downtime == "Unplanned" else None,
        Problem.UNAVAILABLE: down,
        **problems_in_service(status, is_suspect=is_suspect),
        Problem.GUARD_BLIND: _reason(status, ConditionType.GUARDED, "False"),
        # Every finished rollback is Stalled too, and one alert is enough.
        Problem.STALLED: stalled if status.phase != Phase.ROLLED_BACK else None,
        Problem.ROLLED_BACK: not_ready if status.phase in (Phase.ROLLING_BACK, Phase.ROLLED_BACK) else None,
        Problem.SERVING_FALLBACK: status.method if on_fallback else None,
        Problem.NOT_FOLLOWING: _reason(status, ConditionType.FOLLOWING, "False"),
    }
    return {problem: why for problem, why in reasons.items() if why}


def problems_in_service(status: Status, *, is_suspect: bool = False) -> dict[Problem, str]:
    """Return only the problems that the guard finds in the engines that serve."""
    degraded = _reason(status, ConditionType.DEGRADED, "True")
    is_failing = degraded in (*ENGINE_FAILURES, POD_EDITED)
    is_slow = status.speed is not None and status.speed.is_too_slow
    is_only_slow = is_slow and degraded == WORKLOAD_SHIFT and not is_suspect
    slowness = SLOWER_THAN_BASELINE if (status.speedup or 0) < 1 else "UnderMinSpeedup"
    reasons = {
        Problem.ENGINE_FAILING: degraded if is_failing else None,
        Problem.LOW_ACCEPTANCE: None if is_failing or is_only_slow else degraded,
        Problem.LOW_SPEEDUP: slowness if is_slow else None,
    }
    return {problem: why for problem, why in reasons.items() if why}


def _reason(status: Status, kind: ConditionType, value: str) -> str | None:
    return condition.reason if (condition := status.condition(kind, value)) else None
