"""Compares the cache with the API server from time to time, because an expired watch misses deletions."""

import asyncio
import logging
from collections.abc import AsyncIterator

from dflash_operator.api.model import Json
from dflash_operator.controller.cache import Address, Cache, address_of
from dflash_operator.kube import kinds
from dflash_operator.kube.client import ApiError, Client
from dflash_operator.kube.kinds import Kind

# A large fleet is listed less often, so that the load on the API server stays the same.
_SECONDS_A_RESOURCE = 0.3

log = logging.getLogger(__name__)


async def fill(client: Client, cache: Cache, kind: Kind) -> None:
    with cache.noting_events(kind) as touched:
        gone = set(cache.versions(kind))
        async for address, body in _listed(client, kind):
            gone.discard(address)
            if address not in touched:
                cache.put(kind, address, body)
        for address in gone - touched:
            cache.put(kind, address, None)


async def keep_in_sync(client: Client, cache: Cache, seconds: float) -> None:
    """Run for ever. Only metadata is listed, unless it shows that something was missed."""
    while True:
        for kind in kinds.WATCHED:
            period = max(seconds, _SECONDS_A_RESOURCE * cache.count_resources())
            await asyncio.sleep(period / len(kinds.WATCHED))
            try:
                if await _has_missed_something(client, cache, kind):
                    log.debug("Listing %s again: the watch has missed something", kind.plural)
                    await fill(client, cache, kind)
            except ApiError as error:
                log.warning("Cannot list %s: %s", kind.plural, error)


async def _has_missed_something(client: Client, cache: Cache, kind: Kind) -> bool:
    with cache.noting_events(kind) as touched:
        listing = _listed(client, kind, metadata_only=True)
        listed = {address: body["metadata"]["resourceVersion"] async for address, body in listing}
        return any(address not in touched for address, _ in listed.items() ^ cache.versions(kind).items())


async def _listed(client: Client, kind: Kind, *, metadata_only: bool = False) -> AsyncIterator[tuple[Address, Json]]:
    query = {"labelSelector": kinds.OURS} if kind in kinds.CHILDREN else {}
    async for body in client.scan(kind, metadata_only=metadata_only, **query):
        if address := address_of(kind, body):
            yield address, body
