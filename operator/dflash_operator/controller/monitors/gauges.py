"""A monitor's gauges. They are those of a deployment, with a template in place of a revision."""

from dflash_operator.api.monitor import MonitorSpec, MonitorStatus
from dflash_operator.controller.gauges import Series, gauges_of

# An engine's metrics do not say how it speculates.
_METHOD = "unknown"


def methods_of(status: MonitorStatus) -> dict[str, str]:
    """Return the `method` label of each template that has live figures, by its hash."""
    return {each.hash: _METHOD for each in status.templates if each.pods and each.engine}


def monitor_gauges(status: MonitorStatus, spec: MonitorSpec | None) -> dict[Series, float]:
    """`spec` is None if it cannot be read."""
    gauges = gauges_of(status.common, None)
    # A stalled monitor is also blind, and one alert is enough.
    gauges = {series: value for series, value in gauges.items() if series[:2] != ("dflash_problem_reason", "Stalled")}
    gauges["dflash_problem", "Stalled"] = 0
    if spec:
        gauges["dflash_min_acceptance_length",] = gauges["dflash_length_floor",] = spec.guard.min_acceptance_length
        if (rate := spec.guard.min_acceptance_rate) is not None:
            gauges["dflash_min_acceptance_rate",] = gauges["dflash_rate_floor",] = rate
    newest: dict[str, str] = {}
    for each in status.templates:
        if each.pods and each.engine:
            role = "Serving" if newest.setdefault(each.workload, each.hash) == each.hash else "Outgoing"
            gauges["dflash_revision_info", each.hash, _METHOD, each.engine, role] = 1
    return gauges
