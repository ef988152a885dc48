"""How far a fetch has come."""

import threading


class TransferProgress:
    def __init__(self) -> None:
        self.total_bytes = 0
        self.fetched_bytes = 0
        self._lock = threading.Lock()

    def advance(self, size: int) -> None:
        with self._lock:
            self.fetched_bytes += size


Progress = TransferProgress  # its name in 0.1.0
