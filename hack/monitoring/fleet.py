"""Every resource at once: what needs attention, first."""

from dataclasses import replace

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as models

from dflash_operator.controller.problems import Problem
from hack.monitoring.figures import RESOURCE, Figures
from hack.monitoring.panels import DEPLOYMENT_UID, Column, Line, frame, graph, listing, number

_EACH = Figures(('namespace=~"$namespace"', 'name=~"$resource"'), RESOURCE)
_ALL = _EACH.per()
_PROBLEMS = {
    Problem.OUTAGE: ("Outage", "answer no requests, and no rollout explains it"),
    Problem.UNAVAILABLE: ("Unavailable", "were in service and answer no requests"),
    Problem.ENGINE_FAILING: ("Engine failing", "have an engine that keeps crashing, hangs or was edited"),
    Problem.LOW_ACCEPTANCE: ("Low acceptance", "are under a threshold and still in service"),
    Problem.LOW_SPEEDUP: ("Low speed-up", "are slower than no speculation, or under guard.minSpeedup"),
    Problem.GUARD_BLIND: ("Guard blind", "have a pod that the guard cannot read"),
    Problem.STALLED: ("Stalled", "cannot go on without you"),
    Problem.ROLLED_BACK: ("Rolled back", "do not serve what their spec asks for"),
    Problem.SERVING_FALLBACK: ("On a fallback", "serve with a fallback's method"),
    Problem.NOT_FOLLOWING: ("Not following", "cannot pick up their drafter's new checkpoints"),
}
# They share the first row with the operator's state.
_URGENT = (Problem.OUTAGE, Problem.UNAVAILABLE, Problem.ENGINE_FAILING)
_SECOND_ROW = (Problem.LOW_ACCEPTANCE, Problem.LOW_SPEEDUP, Problem.GUARD_BLIND, Problem.STALLED)


def build() -> dashboard.Dashboard:
    board = frame(
        "dflash-fleet", "DFlash / Fleet", "What needs attention, across all deployments and monitors.", many=True
    )
    board.with_panel(_speedups()).with_panel(_operator_state())
    for problem in Problem:
        board.with_panel(_count_of(problem))
    board.with_panel(_needs_attention()).with_panel(_resources())
    _add_traffic(board)
    _add_operator(board)
    return board


def _speedups() -> timeseries.Panel:
    lowest = Line(f"bottomk(10, {_EACH.gauge('dflash_speedup')})", "{{namespace}}/{{name}}")
    even = Line("vector(1)", "no speculation", dashed=True)
    description = "The ten lowest estimates of speed over no speculation. A resource with no baseline has none."
    return graph("Speed-up", description, "none", lowest, even, span=24).height(6)


def _operator_state() -> stat.Panel:
    states = {"0": models.ValueMappingResult(text="Down"), "1": models.ValueMappingResult(text="Up")}
    description = "Whether a replica holds the Lease. Without one, nothing is guarded and the counts are unknown."
    panel = number("Operator", description, "max(dflash_leader) or vector(0)", {0: "red", 1: "green"}, span=6)
    return panel.mappings([models.ValueMap(states)])


def _count_of(problem: Problem) -> stat.Panel:
    title, meaning = _PROBLEMS[problem]
    flags = _EACH.gauge("dflash_problem", f'problem="{problem}"')
    colors = {0: "green", 1: "red" if problem in _URGENT else "orange"}
    span = 6 if problem in (*_URGENT, *_SECOND_ROW) else 8
    return number(title, f"Resources that {meaning}. Alert: DFlash{problem}.", f"sum({flags})", colors, span=span)


def _needs_attention() -> table.Panel:
    labels = (*RESOURCE, "problem", "reason")
    reasons = (_EACH.per(*labels).gauge("dflash_problem_reason", f'problem="{problem}"') for problem in Problem)
    ranked = " or ".join(f"{rank} * {query}" for rank, query in enumerate(reasons, 1))
    # An empty table is a blank box, which could also mean that the query has failed.
    for otherwise, text in (("0 * max(dflash_leader == 1)", "None"), ("vector(0)", "Unknown: the operator is down")):
        ranked = f'({ranked}) or on () label_replace({otherwise}, "problem", "{text}", "", "")'
    description = "The most urgent first. `kubectl dflash status` has the evidence and the next step."
    return _linked(listing("Needs attention", description, ranked, labels))


