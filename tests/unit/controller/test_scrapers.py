import asyncio
import socket
from dataclasses import replace

import aiohttp

from dflash_operator.api.status import ConditionType
from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.scrapers import Scrapers
from dflash_operator.controller.snapshot import Key
from dflash_operator.controller.work_queue import WorkQueue
from testbed.simulation import serving, spec

KEY = Key("ns", "qwen")


async def readings_at_first_news(order, metrics):
    queue, woken = WorkQueue(), asyncio.Event()

    async def handle(_):
        woken.set()

    async with aiohttp.ClientSession() as session:
        scrapers, worker = Scrapers(session, 0.01, queue, metrics), asyncio.create_task(queue.work(handle))
        scrapers.follow(KEY, [order])
        await asyncio.wait_for(woken.wait(), 30)
        readings = scrapers.readings(KEY)
        scrapers.stop()
        worker.cancel()
    return readings


def test_scrapes_that_keep_failing_turn_guarded_false_and_reject_nothing():
    sim, metrics = serving(spec()), Metrics()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        order = replace(sim.watches[0], urls={"pod-a": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        sim.readings = asyncio.run(readings_at_first_news(order, metrics))

    guarded = sim.settle().status.condition(ConditionType.GUARDED)
    assert (guarded.status, sim.serving) == ("False", ["good"])
    assert "pod-a: cannot connect (Connection refused)" in guarded.message
    assert sim.events[-1].reason == "ScrapeFailed"
    assert metrics.registry.get_sample_value("dflash_scrape_failures_total", KEY._asdict()) >= 4
