"""Clients of a DFlashDeployment. Every loop is bounded."""

import contextlib
import http.client
import itertools
import threading
import time
from dataclasses import dataclass, field

from testbed.harness.deployment import open_chat

# A Service's proxies learn of a change a little late.
_ENDPOINTS_MAX_AGE = 0.3
_MOST_SECONDS = 600


@dataclass
class Tally:
    answered: list = field(default_factory=list)  # The URL of each whole reply.
    failures: list = field(default_factory=list)


@contextlib.contextmanager
def steady_load(deployment, prompt, clients=2, pause=0.02, **options):
    """Stream requests through the Service, in turn to each of its pods, until the block ends."""
    tally, done, deadline = Tally(), threading.Event(), time.monotonic() + _MOST_SECONDS

    def client():
        urls, listed_at = [], 0
        for turn in itertools.count():
            if done.wait(pause) or time.monotonic() > deadline:
                return
            if time.monotonic() > listed_at + _ENDPOINTS_MAX_AGE:
                urls, listed_at = deployment.endpoints(), time.monotonic()
            _stream(
                tally, urls[turn % len(urls)] if urls else None, prompt(turn) if callable(prompt) else prompt, options
            )

    threads = [threading.Thread(target=client, daemon=True) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield tally
    finally:
        done.set()
        for thread in threads:
            thread.join()


def _stream(tally, url, prompt, options):
    if url is None:
        tally.failures.append("the Service has no endpoint")
        return
    try:
        with open_chat(url, prompt, stream=True, **options) as reply:
            body = reply.read()
    except (OSError, http.client.HTTPException) as error:
        tally.failures.append(f"{url}: {error!r}")
        return
    if body.rstrip().endswith(b"[DONE]") and b'"error"' not in body and b'"abort"' not in body:
        tally.answered.append(url)
    else:
        tally.failures.append(f"{url}: the stream was cut: {body[-200:]!r}")
