"""Small aids for the node's coroutines."""

import asyncio


async def first_of(*awaitables, timeout=None):
    """Wait until one is done or the time is up, and cancel the rest. Shield what must go on."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


async def exit_of(process):
    # Polled: a pool thread that waited here would keep the interpreter from exiting.
    while process.poll() is None:
        await asyncio.sleep(0.01)
    return process.returncode
