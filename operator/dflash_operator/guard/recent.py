"""Keeps the last few dozen requests, to report current acceptance and to detect that traffic has recovered."""

from collections import deque
from collections.abc import Iterable, Sequence

from dflash_operator.guard.counters import Counters
from dflash_operator.guard.evidence import Batch
from dflash_operator.guard.floors import Floor, is_missed

_REQUESTS = 30


class Recent:
    def __init__(self) -> None:
        # Each holds a request at least.
        self._batches: deque[Batch] = deque(maxlen=_REQUESTS)

    def extend(self, batches: Iterable[Batch]) -> None:
        self._batches.extend(batches)

    def trim(self) -> None:
        """Drop the batches that are too old to matter to `total` and `clears`."""
        requests = sum(batch.counters.requests for batch in self._batches)
        while self._batches and (requests := requests - self._batches[0].counters.requests) >= _REQUESTS:
            self._batches.popleft()

    def since(self, time: float) -> list[Batch]:
        return [batch for batch in self._batches if batch.at >= time]

    def total(self) -> Counters:
        total = Counters()
        for batch in reversed(self._batches):
            total += batch.counters
            if total.requests >= _REQUESTS:
                break
        return total

    def clears(self, floors: Sequence[Floor], *, after: float) -> bool:
        """Whether enough requests finished after the given time, and together they meet every threshold."""
        if sum(batch.counters.requests for batch in self._batches if batch.at > after) < _REQUESTS:
            return False
        total = self.total()
        return not any(is_missed(floor, total) for floor in floors)
