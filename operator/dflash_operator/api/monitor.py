"""The spec and status of a DFlashMonitor, which guards pods that something else owns."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictInt, WithJsonSchema

from dflash_operator.api import names
from dflash_operator.api.model import Model, Rule, UserModel
from dflash_operator.api.reports import Acceptance
from dflash_operator.api.spec import Guard
from dflash_operator.api.status import Condition, ConditionType, MeasuredAcceptance, Status
from dflash_operator.api.text import Text
from dflash_operator.api.values import INT_OR_STRING, LABEL_KEY, LABEL_NAME

THRESHOLDS = ("min_acceptance_rate", "min_acceptance_length")

_MOST_TERMS = 32
_PORT_NAME = "([a-z0-9]+-)*[0-9]*[a-z][a-z0-9]*(-[a-z0-9]+)*"


def _with_label_keys(labels: dict[str, str]) -> dict[str, str]:
    """Check the keys in Python alone. Before 1.34, the API server finds that too costly for CEL."""
    for key in labels:
        if not re.fullmatch(LABEL_KEY, key):
            raise ValueError(f"{key[:80]!r} is not a label's key: write one such as app or example.com/model")
    return labels


def _is_port(port: int | str) -> object:
    return 1 <= port <= 65535 if isinstance(port, int) else len(port) <= 15 and re.fullmatch(_PORT_NAME, port)


_LabelKey = Annotated[str, Field(max_length=317, pattern=f"^{LABEL_KEY}$")]
_LabelValue = Annotated[str, Field(max_length=63, pattern=f"^({LABEL_NAME})?$")]
_Labels = Annotated[dict[str, _LabelValue], Field(max_length=_MOST_TERMS), AfterValidator(_with_label_keys)]
_Port = Annotated[
    StrictInt | str,
    INT_OR_STRING,
    Rule(
        "write a port's number with no quotes, such as 8000, or its name in the pod, such as http",
        f"type(self) == int ? self >= 1 && self <= 65535 : size(self) <= 15 && self.matches(r'^{_PORT_NAME}$')",
        _is_port,
    ),
]
_Unused = Annotated[Any, INT_OR_STRING]


class LabelRequirement(UserModel):
    key: _LabelKey = Field(examples=["app"])
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(examples=["In"])
    """In, NotIn, Exists or DoesNotExist."""
    values: Annotated[list[_LabelValue], Field(max_length=_MOST_TERMS)] | None = None
    """The values for In and NotIn."""

    rules = (
        Rule(
            "write values for In and NotIn, and none for Exists and DoesNotExist",
            "!has(self.operator) || (has(self.values) && size(self.values) > 0) == (self.operator in ['In', 'NotIn'])",
            lambda term: bool(term.values) == (term.operator in ("In", "NotIn")),
        ),
    )

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(UserModel):
    match_labels: _Labels | None = None
    """Labels that a pod must have."""
    match_expressions: Annotated[list[LabelRequirement], Field(max_length=_MOST_TERMS)] | None = None
    """Requirements that a pod's labels must meet."""

    rules = (
        Rule(
            "an empty selector would match every pod: write selector: {matchLabels: {app: my-vllm}}",
            "(has(self.matchLabels) && size(self.matchLabels) > 0)"
            " || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
            lambda selector: selector.match_labels or selector.match_expressions,
        ),
    )

    def __str__(self) -> str:
        """The selector as `kubectl get pods -l` takes it."""
        labels = (f"{key}={value}" for key, value in sorted((self.match_labels or {}).items()))
        return ",".join([*labels, *map(str, self.match_expressions or ())])


class MonitorGuard(Guard):
    """A DFlashDeployment's guard, so that one can be copied whole. Only its acceptance thresholds apply."""

    min_speedup: Annotated[Any, WithJsonSchema({"type": "number"})] = None
    """No effect: a monitor cannot measure the speed with no speculation."""
    probation: _Unused = None
    """No effect: a monitor only reports."""
    confirmation: _Unused = None
    """No effect: a monitor only reports."""
    patience: _Unused = None
    """No effect: a monitor only reports."""
    retry_after: _Unused = None
    """No effect: a monitor only reports."""
    mode: _Unused = None
    """No effect: a monitor always observes."""

    @property
    def not_in_effect(self) -> list[str]:
        """The fields that are set, and ask for something that a monitor does not do."""
        asked = self.model_dump(by_alias=True, exclude=set(THRESHOLDS), exclude_none=True)
        return [f"guard.{name}" for name, value in asked.items() if (name, value) != ("mode", "Observe")]


