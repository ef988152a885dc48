"""Runs the guard: one task for each resource scrapes its serving pods. The evidence lives only here."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import aiohttp

from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.snapshot import Key
from dflash_operator.controller.work_queue import WorkQueue
from dflash_operator.engines.registry import ENGINES
from dflash_operator.guard.counters import FailedScrape
from dflash_operator.guard.watch import Reading, Watch
from dflash_operator.probe.scrape import scrape
from dflash_operator.rollout.stages.guard import WatchOrder

FIGURES_SECONDS = 60

_TIMEOUT_SECONDS = 4.0
# In each interval. All scrapes at once would take much memory, and waking for each alone costs twice the CPU.
_MOMENTS = 10

log = logging.getLogger(__name__)


@dataclass
class _Post:
    order: WatchOrder
    watch: Watch
    reading: Reading = field(default_factory=Reading)


class Scrapers:
    def __init__(self, session: aiohttp.ClientSession, interval: float, queue: WorkQueue, metrics: Metrics) -> None:
        self._session, self._interval, self._queue, self._metrics = session, interval, queue, metrics
        self._posts: dict[Key, dict[str, _Post]] = {}
        self._tasks: dict[Key, asyncio.Task[None]] = {}

    def readings(self, key: Key) -> dict[str, Reading]:
        return {name: post.reading for name, post in self._posts.get(key, {}).items()}

    def follow(self, key: Key, orders: Sequence[WatchOrder]) -> None:
        earlier = self._posts.pop(key, {})
        if not orders:
            if task := self._tasks.pop(key, None):
                task.cancel()
            return
        self._posts[key] = {order.key: earlier.get(order.key) or _Post(order, Watch(order.floors)) for order in orders}
        for order in orders:
            self._posts[key][order.key].order = order
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._run(key))

    def stop(self) -> None:
        for key in list(self._tasks):
            self.follow(key, ())

    async def _run(self, key: Key) -> None:
        moment = random.randrange(_MOMENTS) * self._interval / _MOMENTS
        while True:
            for post in list(self._posts[key].values()):
                try:
                    await self._take_round(key, post)
                except Exception:
                    # A guard that has stopped must never look like one that has found nothing.
                    log.exception("%s: the guard failed", key)
                    post.reading = Reading(blind="any: the guard failed, as the operator's log shows")
                    self._queue.add(key)
            await asyncio.sleep((moment - time.monotonic()) % self._interval)

    async def _take_round(self, key: Key, post: _Post) -> None:
        urls, counters = post.order.urls, ENGINES[post.order.engine].counters
        results = await asyncio.gather(*(scrape(self._session, u, counters, _TIMEOUT_SECONDS) for u in urls.values()))
        if breach := post.watch.record(dict(zip(urls, results, strict=True)), time.time()):
            log.info("%s: breach by revision %s: %s", key, post.order.revision, breach.summary)
        before, post.reading = post.reading, post.watch.reading
        failures = sum(isinstance(result, FailedScrape) for result in results)
        self._metrics.scraped(key, post.order.revision, post.reading.acceptance, failures)
        if _news(before) != _news(post.reading):
            self._queue.add(key)
        elif before != post.reading:
            self._queue.add_after(key, FIGURES_SECONDS)


def _news(reading: Reading) -> object:
    """All but the figures."""
    has_figures = reading.acceptance is not None
    return reading.breach, reading.recovered, list(reading.bad_pods), reading.blind, reading.has_baseline, has_figures
