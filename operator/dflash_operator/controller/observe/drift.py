"""Finds what a restore or an edit did to the operator's own objects."""

import json
from datetime import datetime

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.observe.fields import created_at
from dflash_operator.controller.snapshot import NAMED_BY_REVISION, Snapshot
from dflash_operator.kube import kinds
from dflash_operator.manifests.metadata import revision_id_of
from dflash_operator.rollout.model.observed import ObjectRef
from dflash_operator.rollout.model.setup import digest

_WHAT_AN_ENGINE_RUNS = ("image", "command", "args", "env")


def orphans(snapshot: Snapshot) -> list[ObjectRef]:
    return [_ref(kind, body) for kind in kinds.CHILDREN for body in snapshot.orphans(kind)]


def mislabelled(snapshot: Snapshot) -> list[ObjectRef]:
    children = ((_ref(kind, body), body) for kind in NAMED_BY_REVISION for body in snapshot.owned(kind))
    return [ref for ref, body in children if body["metadata"]["labels"].get(names.REVISION_LABEL) != ref.revision]


def was_edited(replica_set: Json) -> bool:
    """Detect an edit by the generation. Comparing templates would mistake a webhook's changes for an edit."""
    metadata = replica_set["metadata"]
    return str(metadata.get("generation")) != str(metadata.get("annotations", {}).get(names.GENERATION_ANNOTATION))


def has_edited_template(pod: Json, replica_set: Json) -> bool:
    try:
        undone = json.loads(replica_set["metadata"]["annotations"][names.UNDONE_ANNOTATION])
        is_from_then = created_at(pod) <= datetime.fromisoformat(undone["until"])
        return is_from_then and not engine_marks(pod).isdisjoint(undone["marks"])
    except (KeyError, ValueError, TypeError):
        return False


def engine_marks(pod: Json) -> set[str]:
    engine: Json = next((each for each in pod["spec"]["containers"] if each["name"] == names.ENGINE_CONTAINER), {})
    return {f"{field}:{digest(engine.get(field))}" for field in _WHAT_AN_ENGINE_RUNS}


def _ref(kind: kinds.Kind, body: Json) -> ObjectRef:
    return ObjectRef(kind.name, body["metadata"]["name"], revision_id_of(body) if kind in NAMED_BY_REVISION else None)
