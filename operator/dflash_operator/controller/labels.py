"""Gives the resource's present labels to a child that already exists."""

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.snapshot import DISPOSABLE
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ApiError, Client
from dflash_operator.manifests.engine import inherited_by_pods
from dflash_operator.manifests.inheritance import inherited
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World


async def update_labels(client: Client, world: World, kind: kinds.Kind, child: Json, pod_of: Revision | None) -> None:
    """Name the UID and not the version, which a pod's status changes at any time."""
    namespace, name, uid = (child["metadata"][field] for field in ("namespace", "name", "uid"))
    if kind in DISPOSABLE:
        await client.delete(kind, namespace, name, uid=uid)
        return
    labels = inherited_by_pods(world.resource, pod_of) if pod_of else inherited(world.resource.labels)
    try:
        await client.patch(kind, namespace, name, {"metadata": labels.patch_for(child) | {"uid": uid}})
    except ApiError as error:
        # An earlier action of the same plan may have deleted it.
        if error.status != 404:
            raise


async def update_replica_set_labels(client: Client, world: World, replica_set: Json, revision: Revision) -> None:
    metadata = replica_set["metadata"]
    own = inherited(world.resource.labels).patch_for(replica_set)
    changes = {"metadata": own | {"resourceVersion": metadata["resourceVersion"]}}
    if for_pods := inherited_by_pods(world.resource, revision).patch_for(replica_set["spec"]["template"]):
        # Only a change of the template raises the generation, by which an edit is detected.
        marker = {names.GENERATION_ANNOTATION: str(metadata["generation"] + 1)}
        changes["metadata"]["annotations"] = own.get("annotations", {}) | marker
        changes["spec"] = {"template": {"metadata": for_pods}}
    await client.patch(kinds.REPLICA_SET, metadata["namespace"], metadata["name"], changes)
