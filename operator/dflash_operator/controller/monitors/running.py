"""Puts the monitors' parts together. They have a queue of their own, so that they never hold up a rollout."""

import aiohttp

from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.monitors.reconciler import MonitorReconciler
from dflash_operator.controller.monitors.scrapers import MonitorScrapers
from dflash_operator.controller.monitors.store import MonitorStore
from dflash_operator.controller.tasks import first_of
from dflash_operator.controller.work_queue import WorkQueue
from dflash_operator.kube import kinds
from dflash_operator.kube.client import Client

# This also bounds the lists of pods that are under way at once.
_WORKERS = 8


async def run_monitors(client: Client, session: aiohttp.ClientSession, metrics: Metrics, interval: float) -> None:
    """Run until cancelled."""
    queue, namespaces = WorkQueue(), client.namespaces_of(kinds.MONITOR)
    store, scrapers = MonitorStore(queue.add), MonitorScrapers(session, interval, queue, metrics)
    reconciler = MonitorReconciler(client, store, scrapers, metrics, interval)
    # Each watch holds a connection, which must not come out of the pool that the rollouts use.
    watcher = client.sibling()
    watcher.configuration.connection_pool_maxsize = len(namespaces)
    try:
        async with watcher:
            workers = (queue.work(reconciler.reconcile) for _ in range(_WORKERS))
            await first_of(*workers, *(store.follow(watcher, namespace) for namespace in namespaces))
    finally:
        scrapers.stop()
