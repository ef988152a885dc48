"""Downloads a large object in several ranges at once, because one connection to S3 brings under 100 MB/s."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile

from dflash_operator.models.limits import MIB

RANGE_BYTES = 8 * MIB


class ReadAhead:
    """The files that are being read share the connections, which bounds the memory that all of them take."""

    def __init__(self, connections: int) -> None:
        self._connections = connections
        self._readers: set[object] = set()

    def stream(self, read: Callable[[int, int], Iterator[bytes]], start: int, end: int) -> Generator[bytes]:
        if end - start <= RANGE_BYTES:
            yield from read(start, end)
            return
        stop = threading.Event()

        def download(first: int) -> list[bytes]:
            return list(takewhile(lambda _: not stop.is_set(), read(first, min(first + RANGE_BYTES, end))))

        starts = deque(range(start, end, RANGE_BYTES))
        ahead: deque[Future[list[bytes]]] = deque()
        self._readers.add(stop)
        with ThreadPoolExecutor(self._connections) as pool:
            try:
                while starts or ahead:
                    while starts and len(ahead) < max(1, self._connections // len(self._readers)):
                        ahead.append(pool.submit(download, starts.popleft()))
                    yield from ahead.popleft().result()
            finally:
                stop.set()
                self._readers.remove(stop)
