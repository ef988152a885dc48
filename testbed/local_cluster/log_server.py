"""Answers the API server's containerLogs call, so that `kubectl logs` works: with --follow, --previous and --tail."""

import asyncio
import contextlib

from aiohttp import web


async def serve_logs(node, listener, ssl_context, *, until):
    app = web.Application()

    async def handle(request):
        return await _container_logs(node, request)

    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", handle)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=ssl_context).start()
        await until.wait()
    finally:
        await runner.cleanup()


async def _container_logs(node, request):
    path, query = request.match_info, request.query
    pod = node.find_pod(path["namespace"], path["pod"])
    if pod is None:
        raise web.HTTPNotFound(text=f'pod "{path["pod"]}" does not exist')
    container = pod.container(path["container"])
    run = container.previous_run if query.get("previous") == "true" else container.runs
    if not container.log_file(run).exists():
        raise web.HTTPBadRequest(text=f'container "{container.name}" in pod "{pod.name}" has no such log yet')

    response = web.StreamResponse()
    await response.prepare(request)
    with container.log_file(run).open("rb") as log, contextlib.suppress(ConnectionError):
        lines = log.readlines()
        tail = int(query.get("tailLines", len(lines)))
        await response.write(b"".join(lines[max(len(lines) - tail, 0) :]))
        while query.get("follow") == "true" and container.running and container.runs == run:
            await asyncio.sleep(0.1)
            await response.write(log.read())
    return response
