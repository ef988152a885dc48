"""Carries out the planner's actions."""

from functools import partial
from typing import assert_never

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.census import take_census
from dflash_operator.controller.repairs import create_or_relabel
from dflash_operator.controller.snapshot import Snapshot
from dflash_operator.kube import kinds
from dflash_operator.kube.client import Client
from dflash_operator.manifests import engine, jobs, objects
from dflash_operator.manifests.metadata import DELETION_COST, present, revision_name, seal
from dflash_operator.rollout.model import actions
from dflash_operator.rollout.model.world import World


async def apply(client: Client, world: World, snapshot: Snapshot, action: actions.Action) -> None:  # noqa: C901
    """A change names the version or the UID that it was planned on, so that it fails on anything else."""
    resource, namespace = world.resource, world.resource.namespace
    create = partial(create_or_relabel, client)
    match action:
        case actions.CreateRevision(record, state, number):
            await create_or_relabel(
                client, kinds.REVISION, objects.controller_revision(resource, record, state, number)
            )
        case actions.UpdateRevision(revision, state, number):
            metadata = {"resourceVersion": revision.version, "annotations": objects.state_annotation(state)}
            changes = present({"metadata": metadata, "revision": number})
            await client.patch(kinds.REVISION, namespace, revision_name(resource, revision.id), changes)
        case actions.DeleteRevision(revision):
            name = revision_name(resource, revision.id)
            await client.delete(kinds.REVISION, namespace, name, resourceVersion=revision.version)
        case actions.CreateJob(name, request):
            await create(kinds.JOB, jobs.job(world, name, request, await take_census(client, world, request)))
        case actions.DeleteJob(name):
            await client.delete(kinds.JOB, namespace, name, uid=_seen(snapshot, kinds.JOB, name)["uid"])
        case actions.CreateClaim(size):
            await create(kinds.CLAIM, objects.claim(resource, size))
        case actions.UpdateClaim(size, deleted_with_resource):
            claim = world.observed.claims[resource.claim_name]
            owners = {"uid": claim.uid, "ownerReferences": objects.claim_owners(resource, deleted_with_resource)}
            changes = {"metadata": owners} | ({"spec": objects.claim_size(size)} if size != claim.size else {})
            await client.patch(kinds.CLAIM, namespace, resource.claim_name, changes)
        case actions.CreateReplicaSet(revision, replicas, serving, node):
            await create_or_relabel(
                client, kinds.REPLICA_SET, engine.replica_set(resource, revision, replicas, serving, node)
            )
        case actions.ScaleReplicaSet(current, replicas, serving):
            spec = {"replicas": replicas, "template": {"metadata": _serving_label(serving)}}
            name = revision_name(resource, current.revision)
            sealed = seal(_seen(snapshot, kinds.REPLICA_SET, name)["generation"] + 1, serving)
            changes = {"metadata": {"resourceVersion": current.version, "annotations": sealed}, "spec": spec}
            await client.patch(kinds.REPLICA_SET, namespace, name, changes)
        case actions.DeleteReplicaSet(current):
            name = revision_name(resource, current.revision)
            await client.delete(kinds.REPLICA_SET, namespace, name, resourceVersion=current.version)
        case actions.AdmitPod(pod):
            await client.patch(kinds.POD, namespace, pod.name, {"metadata": {"uid": pod.uid, **_serving_label(True)}})
        case actions.MarkFirstToStop(pod):
            changes = {"metadata": {"uid": pod.uid, "annotations": {DELETION_COST: "-1"}}}
            await client.patch(kinds.POD, namespace, pod.name, changes)
        case actions.DeletePod(pod):
            await client.delete(kinds.POD, namespace, pod.name, uid=pod.uid)
        case actions.ApplyService():
            await _apply_service(client, world, snapshot)
        case actions.SetDisruptionBudget(wanted):
            if wanted:
                await create(kinds.BUDGET, objects.disruption_budget(resource))
            else:
                uid = _seen(snapshot, kinds.BUDGET, resource.name)["uid"]
                await client.delete(kinds.BUDGET, namespace, resource.name, uid=uid)
        case _:
            assert_never(action)


async def _apply_service(client: Client, world: World, snapshot: Snapshot) -> None:
    """What else was set on our Service, such as its type, stays."""
    resource = world.resource
    if not (owned := snapshot.owned(kinds.SERVICE)):
        await create_or_relabel(client, kinds.SERVICE, objects.service(resource))
        return
    spec = objects.service_spec(resource)
    spec["selector"] = dict.fromkeys(owned[0]["spec"].get("selector", ())) | spec["selector"]
    changes = {"metadata": {"resourceVersion": owned[0]["metadata"]["resourceVersion"]}, "spec": spec}
    await client.patch(kinds.SERVICE, resource.namespace, resource.name, changes)


def _seen(snapshot: Snapshot, kind: kinds.Kind, name: str) -> Json:
    metadata: Json = snapshot.children[kind][name]["metadata"]
    return metadata


def _serving_label(serving: bool) -> Json:
    return {"labels": {names.SERVING_LABEL: "true" if serving else None}}
