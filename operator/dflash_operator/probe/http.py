"""Bounded calls to a pod: none can hang, fill the memory or be redirected elsewhere."""

import os
import time
from typing import NamedTuple

import aiohttp

_MOST_BYTES = 8 * 2**20
# vLLM would compress its page on the event loop that serves its clients.
_UNCOMPRESSED = {"Accept-Encoding": "identity"}


class Unreadable(Exception):
    """The pod gave no usable answer. The text completes "cannot read the pod: ..."."""


class Arrival(NamedTuple):
    """The moment at which a body had reached this size."""

    size: int
    at: float


async def get(session: aiohttp.ClientSession, url: str, timeout: float) -> bytes:
    status, body = await call(session, "GET", url, timeout)
    if status != 200:
        raise Unreadable(f"it answered HTTP {status}")
    return body


async def call(
    session: aiohttp.ClientSession,
    method: str,
    url: str,
    timeout: float,
    json: object = None,
    *,
    longest: float | None = None,
    arrivals: list[Arrival] | None = None,
) -> tuple[int, bytes]:
    """Return the status and the body. With `longest`, an answer may take that long if no pause exceeds `timeout`."""
    limit = aiohttp.ClientTimeout(total=longest or timeout, sock_read=timeout if longest else None)
    try:
        async with session.request(
            method, url, json=json, timeout=limit, allow_redirects=False, headers=_UNCOMPRESSED
        ) as reply:
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if arrivals is not None:
                    arrivals.append(Arrival(len(body), time.monotonic()))
                if len(body) > _MOST_BYTES:
                    raise Unreadable(f"its answer is over {_MOST_BYTES // 2**20} MiB")
            return reply.status, bytes(body)
    except TimeoutError as error:
        raise Unreadable(f"it did not answer within {timeout:g} s") from error
    except aiohttp.ClientConnectorError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unreadable(f"cannot connect ({cause})") from error
    except aiohttp.ClientError as error:
        raise Unreadable(f"the connection broke ({type(error).__name__})") from error
