"""One resource: how well it drafts, and what that does for its clients."""

from collections.abc import Callable
from dataclasses import replace

from grafana_foundation_sdk.builders import barchart, dashboard, table
from grafana_foundation_sdk.models import dashboard as models

from dflash_operator.engines.queries import Queries, Series
from dflash_operator.engines.registry import PROFILES, QUERIES
from hack.monitoring.figures import Figures
from hack.monitoring.panels import (
    DATA_SOURCE,
    DEPLOYMENT_UID,
    Column,
    Line,
    frame,
    graph,
    legend,
    listing,
    snapshot,
    transformation,
    words,
)

_EACH = Figures(('namespace="$namespace"', 'name="$resource"'), ("revision", "method"))
_WHOLE = _EACH.per()
_REVISION = "{{revision}} ({{method}})"


def build() -> dashboard.Dashboard:
    board = frame(
        DEPLOYMENT_UID, "DFlash / Deployment", "One DFlashDeployment or DFlashMonitor, by revision.", many=False
    )
    _add_marks(board)
    _add_speedup(board)
    _add_summary(board)
    _add_acceptance(board)
    _add_service(board)
    return board


def _add_marks(board: dashboard.Dashboard) -> None:
    promotions = _EACH.gauge("dflash_last_promotion_timestamp_seconds")
    rollbacks = _EACH.per("revision", "stage", "reason").gauge("dflash_last_rollback_timestamp_seconds")
    for name, color, seconds, title in (
        ("Promotions", "green", promotions, f"Promoted {_REVISION}"),
        ("Rollbacks", "red", rollbacks, "Rejected {{revision}} at {{stage}}: {{reason}}"),
    ):
        mark = dashboard.AnnotationQuery().name(name).datasource(DATA_SOURCE).enable(True).icon_color(color)
        board.annotation(mark.expr(f"1000 * {seconds}").use_value_for_time(True).title_format(title).step("30s"))


def _add_speedup(board: dashboard.Dashboard) -> None:
    speedup = (
        Line(_EACH.gauge("dflash_speedup"), _REVISION),
        Line("vector(1)", "no speculation", dashed=True),
        Line(_WHOLE.gauge("dflash_min_speedup"), "minimum", dashed=True),
    )
    description = "Estimated from live length and concurrency, or the trial's while idle. A gap: no baseline."
    board.with_panel(graph("Speed-up", description, "none", *speedup, span=24).height(6))


def _add_summary(board: dashboard.Dashboard) -> None:
    phase = _EACH.per("phase").gauge("dflash_phase")
    serving = _EACH.gauge("dflash_revision_info", 'role="Serving"')
    problems = _EACH.per("problem", "reason").gauge("dflash_problem_reason")
    # "None" only while the operator reports on the resource.
    problems += f' or on () label_replace(0 * {_WHOLE.gauge("dflash_phase")}, "problem", "None", "", "")'
    plain, alarming = {0: "text"}, {0: "green", 1: "orange"}
    advice = "`kubectl dflash status` has the evidence and the next step."
    board.with_panel(words("Phase", "As in `kubectl get dfd` or `dfm`.", phase, "{{phase}}", plain, span=5))
    board.with_panel(words("Serving", "The revision or template that gets traffic.", serving, _REVISION, plain, span=7))
    board.with_panel(words("Problems", advice, problems, "{{problem}} {{reason}}", alarming, span=12))
    board.with_panel(_revisions())


def _revisions() -> table.Panel:
    labels = ("role", "revision", "method", "engine")
    rows = _EACH.per(*labels).gauge("dflash_revision_info")
    each = replace(_EACH.per("revision"), window="5m")

    def column(title: str, query: str, unit: str = "none", decimals: int = 0) -> Column:
        return Column(title, f"{rows} * on (revision) group_left () ({query})", unit, decimals)

    panel = listing(
        "Candidate beside the serving revision",
        "Trials use the same prompts, so their figures are comparable. Live figures cover the last five minutes.",
        rows,
        labels,
        column("Draft tokens", each.gauge("dflash_revision_speculative_tokens")),
        column("Trial length", each.gauge("dflash_revision_trial_length"), decimals=2),
        column("Trial rate", each.gauge("dflash_revision_trial_rate"), "percentunit", 1),
        column("Trial tokens/s", each.gauge("dflash_revision_trial_tokens_per_second"), decimals=1),
        column("Live length", each.length(), decimals=2),
        column("Live rate", each.rate(), "percentunit", 1),
        sort_by="Role",
    ).height(6)
    for short in ("Method", "Engine"):
        panel.override_by_name(short, [models.DynamicConfigValue("custom.width", 70)])
    return panel


