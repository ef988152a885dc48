"""The operator's own metrics. A resource's series go when it does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dflash_operator.api.reports import Acceptance
from dflash_operator.api.spec import Guard
from dflash_operator.api.status import ConditionType, Status
from dflash_operator.kube.snapshot import Key
from dflash_operator.rollout.actions import Action, CreateRevision, UpdateRevision
from dflash_operator.rollout.revision import Stage, State

_SERVING = ("revision", "method")
GAUGES = {
    "dflash_phase": ("1 for the resource's phase.", ("phase",)),
    "dflash_condition": ("1 if the condition is true, 0 if false; absent while unknown.", ("type",)),
    "dflash_ready_replicas": ("Engine pods that get traffic.", ()),
    "dflash_acceptance_rate": ("Accepted over drafted tokens, in recent live requests.", _SERVING),
    "dflash_acceptance_length": ("1 + accepted tokens per draft, in recent live requests.", _SERVING),
    "dflash_min_acceptance_rate": ("guard.minAcceptanceRate; absent if unset.", ()),
    "dflash_min_acceptance_length": ("guard.minAcceptanceLength.", ()),
    "dflash_trial_tokens_per_second": ("The serving revision's speed in its trial.", _SERVING),
}
COUNTERS = {
    "dflash_promotions_total": ("Revisions that passed their trial.", ()),
    "dflash_refusals_total": ("Revisions that preflight refused.", ()),
    "dflash_rollbacks_total": ("Revisions rejected at the stage Start, Trial or Guard.", ("stage",)),
    "dflash_scrape_failures_total": ("Scrapes of engine pods that failed.", ()),
    "dflash_reconcile_errors_total": ("Reconciliations that ended in an error.", ()),
}

_Series = tuple[str, ...]
"""A metric's name, then the values of its own labels."""


def _zeroes() -> Counter[_Series]:
    """increase() misses the first step of a counter that was never seen at 0."""
    stages = [("dflash_rollbacks_total", stage.value) for stage in Stage if stage is not Stage.PREFLIGHT]
    plain = [(name,) for name, (_, labels) in COUNTERS.items() if not labels]
    return Counter(dict.fromkeys([*stages, *plain], 0))


@dataclass
class _Facts:
    status: Status = field(default_factory=Status)
    guard: Guard | None = None
    live: dict[str, Acceptance | None] = field(default_factory=dict)
    counts: Counter[_Series] = field(default_factory=_zeroes)

    def series(self) -> dict[_Series, float | None]:
        status, serving = self.status, (self.status.serving_revision or "", self.status.method or "")
        live = self.live.get(serving[0])
        known = (kind for kind in ConditionType if (found := status.condition(kind)) and found.status != "Unknown")
        return {
            ("dflash_phase", status.phase or ""): 1 if status.phase else None,
            **{("dflash_condition", kind.value): status.holds(kind) for kind in known},
            ("dflash_ready_replicas",): status.ready_replicas,
            ("dflash_acceptance_rate", *serving): live.rate if live else None,
            ("dflash_acceptance_length", *serving): live.length if live else None,
            ("dflash_min_acceptance_rate",): self.guard.min_acceptance_rate if self.guard else None,
            ("dflash_min_acceptance_length",): self.guard.min_acceptance_length if self.guard else None,
            ("dflash_trial_tokens_per_second", *serving): status.tokens_per_second,
            **self.counts,
        }


class Metrics:
    def __init__(self) -> None:
        self._resources: dict[Key, _Facts] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.leader = Gauge("dflash_leader", "1 on the replica that reconciles.", registry=self.registry)
        self.reconcile_seconds = Histogram(
            "dflash_reconcile_duration_seconds", "How long one reconciliation takes.", registry=self.registry
        )

    def reconciled(self, key: Key, status: Status, guard: Guard | None) -> None:
        facts = self._facts(key)
        facts.status, facts.guard = status, guard
        facts.live = {revision: live for revision, live in facts.live.items() if revision == status.serving_revision}

    def applied(self, key: Key, action: Action) -> None:
        if not isinstance(action, CreateRevision | UpdateRevision):
            return
        before, after = action.revision.state if isinstance(action, UpdateRevision) else State(), action.state
        counts = self._facts(key).counts
        if after.rejection and after.rejection != before.rejection:
            stage = after.rejection.stage
            counts[("dflash_refusals_total",) if stage is Stage.PREFLIGHT else ("dflash_rollbacks_total", stage)] += 1
        elif after.promoted_at != before.promoted_at:
            counts["dflash_promotions_total",] += 1

    def scraped(self, key: Key, revision: str, acceptance: Acceptance | None, failures: int) -> None:
        facts = self._facts(key)
        facts.live[revision] = acceptance
        facts.counts["dflash_scrape_failures_total",] += failures

    def failed(self, key: Key) -> None:
        self._facts(key).counts["dflash_reconcile_errors_total",] += 1

    def forget(self, key: Key) -> None:
        self._resources.pop(key, None)

    def collect(self) -> Iterator[Metric]:
        families: dict[str, GaugeMetricFamily | CounterMetricFamily] = {}
        for family, table in ((GaugeMetricFamily, GAUGES), (CounterMetricFamily, COUNTERS)):
            for name, (meaning, labels) in table.items():
                families[name] = family(name, meaning, labels=[*Key._fields, *labels])
        # This runs in the server's thread, while resources come and go.
        for key, facts in list(self._resources.items()):
            for (name, *values), value in facts.series().items():
                if value is not None:
                    families[name].add_metric([*key, *values], value)
        yield from families.values()

    def _facts(self, key: Key) -> _Facts:
        if key not in self._resources:
            self._resources[key] = _Facts()
        return self._resources[key]
