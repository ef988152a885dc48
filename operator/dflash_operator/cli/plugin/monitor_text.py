"""A DFlashMonitor's status, and a list of monitors, for people."""

from collections.abc import Iterator, Sequence

from dflash_operator.api.monitor import MonitorStatus, WatchedTemplate
from dflash_operator.cli.plugin.advice import Advice
from dflash_operator.cli.plugin.resource import ResourceView
from dflash_operator.cli.plugin.status_text import (
    acceptance_cells,
    acceptance_fact,
    attention,
    by_position,
    page,
    thresholds,
)
from dflash_operator.cli.plugin.terminal import age, table


def describe_monitor(resource: ResourceView, status: MonitorStatus, steps: Sequence[Advice]) -> list[str]:
    drawn = {each.hash: each.acceptance for each in status.templates}
    sections = table(list(_facts(resource, status))), _templates(status.templates), by_position(drawn)
    return page(resource, sections, steps)


def monitor_overview(resources: Sequence[ResourceView], *, with_namespaces: bool) -> list[str]:
    rows = [["NAMESPACE", "MONITOR", "PHASE", "READY", "ENGINE", "RATE", "LENGTH", "TEMPLATE", "ATTENTION"]]
    for resource in resources:
        status = resource.monitor or MonitorStatus()
        pods = f"{status.ready_replicas or 0}/{status.replicas or 0}"
        state = resource.namespace, resource.name, status.phase or "-", pods, status.engine or "-"
        rows.append([*state, *acceptance_cells(status.acceptance), status.template or "-", attention(resource)])
    return table(rows if with_namespaces else [row[1:] for row in rows])


def _facts(resource: ResourceView, status: MonitorStatus) -> Iterator[tuple[str, str]]:
    if status.selector:
        yield "Watching", f"{status.selector}, {status.ready_replicas or 0} of {status.replicas or 0} pods ready"
    if status.engine:
        yield "Engine", status.engine
    if status.acceptance:
        yield acceptance_fact(status.acceptance)
    yield "Thresholds", thresholds(resource.spec.get("guard", {}) | {"mode": "Observe", "minSpeedup": None})
    if status.not_in_effect:
        yield "Not in effect", ", ".join(status.not_in_effect)


def _templates(templates: Sequence[WatchedTemplate]) -> list[str]:
    rows = [
        [each.hash, each.workload, str(each.pods), *acceptance_cells(each.acceptance), age(each.since), _remark(each)]
        for each in templates
    ]
    return table([["TEMPLATE", "WORKLOAD", "PODS", "RATE", "LENGTH", "AGE", "ATTENTION"], *rows]) if rows else []


def _remark(template: WatchedTemplate) -> str:
    remarks = [template.breach.reason] if template.breach else []
    if (rollout := template.rollout) and rollout.fell and rollout.after:
        remarks.append(f"length fell from {rollout.before.length:.2f} to {rollout.after.length:.2f} at its rollout")
    return "; ".join(remarks) or "-"