class MonitorSpec(UserModel):
    selector: LabelSelector = Field(examples=["{matchLabels: {app: my-vllm}}"])
    """Selects the engines' pods, in the monitor's namespace."""
    port: _Port = names.SERVICE_PORT
    """The port on which the pods serve /metrics: its number, or its name in the pod."""
    guard: MonitorGuard = MonitorGuard()
    """The acceptance that the pods must reach. A DFlashDeployment's guard can be copied here whole."""


class MonitorPhase(StrEnum):
    WAITING = "Waiting"
    WATCHING = "Watching"
    BLIND = "Blind"


class StandingBreach(Model):
    reason: str
    """The threshold that is missed, in one word."""
    message: Text
    """The evidence."""
    since: datetime
    """When it was found."""


class RolloutEffect(Model):
    previous: Text
    """The hash of the template that this one followed."""
    before: Acceptance
    """That template's acceptance, over its last requests before the comparison."""
    after: Acceptance
    """This template's acceptance, over its first requests."""
    fell: bool = False
    """Whether acceptance fell clearly when this rollout began."""


class WatchedTemplate(Model):
    hash: Text
    """The pods' template hash."""
    workload: Text
    """What owns the pods, such as Deployment/my-vllm."""
    since: datetime
    """When its rollout began, which is when its first pod was made."""
    pods: int = 0
    """Its pods, ready or not."""
    engine: str | None = None
    """The engine that its metrics show."""
    acceptance: Acceptance | None = None
    """Over its last requests. It is kept when the pods are gone."""
    reference: Acceptance | None = None
    """The same, once it rests on enough requests to compare the next template with."""
    breach: StandingBreach | None = None
    """The threshold that it misses, until its traffic has recovered."""
    rollout: RolloutEffect | None = None
    """Its acceptance beside that of the workload's template before it; absent until both have had enough
    requests."""


class MonitorStatus(Model):
    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    phase: str | None = None
    """Waiting for pods or for a first reading; Watching; or Blind, if no engine can be read."""
    conditions: list[Condition] = []
    """Ready: the monitor does its job, whatever it finds. Guarded: scrapes succeed. Degraded: an engine drafts badly,
    crashes or hangs. Reconciling: it waits for its first pod or reading. Stalled: a person must act."""
    selector: Text | None = None
    """spec.selector, as kubectl get pods -l takes it."""
    replicas: int | None = None
    """The pods that match, without those that have ended or are terminating."""
    ready_replicas: int | None = None
    """Those of them that are ready."""
    engine: str | None = None
    """The engine that the metrics show; several are joined by commas."""
    template: Text | None = None
    """The hash of the template that acceptance describes: one that misses a threshold, or else the newest."""
    acceptance: MeasuredAcceptance | None = None
    """That template's acceptance. Refreshed at most once a minute."""
    templates: list[WatchedTemplate] = []
    """The templates that have pods, and the last one before each, newest first. Figures are refreshed at most once a
    minute."""
    not_in_effect: list[str] | None = None
    """The fields of spec.guard that mean nothing to a monitor."""

    @property
    def common(self) -> Status:
        """The part that a DFlashDeployment's status has too, for the code that serves both kinds."""
        return Status.model_construct(
            observed_generation=self.observed_generation,
            phase=self.phase,
            conditions=self.conditions,
            ready_replicas=self.ready_replicas,
            acceptance=self.acceptance,
            findings=[],
            history=[],
        )

    def condition(self, kind: ConditionType, status: str | None = None) -> Condition | None:
        return self.common.condition(kind, status)

    def holds(self, kind: ConditionType) -> bool:
        return self.common.holds(kind)

    def without_figures(self) -> "MonitorStatus":
        """Drop the figures that change all the time. What is left changes only on a transition."""
        templates = [
            each.replace(acceptance=bool(each.acceptance), reference=bool(each.reference)) for each in self.templates
        ]
        return self.replace(acceptance=self.acceptance is not None, templates=templates)
