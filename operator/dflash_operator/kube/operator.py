"""Puts the operator together."""

import asyncio
import logging

import aiohttp

from dflash_operator.api.site import Site
from dflash_operator.api.values import parse_duration
from dflash_operator.kube import kinds
from dflash_operator.kube.cache import Cache
from dflash_operator.kube.client import Client
from dflash_operator.kube.metrics import Metrics
from dflash_operator.kube.reconciler import Reconciler
from dflash_operator.kube.scrapers import Scrapers
from dflash_operator.kube.watching import watch
from dflash_operator.kube.work_queue import WorkQueue

_WORKERS = 8

log = logging.getLogger(__name__)


async def run_operator(client: Client, site: Site, metrics: Metrics) -> None:
    cache, queue = Cache(), WorkQueue()
    # A pod that hangs must not hold a connection that another one waits for.
    async with client, aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        # Fail now, and plainly, if the CRD or a permission is missing.
        for kind in (kinds.RESOURCE, *kinds.CHILDREN):
            await client.list(kind, limit="1")
        # A half-filled list of nodes would look like lost nodes.
        for node in await client.list(kinds.NODE):
            cache.update(kinds.NODE, node)
        scrapers = Scrapers(session, parse_duration(site.scrape_interval).total_seconds(), queue, metrics)
        reconciler = Reconciler(client, session, cache, scrapers, metrics, site)
        workers = [asyncio.create_task(queue.work(reconciler.reconcile)) for _ in range(_WORKERS)]
        log.info("Watching DFlashDeployments at %s", client.configuration.host)

        async def stop() -> None:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            scrapers.stop()

        await watch(client, cache, queue, stop)
