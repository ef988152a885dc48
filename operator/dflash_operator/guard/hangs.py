"""Detects an engine that has requests and makes no progress on them. Its health endpoint often still answers."""

from dataclasses import dataclass

from dflash_operator.guard.counters import Sample

HUNG_AFTER_SECONDS = 120


@dataclass(frozen=True)
class Hang:
    summary: str
    at: float
    """Unix seconds."""
    engine: str | None = None


class HangDetector:
    def __init__(self, engine: str | None = None) -> None:
        self.hang: Hang | None = None
        self._engine = engine
        self._position: object = None
        self._moved_at = 0.0

    def record(self, sample: Sample, now: float) -> None:
        activity = sample.activity
        if activity is None or activity.generated is None or not activity.in_flight:
            self.hang = self._position = None
            return
        # A queue that grows is no progress, so the numbers of requests are left out.
        position = sample.process_started, sample.counters, activity.generated, activity.work
        if position != self._position:
            self.hang, self._position, self._moved_at = None, position, now
        elif self.hang is None and now - self._moved_at >= HUNG_AFTER_SECONDS:
            subject = "the engine" if self._engine is None else f"engine {self._engine}"
            summary = f"{subject} has requests, and has made no progress on them for {HUNG_AFTER_SECONDS // 60} minutes"
            self.hang = Hang(summary, now, self._engine)
