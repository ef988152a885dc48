"""Scrapes each monitor's pods, and keeps the evidence on each of its templates."""

import asyncio
import logging
import time
from collections.abc import Sequence

import aiohttp

from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.rounds import SCRAPE_TIMEOUT_SECONDS, Rounds
from dflash_operator.controller.scrapers import FIGURES_SECONDS, without_figures
from dflash_operator.controller.snapshot import Key
from dflash_operator.controller.work_queue import WorkQueue
from dflash_operator.guard.counters import FailedScrape
from dflash_operator.guard.floors import Floor
from dflash_operator.monitor.pods import PodListing
from dflash_operator.monitor.watch import TemplateReading, TemplateWatch
from dflash_operator.probe.scrape import scrape_any

log = logging.getLogger(__name__)


class MonitorScrapers:
    def __init__(self, session: aiohttp.ClientSession, interval: float, queue: WorkQueue, metrics: Metrics) -> None:
        self._session, self._queue, self._metrics = session, queue, metrics
        self._watches: dict[Key, dict[str, TemplateWatch]] = {}
        self._rounds = Rounds(interval, self._take_round)
        self.failing: set[Key] = set()
        """The monitors whose last round ended in an error of our own."""

    def readings(self, key: Key) -> dict[str, TemplateReading]:
        return {template: watch.reading for template, watch in self._watches.get(key, {}).items()}

    def follow(self, key: Key, listing: PodListing, floors: Sequence[Floor]) -> None:
        """Scrape these pods from now on. A template keeps its evidence, and the thresholds that it began with."""
        earlier, groups = self._watches.get(key, {}), listing.by_template()
        self._watches[key] = {template: earlier.get(template) or TemplateWatch(floors) for template in groups}
        for template, watch in self._watches[key].items():
            watch.follow(groups[template])
        self._rounds.start(key)

    def forget(self, key: Key) -> None:
        self._rounds.stop(key)
        self._watches.pop(key, None)
        self.failing.discard(key)

    def stop(self) -> None:
        for key in list(self._watches):
            self.forget(key)

    async def _take_round(self, key: Key) -> None:
        try:
            await self._scrape(key)
        except Exception:
            # A guard that has stopped must never look like one that has found nothing.
            log.exception("%s: the guard failed", key)
            self.failing.add(key)
            self._queue.add(key)
        else:
            self.failing.discard(key)

    async def _scrape(self, key: Key) -> None:
        watches = self._watches[key]
        pods = [pod for watch in watches.values() for pod in watch.targets.values()]
        pages = await asyncio.gather(
            *(scrape_any(self._session, pod.url or "", SCRAPE_TIMEOUT_SECONDS) for pod in pods)
        )
        for template, watch in watches.items():
            own = [(pod, page) for pod, page in zip(pods, pages, strict=True) if pod.template == template]
            before = watch.reading
            watch.record(own, time.time())
            after, failures = watch.reading, sum(isinstance(page, FailedScrape) for _, page in own)
            self._metrics.scraped(key, template, after.guard.acceptance, failures)
            if before == after:
                continue
            if _news(before) != _news(after):
                self._queue.add(key)
            else:
                self._queue.add_after(key, FIGURES_SECONDS)


def _news(reading: TemplateReading) -> object:
    """Return the parts of a reading that call for a pass at once."""
    return without_figures(reading.guard), reading.pods, reading.opening
