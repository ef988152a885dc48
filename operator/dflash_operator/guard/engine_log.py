"""Picks the lines of a dead engine's log that say why it died.

The process that fails first gives the cause. The others then fail too, and mostly point at it.
"""

import functools
import re

from dflash_operator.api.text import harmless
from dflash_operator.guard.log_errors import NAMED_ERROR, LogError, errors_in
from dflash_operator.guard.log_privacy import masked, public_match, without_credentials

_MOST_LINES = 3
_MOST_CHARACTERS = 300
_LONGEST_LINE = 2000
_LINES_KEPT = 40
_CHARACTERS_KEPT = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FATAL = re.compile(r"(?:EngineCore|WorkerProc) failed to start|encountered a fatal error|hit an exception")
_SERVING = re.compile(r'HTTP/1[.]1" [24]|Avg prompt throughput|(?:Decode|Prefill) batch')
_QUOTES_THE_CAUSE = re.compile("Worker failed with error|scheduler died|scheduler is dead")
_AFTERMATH = re.compile(
    r"See (?:root cause|stack trace)|^RuntimeError: cancelled|Connection (?:closed|reset) by (?:remote )?peer|TCPStore"
    r"|^(?:[\w.]+[.])?(?:EOFError|BrokenPipeError|CancelledError|KeyboardInterrupt|SystemExit|ExceptionGroup)\b",
    re.IGNORECASE,
)


@functools.lru_cache(maxsize=4)  # each plan for a crashed pod asks again
def telling_lines(log: str) -> str:
    lines = _lines(log)
    chosen = _causes(lines) or [masked(line.strip()) for line in list(filter(None, lines))[-_MOST_LINES:]]
    room = _MOST_CHARACTERS * (2 if len(chosen) == 1 else 1)
    return " | ".join(harmless(text)[:room] for text in chosen)


def error_lines(log: str) -> list[str]:
    """Return each distinct line that names an error, unmasked."""
    return list(dict.fromkeys(error[0] for line in _lines(log) if (error := public_match(NAMED_ERROR, line))))


def last_lines(log: str) -> str:
    last = [line for line in _lines(log) if line][-_LINES_KEPT:]
    return "\n".join(harmless(masked(line))[:_MOST_CHARACTERS] for line in last)[-_CHARACTERS_KEPT:]


def masked_ends(error: str) -> str:
    """Shorten a chain of wrapped errors in the middle, since its cause is at the end."""
    text, half = harmless(without_credentials(error)), _MOST_CHARACTERS
    return text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}"


def _causes(lines: list[str]) -> list[str]:
    errors = errors_in(lines)
    fatal = [*_numbers_of(_FATAL, lines), *(error.line for error in errors if error.is_native or error.is_death)]
    end_began = min(fatal, default=len(lines))
    # The engine outlived any error before this. Those are of single requests, and may quote them.
    served = max(_numbers_of(_SERVING, lines[:end_began]), default=-1)
    errors = [error for error in errors if error.line > served]
    best = min(map(_rank, errors), default=0)
    errors = [error for error in errors if _rank(error) == best]
    if at_the_end := [error for error in errors if error.line >= end_began]:
        return _distinct(at_the_end)[:_MOST_LINES]
    return _distinct(errors)[-_MOST_LINES:]


def _rank(error: LogError) -> int:
    """Return how little an error says of the cause."""
    if _QUOTES_THE_CAUSE.search(error.text) or error.is_death:
        return 1
    return 2 if _AFTERMATH.search(error.text) else 0


def _distinct(errors: list[LogError]) -> list[str]:
    """Drop repeats, which differ only in a rank or a size, and errors that wrap an earlier one's message."""
    kept: dict[str, str] = {}
    for error in errors:
        shape = re.sub(r"[0-9.]+", "", error.text)
        if not any(message in shape for message in kept):
            message = shape.partition(": ")[2]
            kept[message[:100] if len(message) > 20 else shape] = error.text
    return list(kept.values())


def _numbers_of(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [number for number, line in enumerate(lines) if public_match(pattern, line)]


def _lines(log: str) -> list[str]:
    return [line[:_LONGEST_LINE].rstrip() for line in _COLOUR.sub("", log).splitlines()]
