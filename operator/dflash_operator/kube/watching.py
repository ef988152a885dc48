"""kopf, for its watches alone: the handlers only cache and enqueue.

Its create and update handlers are edge-triggered, and its timers and daemons would add a finalizer.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import kopf

from dflash_operator.kube import kinds
from dflash_operator.kube.cache import Cache
from dflash_operator.kube.client import Client
from dflash_operator.kube.work_queue import WorkQueue

# One change brings a burst of events, such as a pod's and then its Job's. One pass serves them all.
_BURST_SECONDS = 0.1


async def watch(client: Client, cache: Cache, queue: WorkQueue, stop: Callable[[], Awaitable[None]]) -> None:
    """Run until SIGINT or SIGTERM, and then `stop`: kopf would wait for our tasks."""
    asyncio.get_running_loop().set_exception_handler(_unless_closing_a_watch)
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 660
    settings.watching.connect_timeout = 30

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        await client.log_in()
        return await _connection_info(client)

    @kopf.on.cleanup(registry=registry)
    async def clean_up(**_: Any) -> None:
        await stop()

    for kind in (kinds.RESOURCE, kinds.NODE, *kinds.CHILDREN):
        _forward(kind, registry, cache, queue)
    for kind in kinds.CHILDREN:
        settings.watching.label_selectors[kind.api_version, kind.plural] = kinds.OURS
    await kopf.operator(registry=registry, settings=settings, clusterwide=True, standalone=True)


def _unless_closing_a_watch(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """When kopf is stopped between two events, its watch fails to close, which does no harm."""
    if "asyncgen" not in context:
        loop.default_exception_handler(context)


def _forward(kind: kinds.Kind, registry: kopf.OperatorRegistry, cache: Cache, queue: WorkQueue) -> None:
    @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
    async def forward(event: kopf.RawEvent, **_: Any) -> None:
        for key in cache.update(kind, dict(event["object"]), deleted=event["type"] == "DELETED"):
            queue.add_after(key, _BURST_SECONDS)


async def _connection_info(client: Client) -> kopf.ConnectionInfo:
    configuration = client.configuration
    bearer = (await configuration.auth_settings()).get("BearerToken")
    scheme, _, token = (bearer["value"] or "" if bearer else "").rpartition(" ")
    return kopf.ConnectionInfo(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        scheme=scheme or None,
        token=token or None,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        proxy_url=configuration.proxy,
    )
