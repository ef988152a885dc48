"""Keeps the Lease from a thread of its own, so that a burst of work on a busy node cannot cost it."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import NamedTuple, TypeVar

from dflash_operator.controller.lease import Lease, Timing
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube.client import Client

_T = TypeVar("_T")


class Leadership(NamedTuple):
    acquire: Callable[[], Coroutine[object, object, None]]
    keep: Callable[[], Coroutine[object, object, None]]


@contextlib.asynccontextmanager
async def leader_election(key: Key, client: Client, timing: Timing | None = None) -> AsyncIterator[Leadership]:
    """Allow the client to write only while the Lease is held, and release the Lease on exit."""
    loop, own_client = asyncio.new_event_loop(), client.sibling()
    thread = threading.Thread(target=loop.run_forever, name="lease", daemon=True)
    thread.start()
    try:
        lease = Lease(await _on(loop, own_client.__aenter__()), key, timing)
        client.may_write = lease.is_held
        try:
            yield Leadership(lambda: _on(loop, lease.acquire()), lambda: _on(loop, lease.keep()))
        finally:
            await _on(loop, lease.release())
            await _on(loop, own_client.__aexit__())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[object, object, _T]) -> _T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))
