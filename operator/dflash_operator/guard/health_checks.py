"""Tells how many finished requests could have drafted.

A gateway's one-token health checks finish like any request. Counted as such, they would make one odd request that runs
beside them look like dozens.
"""

import math
from collections import deque

_IDLE_SCRAPES = 60
# A real request can end just after a scrape, and so seem to have finished without a draft.
_LEAST_SEEN = 3
_REMEMBERED_SECONDS = 3600
_STANDARD_DEVIATIONS = 4


class HealthChecks:
    """For an engine that does not count its short replies: learns their rate from the scrapes that show no drafts."""

    def __init__(self) -> None:
        self._idle: deque[tuple[float, float]] = deque(maxlen=_IDLE_SCRAPES)
        """Requests and seconds."""
        self._idle_at = -math.inf

    def record_idle(self, requests: float, seconds: float, now: float) -> None:
        self._idle.append((requests, seconds))
        self._idle_at = now

    def are_known(self, now: float) -> bool:
        return len(self._idle) >= _LEAST_SEEN and now <= self._idle_at + _REMEMBERED_SECONDS

    def real_among(self, requests: float, seconds: float, now: float) -> float:
        """Return the requests beyond the usual health checks, or 0 if chance could explain them."""
        if now > self._idle_at + _REMEMBERED_SECONDS:
            return requests
        seen, idle_seconds = map(sum, zip(*self._idle, strict=True))
        if seen < _LEAST_SEEN or not idle_seconds:
            return requests
        usual: float = seen * seconds / idle_seconds
        return requests - usual if requests >= usual + _STANDARD_DEVIATIONS * math.sqrt(usual) + 1 else 0
