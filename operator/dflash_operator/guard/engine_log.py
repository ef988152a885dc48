"""Picks the lines of a dead engine's log that say why it died, and masks what must not reach the status."""

import re

from dflash_operator.api.text import harmless

_MOST_LINES = 3
_MOST_CHARACTERS = 300
_LINES_KEPT = 40
_CHARACTERS_KEPT = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(r"\b(?:[A-Za-z_.]*(?:Error|Exception)|error): .*")
# The outer processes' errors only point at the inner one's.
_POINTER = re.compile(r"See (root cause|stack trace)", re.IGNORECASE)
_CREDENTIAL = re.compile(r"\bhf_[A-Za-z0-9]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)")
# A registry redirects to signed URLs.
_URL_QUERY = re.compile(r'\?[^\s"]+')
# Engines print their arguments when they start, and can be told to print each request.
_PRIVATE = re.compile(
    r"(non-default args|server_args"
    r"|(?:api.?key|token|password|secret|prompt|prompt_token_ids|\btext)['\"]?\s*(?=[:=])).*",
    re.IGNORECASE,
)


def telling_lines(log: str) -> str:
    lines, errors = [line.strip() for line in _lines(log)], error_lines(log)
    chosen = [error for error in errors if not _POINTER.search(error)] or errors or lines
    return " | ".join(map(_shown, chosen[-_MOST_LINES:]))


def error_lines(log: str) -> list[str]:
    """Return each distinct error, unmasked."""
    found = ((line, _ERROR.search(line)) for line in _lines(log))
    # One that follows a private field is part of its value, as in a logged prompt.
    return list(
        dict.fromkeys(error[0] for line, error in found if error and not _PRIVATE.search(line, 0, error.start()))
    )


def last_lines(log: str) -> str:
    return "\n".join(map(_shown, _lines(log)[-_LINES_KEPT:]))[-_CHARACTERS_KEPT:]


def masked_ends(error: str) -> str:
    """Shorten a chain of wrapped errors in the middle, since its cause is at the end."""
    text, half = harmless(_URL_QUERY.sub("", _CREDENTIAL.sub("***", error))), _MOST_CHARACTERS
    return text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}"


def _lines(log: str) -> list[str]:
    return [line.rstrip() for line in _COLOUR.sub("", log).splitlines() if line.strip()]


def _shown(line: str) -> str:
    masked = _PRIVATE.sub(r"\1 ***", _CREDENTIAL.sub("***", line[: 4 * _MOST_CHARACTERS]))
    return harmless(masked)[:_MOST_CHARACTERS]
