"""One resource and the objects around it, as the API server holds them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from dflash_operator.api.model import Json
from dflash_operator.api.reports import FetchProgress
from dflash_operator.kube.kinds import Kind


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass
class Snapshot:
    resource: Json | None = None
    children: defaultdict[Kind, dict[str, Json]] = field(default_factory=lambda: defaultdict(dict))
    """Everything that carries the resource's labels, by kind and name. Not all of it need be the resource's own."""
    users_claims: dict[str, Json] = field(default_factory=dict)

    @property
    def living_resource(self) -> Json | None:
        return self.resource if self.resource and "deletionTimestamp" not in self.resource["metadata"] else None

    def owned(self, kind: Kind, by: Json | None = None) -> list[Json]:
        owner = by or self.resource
        return [each for each in self.children[kind].values() if owner and is_owned(each, owner)]


@dataclass
class Details:
    """What is not watched, and is looked up only while the resource waits for something."""

    warnings: dict[str, Json] = field(default_factory=dict)
    """The latest warning Event, by the UID of its object."""
    crash_logs: dict[str, str] = field(default_factory=dict)
    """By pod name."""
    fetch_progress: dict[str, FetchProgress] = field(default_factory=dict)
    """By pod name."""


def is_owned(child: Json, owner: Json) -> bool:
    return any(ref["uid"] == owner["metadata"]["uid"] for ref in child["metadata"].get("ownerReferences", ()))
