"""One DFlashDeployment, as a client may read it: its status can be older than its spec."""

from dataclasses import dataclass
from enum import StrEnum

from pydantic import ValidationError

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.status import AFTER_REJECTION, Condition, ConditionType, HistoryEntry, Phase, Status
from dflash_operator.models.faults import FaultError

_TROUBLES = ((ConditionType.DEGRADED, "True"), (ConditionType.GUARDED, "False"), (ConditionType.FOLLOWING, "False"))


class Outcome(StrEnum):
    PENDING = "Pending"
    """The operator has yet to answer the latest edit or retry."""
    PROGRESSING = "Progressing"
    READY = "Ready"
    REJECTED = "Rejected"
    STALLED = "Stalled"
    """By an infrastructure fault, which says nothing about the revision."""
    SUSPENDED = "Suspended"


@dataclass(frozen=True)
class ResourceView:
    namespace: str
    name: str
    uid: str
    generation: int
    retry: str | None
    is_being_deleted: bool
    spec: Json
    status: Status
    written_status: Json
    """With any keys that a later release of the operator adds."""

    @classmethod
    def of(cls, body: Json) -> "ResourceView":
        metadata, written = body["metadata"], body.get("status", {})
        try:
            status = Status.model_validate(written)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            message = f"cannot read status.{field} of {metadata['name']}: use the operator's version of this command"
            raise FaultError("UnreadableStatus", message) from error
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            retry=metadata.get("annotations", {}).get(names.RETRY_ANNOTATION),
            is_being_deleted="deletionTimestamp" in metadata,
            spec=body.get("spec", {}),
            status=status,
            written_status=written,
        )

    @property
    def replicas(self) -> int:
        return int(self.spec.get("replicas", 1))

    @property
    def edit_is_pending(self) -> bool:
        return self.status.observed_generation < self.generation

    @property
    def retry_is_pending(self) -> bool:
        """Whether the operator has yet to echo the retry annotation, which does not change the generation."""
        return self.retry is not None and self.retry != self.status.last_handled_retry

    @property
    def outcome(self) -> Outcome:
        status = self.status
        if self.edit_is_pending:
            return Outcome.PENDING
        if self.retry_is_pending:
            return Outcome.SUSPENDED if status.phase == Phase.SUSPENDED else Outcome.PENDING
        if status.holds(ConditionType.READY):
            return Outcome.READY
        if status.holds(ConditionType.STALLED):
            return Outcome.REJECTED if status.phase in AFTER_REJECTION or status.rejection else Outcome.STALLED
        return Outcome.SUSPENDED if status.phase == Phase.SUSPENDED else Outcome.PROGRESSING

    @property
    def ready(self) -> Condition | None:
        return self.status.condition(ConditionType.READY)

    @property
    def troubles(self) -> list[Condition]:
        """The conditions other than Ready that show a problem, the worst first."""
        return list(filter(None, (self.status.condition(kind, value) for kind, value in _TROUBLES)))

    @property
    def rejected(self) -> HistoryEntry | None:
        """The revision whose rejection the Ready condition reports."""
        return self._entry(self.status.rejection.revision) if self.status.rejection else None

    @property
    def rejected_checkpoint(self) -> HistoryEntry | None:
        """The latest checkpoint of a followed drafter, if rejected. The resource stays Ready with the last good one."""
        return self._entry(self.status.rejected_checkpoint)

    def _entry(self, revision: str | None) -> HistoryEntry | None:
        return next((entry for entry in self.status.history if entry.revision == revision), None)