def _resources() -> table.Panel:
    rows = _EACH.per(*RESOURCE, "phase").gauge("dflash_phase")
    recent = replace(_EACH, window="5m")
    length, floor = recent.length(), _EACH.gauge("dflash_length_floor")

    def column(title: str, query: str, unit: str = "none", decimals: int = 0) -> Column:
        return Column(title, f"{rows} * on (namespace, name) group_left () ({query})", unit, decimals)

    # The rows' own value orders them, and those with no figure come last.
    headroom = f"{rows} * on (namespace, name) group_left () (({length}) / {floor}) or {rows} * 1000"
    panel = listing(
        "Resources, the closest to their minimum length first",
        "Over the last five minutes. A resource that was idle, or does not speculate, has no length or rate.",
        headroom,
        (*RESOURCE, "phase"),
        column("Ready", _EACH.gauge("dflash_ready_replicas")),
        column("Desired", _EACH.gauge("dflash_desired_replicas")),
        column("Speed-up", _EACH.gauge("dflash_speedup"), decimals=2),
        column("Length", length, decimals=2),
        column("Minimum", floor, decimals=2),
        column("Rate", recent.rate(), "percentunit", 1),
        column("Tokens/s", recent.generated_tokens()),
    )
    return _linked(panel.height(10))


def _linked(panel: table.Panel) -> table.Panel:
    row = "var-namespace=${__data.fields.Namespace}&var-resource=${__data.fields.Name}"
    url = f"/d/{DEPLOYMENT_UID}?${{datasource:queryparam}}&{row}&${{__url_time_range}}"
    return panel.override_by_name("Name", [models.DynamicConfigValue("links", [{"title": "Deployment", "url": url}])])


def _add_traffic(board: dashboard.Dashboard) -> None:
    by_method, hourly = _EACH.per("method"), replace(_ALL, window="1h")
    tokens = Line(by_method.generated_tokens(), "{{method}}")
    wasted = Line(by_method.wasted_tokens(), "{{method}}")
    verdicts = (
        Line(f"round({hourly.increase('dflash_promotions_total')})", "promoted"),
        Line(f"round({hourly.increase('dflash_refusals_total')})", "refused by preflight"),
        Line(f"round({hourly.per('stage').increase('dflash_rollbacks_total')})", "rejected at {{stage}}"),
    )
    board.with_row(dashboard.Row("Traffic and rollouts"))
    board.with_panel(graph("Tokens a second", "Generated, by method.", "short", tokens, span=8))
    board.with_panel(graph("Wasted draft tokens a second", "Drafted and not accepted.", "short", wasted, span=8))
    board.with_panel(graph("Verdicts", "Revisions, in the hour before each point.", "short", *verdicts, span=8))


def _add_operator(board: dashboard.Dashboard) -> None:
    buckets = "sum by (le) (rate(dflash_reconcile_duration_seconds_bucket[$__rate_interval]))"
    duration = Line(f"histogram_quantile(0.95, {buckets}) >= 0", "95th percentile")
    recent = replace(_ALL, window="5m")
    errors = (
        Line(recent.increase("dflash_reconcile_errors_total"), "reconciliations"),
        Line(recent.increase("dflash_scrape_failures_total"), "scrapes of engines"),
    )
    memory = Line("process_resident_memory_bytes and on (job, instance) dflash_leader", "{{pod}}")
    board.with_row(dashboard.Row("Operator health"))
    board.with_panel(graph("Time to reconcile", "For all resources, ignoring the filters.", "s", duration, span=8))
    board.with_panel(graph("Failures", "In the five minutes before each point.", "short", *errors, span=8))
    board.with_panel(graph("Memory", "Resident, of each replica.", "bytes", memory, span=8))
