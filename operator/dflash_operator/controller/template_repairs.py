"""Undoes an edit to a ReplicaSet's template, from which untried pods would come with the serving label."""

import contextlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.observe.fields import created_at
from dflash_operator.kube import kinds
from dflash_operator.kube.client import Client
from dflash_operator.manifests import pods
from dflash_operator.manifests.metadata import ADMITTED_ANNOTATION, GENERATION_ANNOTATION, NODE_ANNOTATION
from dflash_operator.rollout.model.setup import digest

_UNDONE_ANNOTATION = f"{names.GROUP}/undone"
_WHAT_AN_ENGINE_RUNS = ("image", "command", "args", "env")
# The ReplicaSet's controller learns of the repair a little late.
_LAST_POD_WITHIN = timedelta(seconds=5)


def was_edited(replica_set: Json) -> bool:
    """Comparing templates would take a webhook's changes for an edit. Counting generations does not."""
    metadata = replica_set["metadata"]
    return str(metadata["generation"]) != str(metadata.get("annotations", {}).get(GENERATION_ANNOTATION))


async def restore_template(replica_set: Json, recorded: Json, client: Client) -> None:
    """One write, which also notes what was undone, so that the pods made of it are known after a crash too."""
    metadata, template = replica_set["metadata"], replica_set["spec"]["template"]
    notes, labels = metadata.get("annotations", {}), dict(template["metadata"]["labels"])
    if ADMITTED_ANNOTATION in notes:
        labels.pop(names.SERVING_LABEL, None)
        labels |= {names.SERVING_LABEL: "true"} if notes[ADMITTED_ANNOTATION] == "true" else {}
    changes = {
        "/metadata/resourceVersion": metadata["resourceVersion"],
        "/spec/template/metadata/labels": labels,
        "/spec/template/spec": pods.pinned(recorded["spec"], notes.get(NODE_ANNOTATION)),
    }

    async def patch(**query: str) -> Json:
        operations = [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
        return await client.patch(kinds.REPLICA_SET, metadata["namespace"], metadata["name"], operations, **query)

    restored = await patch(dryRun="All")
    notes = notes | {GENERATION_ANNOTATION: str(restored["metadata"]["generation"])}
    if undone := _marks(template) - _marks(recorded) - _marks(restored["spec"]["template"]):
        until = datetime.now(UTC) + _LAST_POD_WITHIN
        notes[_UNDONE_ANNOTATION] = json.dumps({"marks": sorted(undone), "until": until.isoformat()})
    changes["/metadata/annotations"] = notes
    await patch()


def made_of_an_edit(replica_set: Json, its_pods: list[Json]) -> Iterator[Json]:
    with contextlib.suppress(KeyError, ValueError, TypeError):
        undone = json.loads(replica_set["metadata"]["annotations"][_UNDONE_ANNOTATION])
        for pod in its_pods:
            is_from_then = created_at(pod) <= datetime.fromisoformat(undone["until"])
            if is_from_then and "deletionTimestamp" not in pod["metadata"] and _marks(pod) & set(undone["marks"]):
                yield pod


def _marks(pod: Json) -> set[str]:
    engine: Json = next((each for each in pod["spec"]["containers"] if each["name"] == names.ENGINE_CONTAINER), {})
    return {f"{field}:{digest(engine.get(field))}" for field in _WHAT_AN_ENGINE_RUNS}
