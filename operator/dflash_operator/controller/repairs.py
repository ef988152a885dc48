"""Puts right what a restore or an edit did to the operator's own objects, before anything is planned on them."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NamedTuple

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.observe.world import revision_of
from dflash_operator.controller.snapshot import Snapshot, is_owned
from dflash_operator.controller.template_repairs import made_of_an_edit, restore_template, was_edited
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ApiError, Client
from dflash_operator.kube.kinds import Kind
from dflash_operator.manifests.metadata import owned_by
from dflash_operator.rollout.model.world import Resource

# These hold nothing that is worth keeping, so they are deleted and made anew.
_DISPOSABLE = (kinds.JOB, kinds.BUDGET)
_NAMED_BY_REVISION = (kinds.REVISION, kinds.REPLICA_SET)


class Repair(NamedTuple):
    what: str
    carry_out: Callable[[Client], Awaitable[None]]


def repairs_for(resource: Resource, snapshot: Snapshot) -> list[Repair]:
    """One who suspends a resource may edit its pods in peace."""
    repairs = list(_mislabelled(resource, snapshot))
    if not (repairs or resource.spec.suspend):
        repairs += [*_edited_templates(snapshot), *_untried_endpoints(snapshot)]
    return [*_orphans(resource, snapshot), *repairs]


async def create_or_relabel(client: Client, kind: Kind, body: Json) -> None:
    """One of ours that lost its labels is not seen, and shows only by holding its name."""
    try:
        await client.create(kind, body)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
        metadata = body["metadata"]
        holders = await client.list(kind, metadata["namespace"], fieldSelector=f"metadata.name={metadata['name']}")
        owners = [{"metadata": reference} for reference in metadata["ownerReferences"]]
        if not (holders and owners and is_owned(holders[0], owners[0])):
            raise
        if not metadata["labels"].items() <= holders[0]["metadata"].get("labels", {}).items():
            await _mend(kind, holders[0], {"labels": metadata["labels"]}, client)


def _orphans(resource: Resource, snapshot: Snapshot) -> Iterator[Repair]:
    """A backup tool restores objects without their owner. Our labels and our name for it show that we made it."""
    for kind in (*_NAMED_BY_REVISION, kinds.SERVICE, *_DISPOSABLE):
        for name, body in snapshot.children[kind].items():
            metadata = body["metadata"]
            revision = metadata["labels"].get(names.REVISION_LABEL)
            our_name = f"{resource.name}-{revision}" if kind in _NAMED_BY_REVISION else resource.name
            is_free = not metadata.get("ownerReferences") and "deletionTimestamp" not in metadata
            if is_free and (name == our_name or kind is kinds.JOB):
                yield Repair(f"{kind.name} {name} had lost its owner", partial(_take_back, resource, kind, body))


async def _take_back(resource: Resource, kind: Kind, body: Json, client: Client) -> None:
    # With `kubectl delete --cascade=orphan` under way, an owner would doom what the user meant to keep.
    current = Snapshot(await client.get(kinds.RESOURCE, resource.namespace, resource.name)).living_resource
    if current and current["metadata"]["uid"] == resource.uid:
        await _mend(kind, body, {"ownerReferences": owned_by(resource)}, client)


def _mislabelled(resource: Resource, snapshot: Snapshot) -> Iterator[Repair]:
    for kind in _NAMED_BY_REVISION:
        for body in snapshot.owned(kind):
            name = body["metadata"]["name"]
            revision = name.removeprefix(f"{resource.name}-")
            if body["metadata"]["labels"].get(names.REVISION_LABEL) != revision:
                changes = {"labels": {names.REVISION_LABEL: revision}}
                yield Repair(f"{kind.name} {name} had lost its revision label", partial(_mend, kind, body, changes))


def _edited_templates(snapshot: Snapshot) -> Iterator[Repair]:
    for body in snapshot.owned(kinds.REPLICA_SET):
        record = snapshot.children[kinds.REVISION].get(name := body["metadata"]["name"])
        if record and was_edited(body):
            restore = partial(restore_template, body, revision_of(record).pod_template)
            yield Repair(f"ReplicaSet {name} had been written by another", restore)
        for pod in made_of_an_edit(body, snapshot.owned(kinds.POD, by=body)):
            yield Repair(f"pod {pod['metadata']['name']} was made from an edited template", partial(_delete_pod, pod))


async def _delete_pod(pod: Json, client: Client) -> None:
    metadata = pod["metadata"]
    await client.delete(kinds.POD, metadata["namespace"], metadata["name"], uid=metadata["uid"])


def _untried_endpoints(snapshot: Snapshot) -> Iterator[Repair]:
    for body in snapshot.owned(kinds.REPLICA_SET):
        record = snapshot.children[kinds.REVISION].get(body["metadata"]["name"])
        if record is None or not body["spec"]["replicas"] or _is_serving(body["spec"]["template"]):
            continue
        for pod in filter(_is_serving, snapshot.owned(kinds.POD, by=body)):
            if not revision_of(record).state.good:
                expel = partial(_mend, kinds.POD, pod, {"labels": {names.SERVING_LABEL: None}})
                yield Repair(f"pod {pod['metadata']['name']} was labelled as serving before its trial", expel)


async def _mend(kind: Kind, body: Json, changes: Json, client: Client) -> None:
    namespace, name, version = (body["metadata"][field] for field in ("namespace", "name", "resourceVersion"))
    if kind in _DISPOSABLE:
        await client.delete(kind, namespace, name, resourceVersion=version)
    else:
        await client.patch(kind, namespace, name, {"metadata": changes | {"resourceVersion": version}})


def _is_serving(pod: Json) -> bool:
    is_serving: bool = pod["metadata"].get("labels", {}).get(names.SERVING_LABEL) == "true"
    return is_serving
