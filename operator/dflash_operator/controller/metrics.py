"""The operator's own metrics. A resource's series go when it does."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dflash_operator.api.reports import Acceptance
from dflash_operator.api.status import Status
from dflash_operator.controller.gauges import GAUGES, Series, gauges_of, live_gauges, serving_labels
from dflash_operator.controller.snapshot import Key
from dflash_operator.rollout.model.actions import Action, HistoryWrite, UpdateRevision
from dflash_operator.rollout.model.revision import Stage, State
from dflash_operator.rollout.model.world import World

COUNTERS = {
    "dflash_promotions_total": ("Revisions that passed their trial.", ()),
    "dflash_refusals_total": ("Revisions that preflight refused.", ()),
    "dflash_rollbacks_total": (
        "Revisions stopped at the stage Start, Trial, Canary, Guard, Abort or Rollback.",
        ("stage",),
    ),
    "dflash_scrape_failures_total": ("Scrapes of engine pods that failed.", ()),
    "dflash_reconcile_errors_total": ("Reconciliations that ended in an error.", ()),
}


def _zeroes() -> Counter[Series]:
    """Start the counters at 0, because Prometheus's increase() would otherwise miss their first step."""
    stages = [("dflash_rollbacks_total", stage.value) for stage in Stage if stage is not Stage.PREFLIGHT]
    plain = [(name,) for name, (_, labels) in COUNTERS.items() if not labels]
    return Counter(dict.fromkeys([*stages, *plain], 0))


@dataclass
class _Facts:
    """One resource's metric values, computed once a reconciliation and not on each scrape."""

    gauges: dict[Series, float] = field(default_factory=dict)
    methods: dict[str, str] = field(default_factory=dict)
    """The revisions whose live acceptance is shown, each with its method."""
    live: dict[str, Acceptance | None] = field(default_factory=dict)
    counts: Counter[Series] = field(default_factory=_zeroes)

    def series(self) -> dict[Series, float]:
        series = {**self.gauges, **self.counts}
        for revision, method in self.methods.items():
            if live := self.live.get(revision):
                series |= live_gauges((revision, method), live)
        return series


class Metrics:
    def __init__(self) -> None:
        self._resources: defaultdict[Key, _Facts] = defaultdict(_Facts)
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.leader = Gauge("dflash_leader", "1 on the replica that reconciles.", registry=self.registry)
        self.reconcile_seconds = Histogram(
            "dflash_reconcile_duration_seconds", "How long one reconciliation takes.", registry=self.registry
        )

    def reconciled(self, key: Key, status: Status, world: World | None) -> None:
        self.report(key, gauges_of(status, world), dict([serving_labels(status)]))

    def report(self, key: Key, gauges: dict[Series, float], methods: dict[str, str]) -> None:
        facts = self._resources[key]
        facts.gauges, facts.methods = gauges, methods
        facts.live = {revision: live for revision, live in facts.live.items() if revision in methods}

    def applied(self, key: Key, action: Action) -> None:
        if not isinstance(action, HistoryWrite):
            return
        before, after = action.revision.state if isinstance(action, UpdateRevision) else State(), action.state
        counts = self._resources[key].counts
        if after.rejection and after.rejection != before.rejection:
            stage = after.rejection.stage
            counts[("dflash_refusals_total",) if stage is Stage.PREFLIGHT else ("dflash_rollbacks_total", stage)] += 1
        elif after.promoted_at != before.promoted_at:
            counts["dflash_promotions_total",] += 1

    def scraped(self, key: Key, revision: str, acceptance: Acceptance | None, failures: int) -> None:
        facts = self._resources[key]
        facts.live[revision] = acceptance
        facts.counts["dflash_scrape_failures_total",] += failures

    def failed(self, key: Key) -> None:
        self._resources[key].counts["dflash_reconcile_errors_total",] += 1

    def forget(self, key: Key) -> None:
        self._resources.pop(key, None)

    def collect(self) -> Iterator[Metric]:
        rows: defaultdict[str, list[tuple[Series, float]]] = defaultdict(list)
        # This runs in the server's thread, while resources come and go.
        for key, facts in list(self._resources.items()):
            for series, value in facts.series().items():
                rows[series[0]].append((key + series[1:], value))
        # One family at a time, since samples take far more memory than rows.
        for kind, table in ((GaugeMetricFamily, GAUGES), (CounterMetricFamily, COUNTERS)):
            for name, (meaning, labels) in table.items():
                family = kind(name, meaning, labels=[*Key._fields, *labels])
                for values, value in rows.pop(name, ()):
                    family.add_metric(values, value)
                yield family
