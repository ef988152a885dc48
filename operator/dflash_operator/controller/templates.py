"""Puts back a ReplicaSet's edited template, from which untried pods would otherwise come with the serving label."""

import json
from datetime import UTC, datetime, timedelta

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.observe.drift import engine_marks
from dflash_operator.kube import kinds
from dflash_operator.kube.client import Client
from dflash_operator.manifests.inheritance import APPLIED_ANNOTATION
from dflash_operator.manifests.placement import engine_spec
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World

# The ReplicaSet's controller may make one more pod before it sees the restored template.
_LAST_POD_WITHIN = timedelta(seconds=5)


async def restore_template(world: World, replica_set: Json, revision: Revision, client: Client) -> None:
    """Undo an edit of the pod template. The same write records the edit, so that its pods are found after a crash."""
    metadata, template, recorded = replica_set["metadata"], replica_set["spec"]["template"], revision.pod_template
    notes, labels = metadata.get("annotations", {}), dict(template["metadata"]["labels"])
    if names.ADMITTED_ANNOTATION in notes:
        labels.pop(names.SERVING_LABEL, None)
        labels |= {names.SERVING_LABEL: "true"} if notes[names.ADMITTED_ANNOTATION] == "true" else {}
    # The inherited labels stay, so their note must too.
    kept = {key: note for key, note in template["metadata"].get("annotations", {}).items() if key == APPLIED_ANNOTATION}
    changes = {
        "/metadata/resourceVersion": metadata["resourceVersion"],
        "/spec/template/metadata/labels": labels,
        # This ends a takeover, whose priority and toleration go with the spec below.
        "/spec/template/metadata/annotations": recorded["metadata"].get("annotations", {}) | kept,
        "/spec/template/spec": engine_spec(world, revision, notes.get(names.NODE_ANNOTATION)),
    }

    async def patch(**query: str) -> Json:
        operations = [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
        return await client.patch(kinds.REPLICA_SET, metadata["namespace"], metadata["name"], operations, **query)

    restored = await patch(dryRun="All")
    notes = notes | {names.GENERATION_ANNOTATION: str(restored["metadata"]["generation"])}
    if undone := engine_marks(template) - engine_marks(recorded) - engine_marks(restored["spec"]["template"]):
        until = datetime.now(UTC) + _LAST_POD_WITHIN
        notes[names.UNDONE_ANNOTATION] = json.dumps({"marks": sorted(undone), "until": until.isoformat()})
    changes["/metadata/annotations"] = notes
    await patch()
