"""Judges requests while they run, so that a collapse is found even if they are aborted or last for hours.

Running requests cannot be told apart, so the evidence is time: for how long all that was drafted has collapsed. The
fewer requests run, the longer it takes, since one odd request proves little.
"""

import math
from collections.abc import Sequence

from dflash_operator.guard.background import SLICE_SECONDS, Background
from dflash_operator.guard.counters import Counters
from dflash_operator.guard.diagnosis import COLLAPSED_LENGTH
from dflash_operator.guard.evidence import SAG, Breach, Proof
from dflash_operator.guard.floors import Floor, is_missed, least_share

_SECONDS_FOR_ONE_REQUEST = 360
_SECONDS_LESS_FOR_EACH_MORE = 30
_FEWEST_SECONDS = 120
# A sound request beside a collapsed one shows that the drafter works. The collapsed one is then ignored for this long.
_EXCUSED_SECONDS = 900
_MOST_EXCUSED_PACE = 1.5
_TOKENS_TO_EXCUSE = 25
# Under a low threshold, a lucky request of a collapsed drafter can meet it. None gets this far.
_BEYOND_LUCK = 1.8
_SECONDS_TO_TELL = 60
# A scrape does not show for how much of its interval the engine drafted.
_MOST_SECONDS_A_SCRAPE = 60
_MOST_SECONDS_A_DRAFT = 0.5


class RunningRequests:
    def __init__(self, floors: Sequence[Floor], background: Background) -> None:
        self._floors, self._background = floors, background
        self._slice, self._slice_seconds = Counters(), 0.0
        self._excused_until = self._sound_at = -math.inf
        self._sound_seconds = self._excused_pace = 0.0
        self.forget()

    def forget(self) -> None:
        self._run, self._seconds, self._since, self._fewest_running = Counters(), 0.0, 0.0, math.inf

    @property
    def have_collapsed(self) -> bool:
        return self._seconds >= _SECONDS_TO_TELL

    def are_sound(self, since: float) -> bool:
        return self._sound_seconds >= _SECONDS_TO_TELL and self._sound_at >= since

    def one_is_excused(self, now: float) -> bool:
        """Whether a collapsed request runs all the time, and is known to be an exception."""
        if now < self._excused_until:
            quietest = self._background.quietest
            # At a higher pace, other requests have joined it.
            if not self._is_collapsed(quietest) or quietest.drafts > _MOST_EXCUSED_PACE * self._excused_pace:
                self._excused_until = -math.inf
        return now < self._excused_until

    def record(self, gain: Counters, seconds: float, running: float | None, now: float) -> Proof | None:
        """Take a scrape that shows drafts, before the background does."""
        if self._slice_seconds:
            gain, seconds = gain + self._slice, seconds + self._slice_seconds
        if seconds < SLICE_SECONDS:
            self._slice, self._slice_seconds = gain, seconds
            return None
        self._slice_seconds = 0
        drafting = min(seconds, _MOST_SECONDS_A_SCRAPE, gain.drafts * _MOST_SECONDS_A_DRAFT)
        is_sound = least_share(self._floors, gain) >= 1
        self._sound_seconds, self._sound_at = (self._sound_seconds + drafting, now) if is_sound else (0, -math.inf)
        if self._has_a_sound_request_beside(gain, seconds):
            self._excused_until, self._excused_pace = now + _EXCUSED_SECONDS, self._background.quietest.drafts
        is_disproved = is_sound and gain.length >= _BEYOND_LUCK
        if is_disproved or self.one_is_excused(now) or not self._is_collapsed(run := self._run + gain):
            self.forget()
            return None
        self._run, self._since = run, self._since if self._seconds else now
        self._seconds += drafting if self._is_collapsed(gain) else 0
        self._fewest_running = min(self._fewest_running, max(1, running or 1))
        needed = _SECONDS_FOR_ONE_REQUEST - _SECONDS_LESS_FOR_EACH_MORE * (self._fewest_running - 1)
        return self._proof(now) if self._seconds >= max(needed, _FEWEST_SECONDS) else None

    def _has_a_sound_request_beside(self, gain: Counters, seconds: float) -> bool:
        quietest = self._background.quietest
        if not self._is_collapsed(quietest):
            return False
        stands_out = gain.accepted_tokens >= _TOKENS_TO_EXCUSE + 2 * gain.drafts * (quietest.length - 1)
        lift = self._background.lift(gain, seconds)
        is_sound = lift * least_share(self._floors, gain) >= 1 and 1 + lift * (gain.length - 1) >= _BEYOND_LUCK
        return stands_out and lift > 1 and is_sound

    def _is_collapsed(self, counters: Counters) -> bool:
        is_low = counters.has_drafts and counters.length < COLLAPSED_LENGTH
        return is_low and least_share(self._floors, counters) < SAG.overall_share

    def _proof(self, now: float) -> Proof | None:
        overall = self._run.acceptance
        if overall is None:
            return None
        floor = next(floor for floor in self._floors if is_missed(floor, overall))
        basis = f"{self._seconds / 60:.0f} minutes of running requests"
        breach = Breach(floor.reason, floor.describe_miss(overall), overall, int(self._fewest_running), now, basis)
        return Proof(breach, self._since)