def _add_acceptance(board: dashboard.Dashboard) -> None:
    length = (
        Line(_EACH.length(), _REVISION),
        Line(_WHOLE.gauge("dflash_length_floor"), "minimum", dashed=True),
        Line(_WHOLE.gauge("dflash_break_even_length"), "break-even", dashed=True),
    )
    rate = Line(_EACH.rate(), _REVISION), Line(_WHOLE.gauge("dflash_rate_floor"), "minimum", dashed=True)
    by_pod = Line(_EACH.per("pod").scraped_length(), "{{pod}}")
    wasted = Line(_EACH.wasted_tokens(), _REVISION)
    board.with_row(dashboard.Row("Acceptance"))
    board.with_panel(graph("Acceptance length", "1 + accepted tokens per draft. A gap: no drafts.", "none", *length))
    board.with_panel(graph("Acceptance rate", "Accepted over drafted tokens. A gap: no drafts.", "percentunit", *rate))
    board.with_panel(_by_position())
    board.with_panel(graph("Length by pod", "One pod far under the rest is a bad pod.", "none", by_pod, span=6))
    board.with_panel(graph("Wasted draft tokens a second", "Drafted and not accepted.", "short", wasted, span=6))


def _by_position() -> barchart.Panel:
    shares = replace(_EACH.per("revision"), window="$__range").by_position()
    # Labels sort as text, in which 10 comes before 2.
    padded = f'label_replace({shares}, "position", "0$1", "position", "([0-9])")'
    without = [PROFILES[name].title for name, engine in QUERIES.items() if not engine.accepted_by_position]
    description = "The share of drafts whose token at each position, from 0, was accepted, over the whole time range."
    matrix = transformation(
        "groupingToMatrix", rowField="position", columnField="revision", valueField="Value", emptyValue="null"
    )
    return (
        barchart.Panel()
        .title("Acceptance by position")
        .description(description + "".join(f" {title} does not report it." for title in without))
        .datasource(DATA_SOURCE)
        .span(12)
        .height(8)
        .unit("percentunit")
        .min(0)
        .max(1)
        .legend(legend())
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .with_target(snapshot("A", padded))
        .with_transformation(transformation("sortBy", sort=[{"field": "position"}]))
        .with_transformation(matrix)
        # The unit would also apply to the positions, and label the axis 0%, 100%, 200%.
        .override_by_field_type("string", [models.DynamicConfigValue("unit", "none")])
    )


def _add_service(board: dashboard.Dashboard) -> None:
    tokens = Line(_EACH.generated_tokens(), _REVISION)
    per_token = _latency(lambda engine: engine.time_per_output_token)
    first_token = _latency(lambda engine: engine.time_to_first_token)
    queue = (
        Line(_WHOLE.level("sum", lambda engine: engine.running_requests), "running"),
        Line(_WHOLE.level("sum", lambda engine: engine.waiting_requests), "waiting"),
    )
    cache = Line(_EACH.per("pod").level("max", lambda engine: engine.kv_cache_share), "{{pod}}")
    replicas = (
        Line(_WHOLE.gauge("dflash_ready_replicas"), "ready"),
        Line(_WHOLE.gauge("dflash_desired_replicas"), "desired", dashed=True),
    )
    board.with_row(dashboard.Row("Service"))
    board.with_panel(graph("Tokens a second", "Generated, for all clients together.", "short", tokens, span=8))
    board.with_panel(graph("Time per output token", "The mean within each request.", "s", *per_token, span=8))
    board.with_panel(graph("Time to first token", "Waiting and reading the prompt.", "s", *first_token, span=8))
    board.with_panel(graph("Queue", "Requests, in all pods.", "short", *queue, span=8))
    board.with_panel(graph("KV cache", "The share in use.", "percentunit", cache, span=8).max(1))
    board.with_panel(graph("Replicas", "Pods that get traffic.", "short", *replicas, span=8))


def _latency(buckets: Callable[[Queries], Series]) -> list[Line]:
    return [Line(_EACH.quantile(share, buckets), f"{_REVISION} p{share * 100:.0f}") for share in (0.5, 0.95)]
