"""Uses kopf for its watches alone: the handlers only cache and enqueue.

Its create and update handlers are edge-triggered, and its timers and daemons would add a finalizer.
"""

import asyncio
import itertools
import signal
from collections.abc import Iterator
from typing import Any

import kopf

from dflash_operator.controller.cache import Cache
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ApiError, Client

# kopf handles a whole page before anything else gets a turn.
_OBJECTS_AT_A_TIME = 50
_FIRST_RETRIES_SECONDS = (0.5, 1, 1, 2, 2, 3)
_LATER_RETRIES_SECONDS = 5


async def watch(client: Client, cache: Cache, stopping: asyncio.Event) -> None:
    """Run until cancelled, or until kopf fails."""
    asyncio.get_running_loop().set_exception_handler(_unless_closing_a_watch)
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 660
    settings.watching.connect_timeout = 30
    settings.watching.chunk_size = _OBJECTS_AT_A_TIME
    # kopf keeps a task for each object until it has been quiet for this long, which adds up in a first listing.
    settings.queueing.idle_timeout = 0.01
    settings.networking.error_backoffs = _Retries()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        await client.log_in()
        return await _connection_info(client)

    for kind in kinds.WATCHED:
        _forward(kind, registry, cache)
    for kind in kinds.CHILDREN:
        settings.watching.label_selectors[kind.api_version, kind.plural] = kinds.OURS
    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        clusterwide=not client.namespaces,
        namespaces=client.namespaces,
        standalone=True,
    )
    # kopf has just taken the signals, and its own way to end would cancel our tasks too.
    set_on_signals(stopping)
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        endings = await asyncio.gather(*tasks, return_exceptions=True)
    cause = next((ending for ending in endings if isinstance(ending, Exception)), "kopf has ended")
    raise ApiError(0, "WatchFailed", f"cannot watch any longer: {cause}")


def set_on_signals(stopping: asyncio.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)


class _Retries:
    """Endless pauses between retries. By default kopf stops watching when the API server is down for long."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain(_FIRST_RETRIES_SECONDS, itertools.repeat(_LATER_RETRIES_SECONDS))


def _unless_closing_a_watch(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log the event loop's errors, except the harmless one that kopf's watch raises when it is stopped."""
    if "asyncgen" not in context:
        loop.default_exception_handler(context)


def _forward(kind: kinds.Kind, registry: kopf.OperatorRegistry, cache: Cache) -> None:
    @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
    async def forward(event: kopf.RawEvent, **_: Any) -> None:
        cache.watched(kind, dict(event["object"]), deleted=event["type"] == "DELETED")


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
