"""Picks the lines of a dead engine's log that say why it died."""

import re

_MOST_LINES = 3
_MOST_CHARACTERS = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(r"\b(?:[A-Za-z_.]*(?:Error|Exception)|error): .*")
# The outer processes' errors only point at the inner one's.
_POINTER = re.compile(r"See (root cause|stack trace)", re.IGNORECASE)
_CREDENTIAL = re.compile(r"\bhf_[A-Za-z0-9]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)")


def telling_lines(log: str) -> str:
    lines = [line.strip() for line in _COLOUR.sub("", log).splitlines() if line.strip()]
    errors = list(dict.fromkeys(found[0] for line in lines if (found := _ERROR.search(line))))
    chosen = [error for error in errors if not _POINTER.search(error)] or errors or lines
    return " | ".join(_CREDENTIAL.sub("***", line)[:_MOST_CHARACTERS] for line in chosen[-_MOST_LINES:])
