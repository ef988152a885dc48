"""Reads straight from the API server. Every change is planned on such a read, never on the cache."""

import asyncio
from datetime import UTC, datetime, timedelta

import aiohttp

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.controller.observe import pods
from dflash_operator.controller.observe.fields import created_at, time_of
from dflash_operator.controller.observe.world import revision_of
from dflash_operator.controller.snapshot import Details, Key, Snapshot
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ApiError, Client
from dflash_operator.probe.fetch_progress import read_fetch_progress
from dflash_operator.rollout.model.jobs import FetchJob

_LOG_LINES = 400
_LOG_BYTES = 2**18
# The API server waits long for a node that is gone.
_LOG_TIMEOUT_SECONDS = 5
# The kubelet reports a lasting fault this often at least.
_WARNINGS_RECUR_WITHIN = timedelta(minutes=6)
_PASSING_WARNINGS = ("FailedScheduling", "Unhealthy", "BackOff")


async def read_snapshot(client: Client, key: Key, resource: Json) -> Snapshot:
    selector = f"{kinds.OURS},{names.DEPLOYMENT_LABEL}={key.name}"
    snapshot = Snapshot(resource)

    async def read(kind: kinds.Kind) -> None:
        found = await client.list(kind, key.namespace, labelSelector=selector)
        snapshot.children[kind] = {each["metadata"]["name"]: each for each in found}

    await asyncio.gather(*(read(kind) for kind in kinds.CHILDREN if kind is not kinds.POD))
    # Read pods last, so that no pod is more out of date than the Job or ReplicaSet that made it.
    await read(kinds.POD)
    for name in {revision_of(each).record.setup.storage.claim_name for each in snapshot.owned(kinds.REVISION)}:
        if name and (claim := await client.get(kinds.CLAIM, key.namespace, name)):
            snapshot.user_claims[name] = claim
    return snapshot


async def read_details(client: Client, session: aiohttp.ClientSession, key: Key, snapshot: Snapshot) -> Details:
    details = Details()
    active = [pod for pod in snapshot.children[kinds.POD].values() if not pods.has_ended(pod)]
    stuck = [
        *filter(pods.is_being_created, active),
        *(job for job in snapshot.owned(kinds.JOB) if not snapshot.owned(kinds.POD, by=job)),
        *(claim for claim in snapshot.children[kinds.CLAIM].values() if claim["status"].get("phase") != "Bound"),
    ]
    for uid in (each["metadata"]["uid"] for each in stuck):
        events = await client.list(kinds.EVENT, key.namespace, fieldSelector=f"type=Warning,involvedObject.uid={uid}")
        recent = datetime.now(UTC) - _WARNINGS_RECUR_WITHIN
        if lasting := [e for e in events if e["reason"] not in _PASSING_WARNINGS and _last_seen(e) > recent]:
            details.warnings[uid] = max(lasting, key=created_at)
    for pod in active:
        name, url = pod["metadata"]["name"], pods.url_of(pod)
        if pods.last_exit(pods.engine_status(pod)):
            details.crash_logs[name] = await _crash_log(client, pod)
        elif url and _is_fetching(pod) and (progress := await read_fetch_progress(session, url)):
            details.fetch_progress[name] = progress
    return details


def _last_seen(event: Json) -> datetime:
    return time_of(event.get("lastTimestamp")) or created_at(event)


def _is_fetching(pod: Json) -> bool:
    is_fetch: bool = pod["metadata"]["labels"].get(names.COMPONENT_LABEL) == FetchJob.kind
    return is_fetch and pod["status"].get("phase") == "Running"


async def _crash_log(client: Client, pod: Json) -> str:
    """Read the engine's log, since the termination message has little of it, and none after exit status 0."""
    metadata, has_restarted = pod["metadata"], "terminated" not in pods.engine_status(pod)["state"]
    path = kinds.POD.path(metadata["namespace"], metadata["name"])
    query = {
        "container": names.ENGINE_CONTAINER,
        "previous": str(has_restarted).lower(),
        "tailLines": _LOG_LINES,
        "limitBytes": _LOG_BYTES,
    }
    try:
        async with asyncio.timeout(_LOG_TIMEOUT_SECONDS):
            text = await client.call("GET", f"{path}/log", query=query)
    except (ApiError, TimeoutError):
        return ""
    return text.decode(errors="replace")
