"""Runs a round of scrapes for each resource at every interval, spread over that interval."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from dflash_operator.controller.snapshot import Key

SCRAPE_TIMEOUT_SECONDS = 4.0

# Batches in each interval. One batch would take much memory, and one for each pod costs twice the CPU.
_BATCHES = 10


class Rounds:
    def __init__(self, interval: float, take_round: Callable[[Key], Awaitable[None]]) -> None:
        self._interval, self._take_round = interval, take_round
        self._tasks: dict[Key, asyncio.Task[None]] = {}

    def start(self, key: Key) -> None:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._run(key))

    def stop(self, key: Key) -> None:
        if task := self._tasks.pop(key, None):
            task.cancel()

    async def _run(self, key: Key) -> None:
        moment = random.randrange(_BATCHES) * self._interval / _BATCHES
        while True:
            await self._take_round(key)
            await asyncio.sleep((moment - time.monotonic()) % self._interval)
