"""The operator's own port: metrics, and the kubelet's probes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from dflash_operator.models.faults import InputError


@contextlib.asynccontextmanager
async def serving(hosts: list[str], port: int, registry: CollectorRegistry) -> AsyncIterator[asyncio.Event]:
    """Yield the Event that makes /readyz succeed. It answers from the event loop, so a stuck loop fails /healthz."""
    ready = asyncio.Event()

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready.is_set() else web.Response(status=503, text="starting\n")

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        reply = web.Response(body=await asyncio.to_thread(encode, registry), headers={"Content-Type": content_type})
        reply.enable_compression()
        return reply

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/{path:.*}", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            for host in hosts:
                await web.TCPSite(runner, host, port).start()
        except (OSError, OverflowError) as error:
            raise InputError("BadPort", f"cannot serve metrics ({error}): choose another --metrics-port") from error
        yield ready
    finally:
        await runner.cleanup()
