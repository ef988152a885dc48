"""Bounded retries for calls to a bucket or a registry, and downloads that go on where they broke off."""

import time
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from dflash_operator.models.faults import FaultError

RETRY_WAITS = (0.5, 1.0, 2.0, 4.0)
CONNECT_SECONDS = 10
SILENCE_SECONDS = 60

_LONGEST_WAIT = 60

T = TypeVar("T")


class OutageError(FaultError):
    """A fault that may clear if the call is retried. `wait` is how long the server asked to be left alone."""

    def __init__(self, reason: str, message: str, wait: float = 0) -> None:
        super().__init__(reason, message)
        self.wait = wait


def retried(call: Callable[[], T]) -> T:
    failures = 0
    while True:
        try:
            return call()
        except OutageError as error:
            _pause(error, failures)
            failures += 1


def resumed(read: Callable[[int, int], Iterator[bytes]], start: int, end: int, cut: OutageError) -> Generator[bytes]:
    """Yield the bytes from start to end. Only tries that bring nothing count, and `cut` is for one that just ends."""
    failures = 0
    while start < end:
        error = cut
        try:
            for chunk in read(start, end):
                start, failures = start + len(chunk), 0
                yield chunk
        except OutageError as outage:
            error = outage
        if start < end:
            _pause(error, failures)
            failures += 1


def _pause(error: OutageError, earlier_failures: int) -> None:
    if earlier_failures >= len(RETRY_WAITS) or error.wait > _LONGEST_WAIT:
        raise error
    time.sleep(max(error.wait, RETRY_WAITS[earlier_failures]))
