"""Serialises the work on each resource, with requeue-after."""

import asyncio
from collections.abc import Awaitable, Callable

from dflash_operator.controller.snapshot import Key


class WorkQueue:
    def __init__(self) -> None:
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._waiting: set[Key] = set()
        self._running: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    def add(self, key: Key) -> None:
        """Queue a key. If it is being worked on, it runs once more afterwards, however often it was added."""
        if key not in self._waiting:
            self._waiting.add(key)
            if key not in self._running:
                self._ready.put_nowait(key)

    def add_after(self, key: Key, seconds: float) -> None:
        """Queue a key after a delay, unless it is already due sooner."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + seconds:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(seconds, self._timer_fired, key)

    async def work(self, handle: Callable[[Key], Awaitable[float | None]]) -> None:
        """Run for ever. `handle` returns the seconds after which to come back, if it should."""
        while True:
            # A pass on the cache never waits, and a thousand in a row would keep the Lease from being renewed.
            await asyncio.sleep(0)
            key = await self._ready.get()
            self._waiting.discard(key)
            self._running.add(key)
            try:
                if (seconds := await handle(key)) is not None:
                    self.add_after(key, seconds)
            finally:
                self._running.discard(key)
                if key in self._waiting:
                    self._ready.put_nowait(key)

    def _timer_fired(self, key: Key) -> None:
        del self._timers[key]
        self.add(key)
