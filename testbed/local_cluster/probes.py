"""HTTP probes. They come faster than `periodSeconds`, but get all of period x failureThreshold to fail."""

import asyncio
import time

import aiohttp

INTERVAL_WHILE_FAILING = 0.1
INTERVAL_WHILE_PASSING = 0.5


def url_of(address, port):
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def port_number(container, port):
    """Resolve a port that may be given by name; None if the container has no such name."""
    if isinstance(port, int):
        return port
    return next((entry["containerPort"] for entry in container.get("ports", []) if entry.get("name") == port), None)


async def verdicts(probe, container, address):
    """Yield None for each pass, and the cause for each failure once failures have used up the budget."""
    await asyncio.sleep(probe.get("initialDelaySeconds", 0))
    budget = probe["periodSeconds"] * probe["failureThreshold"]
    last_pass, failures = time.monotonic(), 0
    while True:
        cause = await _failure(probe, container, address)
        if cause is None:
            last_pass, failures = time.monotonic(), 0
            yield None
        else:
            failures += 1
            if failures >= probe["failureThreshold"] and time.monotonic() - last_pass >= budget:
                yield cause
        await asyncio.sleep(INTERVAL_WHILE_FAILING if cause else INTERVAL_WHILE_PASSING)


async def _failure(probe, container, address):
    if "httpGet" not in probe:
        return "the local node supports only httpGet probes"
    request = probe["httpGet"]
    port = port_number(container, request["port"])
    if port is None:
        return f"no port is named {request['port']}"
    url = f"{url_of(address, port)}/{request['path'].lstrip('/')}"
    headers = {header["name"]: header["value"] for header in request.get("httpHeaders", [])}
    timeout = aiohttp.ClientTimeout(total=probe["timeoutSeconds"])
    try:
        async with aiohttp.request("GET", url, headers=headers, timeout=timeout, allow_redirects=False) as response:
            return None if response.status < 400 else f"HTTP probe failed with statuscode: {response.status}"
    except (aiohttp.ClientError, TimeoutError) as error:
        return f'Get "{url}": {str(error) or "timed out"}'
