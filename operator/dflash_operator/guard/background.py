"""Estimates a pod's constant background drafting, so that one very long request cannot cause a breach.

Drafts are counted while a request runs, but the request only when it ends. So one long request that accepts nothing
drags down every scrape in which good ones finish. It adds the same to each, though, and the quietest shows how much.
"""

from collections import deque

from dflash_operator.guard.counters import Counters

# Just under the usual scrape interval. Shorter slices hold too few drafts to measure acceptance.
SLICE_SECONDS = 4
_SLICES = 8
# Under a steady load every slice is alike, and what is left of one after taking away another is noise.
_LEAST_LEFT = 0.1


class Background:
    def __init__(self) -> None:
        self._paces: deque[tuple[float, float, float]] = deque(maxlen=_SLICES)
        """Drafts, accepted tokens and drafted tokens a second."""
        self._drafts = self._accepted = self._drafted = self._seconds = 0.0

    @property
    def quietest(self) -> Counters:
        """What is drafted in one second of the background."""
        drafts, accepted, drafted = min(self._paces, default=(0, 0, 0))
        return Counters(0, drafts, drafted, accepted)

    def record(self, gain: Counters, seconds: float) -> None:
        self._drafts += gain.drafts
        self._accepted += gain.accepted_tokens
        self._drafted += gain.draft_tokens
        self._seconds += seconds
        if (length := self._seconds) >= SLICE_SECONDS:
            self._paces.append((self._drafts / length, self._accepted / length, self._drafted / length))
            self._drafts = self._accepted = self._drafted = self._seconds = 0.0

    def lift(self, gain: Counters, seconds: float) -> float:
        """Return the factor by which acceptance is higher without the background. It is never under 1."""
        drafts, accepted, _ = min(self._paces, default=(0, 0, 0))
        drafts_left = 1 - drafts * seconds / gain.drafts
        if drafts_left < _LEAST_LEFT or not gain.accepted_tokens:
            return 1
        accepted_left = 1 - accepted * seconds / gain.accepted_tokens
        return max(1, accepted_left / drafts_left)
