"""Stands between one operator and the API server, notes its writes, and injects seeded faults."""

import asyncio
import contextlib
import json
import random
import ssl
import threading
import time
from collections import Counter
from dataclasses import dataclass, fields

import aiohttp
from aiohttp import web

_PASSED_ON = ("Authorization", "Content-Type", "Accept", "User-Agent")
_LATE_SECONDS = 2
_EXPIRED_SECONDS = 1


@dataclass(frozen=True)
class Faults:
    """The probability of each fault, per watch event or request."""

    late_events: float = 0
    dropped_events: float = 0
    expired_watches: float = 0
    conflicts: float = 0
    throttling: float = 0
    server_errors: float = 0
    lost_replies: float = 0

    @property
    def names(self):
        return {field.name for field in fields(self) if getattr(self, field.name)}


ALL_AT_ONCE = Faults(0.05, 0.15, 0.05, 0.15, 0.02, 0.05, 0.15)


@dataclass(frozen=True)
class Write:
    at: float
    method: str
    path: str
    status: int

    @property
    def succeeded(self):
        return self.status < 300


class Proxy:
    """A context manager. It speaks plain HTTP on loopback, and passes the caller's own token on."""

    def __init__(self, upstream, authority, seed=0):
        self.faults = Faults()
        self.injected = Counter()
        self.writes = []  # All that reached the API server, but those to the Lease.
        self.reads = 0
        self.after_write = lambda write: None  # Called before the operator hears the reply.
        self.cut_off = False
        self._upstream, self._trust = upstream, ssl.create_default_context(cafile=authority)
        self._random = random.Random(seed)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        connector = aiohttp.TCPConnector(limit=0, ssl=self._trust)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def _strikes(self, fault):
        strikes = self._random.random() < getattr(self.faults, fault)
        self.injected[fault] += strikes
        return strikes

    async def _handle(self, request):
        try:
            if self.cut_off:
                return _hang_up(request)
            if self._strikes("throttling"):
                return _refusal(429, "TooManyRequests", headers={"Retry-After": "1"})
            if self._strikes("server_errors"):
                return _refusal(500, "InternalError")
            if request.method in ("PUT", "PATCH", "DELETE") and self._strikes("conflicts"):
                return _refusal(409, "Conflict")
            if "watch" in request.query:
                return await self._watch(request)
            # An operator that is killed does not take back what it has sent.
            return await asyncio.shield(self._pass_on(request, await request.read()))
        except (aiohttp.ClientError, ConnectionError):
            return _hang_up(request)

    def _forwarded(self, request, body=None):
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        return self._session.request(request.method, self._upstream + request.raw_path, headers=headers, data=body)

    async def _pass_on(self, request, body):
        async with self._forwarded(request, body or None) as reply:
            content = await reply.read()
        if request.method != "GET" and "/leases" not in request.path and "dryRun" not in request.query:
            self.writes.append(Write(time.monotonic(), request.method, request.path, reply.status))
            self.after_write(self.writes[-1])
            if reply.ok and self._strikes("lost_replies"):
                return _hang_up(request)
        self.reads += request.method == "GET"
        return web.Response(status=reply.status, body=content, content_type=reply.content_type)

    async def _watch(self, request):
        async with self._forwarded(request) as reply:
            stream = web.StreamResponse(status=reply.status, headers={"Content-Type": "application/json"})
            await stream.prepare(request)
            with contextlib.suppress(aiohttp.ClientError):
                async for line in reply.content:
                    if self.cut_off:
                        break
                    if self._strikes("expired_watches"):
                        await asyncio.sleep(_EXPIRED_SECONDS)  # Events in this time never reach the client.
                        expiry = {"type": "ERROR", "object": _status(410, "Expired")}
                        await stream.write(json.dumps(expiry).encode() + b"\n")
                        break
                    if self._strikes("late_events"):
                        await asyncio.sleep(self._random.uniform(0, _LATE_SECONDS))
                    if not self._strikes("dropped_events"):
                        await stream.write(line)
            return stream


def _status(code, reason):
    return {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": f"injected: {reason}"}


def _refusal(code, reason, headers=None):
    return web.json_response(_status(code, reason), status=code, headers=headers)


def _hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response(status=502)
