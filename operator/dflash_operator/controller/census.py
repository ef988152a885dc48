"""Lists the resources that still exist for a fetch Job, so that it can prune a deleted one's models."""

from dflash_operator.api import names
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube import kinds
from dflash_operator.kube.client import FORBIDDEN, ApiError, Client
from dflash_operator.models.census import Census, alias
from dflash_operator.rollout.model.jobs import FetchJob, JobRequest
from dflash_operator.rollout.model.world import World

# Linux takes 128 KiB in one argument.
_MOST_LIVING = 10_000


async def take_census(client: Client, world: World, request: JobRequest) -> Census | None:
    if not isinstance(request, FetchJob):
        return None
    namespace = world.resource.namespace
    if not request.revision.record.setup.storage.host_path:
        return await _count(client, world, request.volume, namespace)
    node = world.observed.nodes.get(request.node or "")
    if not (node and node.uid):
        return None
    try:
        return await _count(client, world, node.uid, None)
    except ApiError as error:
        if error.status != FORBIDDEN:
            raise
        return await _count(client, world, node.uid, namespace)


async def _count(client: Client, world: World, volume: str, namespace: str | None) -> Census | None:
    resources = client.scan(kinds.RESOURCE, [namespace], metadata_only=True)
    keys = {Key(each["metadata"]["namespace"], each["metadata"]["name"]) async for each in resources}
    # Pods outlive their resource while they drain, and for good after kubectl delete --cascade=orphan.
    engines = f"{kinds.OURS},{names.COMPONENT_LABEL}=engine"
    async for pod in client.scan(kinds.POD, [namespace], metadata_only=True, labelSelector=engines):
        keys.add(Key(pod["metadata"]["namespace"], pod["metadata"]["labels"].get(names.DEPLOYMENT_LABEL, "")))
    if len(keys) > _MOST_LIVING:
        return None
    return Census(volume=volume, at=world.now, namespace=namespace, living=sorted(alias(str(key)) for key in keys))
