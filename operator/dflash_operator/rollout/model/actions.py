"""What the planner can ask for. The actions of one plan do not depend on each other."""

from dataclasses import dataclass

from dflash_operator.rollout.model.jobs import JobRequest
from dflash_operator.rollout.model.observed import ObjectRef, Pod, ReplicaSet, Takeover
from dflash_operator.rollout.model.revision import Record, Revision, State


@dataclass(frozen=True)
class CreateRevision:
    record: Record
    state: State
    number: int


@dataclass(frozen=True)
class UpdateRevision:
    revision: Revision
    state: State
    number: int | None = None


@dataclass(frozen=True)
class DeleteRevision:
    revision: Revision


@dataclass(frozen=True)
class CreateJob:
    name: str
    request: JobRequest


@dataclass(frozen=True)
class DeleteJob:
    name: str


@dataclass(frozen=True)
class CreateClaim:
    name: str
    size: int


@dataclass(frozen=True)
class UpdateClaim:
    size: int
    deleted_with_resource: bool


@dataclass(frozen=True)
class CreateReplicaSet:
    revision: Revision
    replicas: int
    serving: bool
    node: str | None


@dataclass(frozen=True)
class ScaleReplicaSet:
    replica_set: ReplicaSet
    replicas: int
    serving: bool


@dataclass(frozen=True)
class SetTakeover:
    replica_set: ReplicaSet
    revision: Revision
    takeover: Takeover | None


@dataclass(frozen=True)
class DeleteReplicaSet:
    replica_set: ReplicaSet


@dataclass(frozen=True)
class LabelPod:
    """Put a running pod behind the Service, or take it out."""

    pod: Pod
    serving: bool


@dataclass(frozen=True)
class MarkFirstToStop:
    pod: Pod


@dataclass(frozen=True)
class DeletePod:
    pod: Pod
    drain: bool = True
    """False for an engine that would never finish its requests."""


@dataclass(frozen=True)
class ApplyService:
    pass


@dataclass(frozen=True)
class SetDisruptionBudget:
    present: bool


@dataclass(frozen=True)
class Adopt:
    orphan: ObjectRef


@dataclass(frozen=True)
class Relabel:
    child: ObjectRef


@dataclass(frozen=True)
class RestoreTemplate:
    revision: Revision


@dataclass(frozen=True)
class InheritLabels:
    """Give a child the resource's present labels."""

    child: ObjectRef


@dataclass(frozen=True)
class InheritLabelsInReplicaSet:
    """The same for a ReplicaSet and its template. That replaces no pod."""

    replica_set: ReplicaSet
    revision: Revision


HistoryWrite = CreateRevision | UpdateRevision
ReplicaSetChange = ScaleReplicaSet | SetTakeover | DeleteReplicaSet | InheritLabelsInReplicaSet
_PodAction = CreateReplicaSet | ReplicaSetChange | LabelPod | MarkFirstToStop | DeletePod
_SupportAction = CreateJob | DeleteJob | CreateClaim | UpdateClaim | ApplyService | SetDisruptionBudget
Action = HistoryWrite | DeleteRevision | _PodAction | _SupportAction | Adopt | Relabel | RestoreTemplate | InheritLabels
