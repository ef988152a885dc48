"""Masks what an engine's log may hold and the status must not: credentials, arguments and prompts."""

import re

_CREDENTIAL = re.compile(r"\bhf_[A-Za-z0-9]{20,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)")
# Storage redirects to signed URLs.
_URL_QUERY = re.compile(r'\?[^\s"]+')
# Engines print their arguments when they start, and can be told to print each request.
_PRIVATE = re.compile(
    r"(non-default args|server_args|--[\w-]{0,40}(?:key|token|password|secret)(?= )"
    r"|(?:(?:api|access).?key|token|password|secret|prompt|prompt_token_ids|input_ids|input_value"
    r"|\btext|\bmessages|\bcontent)['\"]?\s*(?=[:=])).*",
    re.IGNORECASE,
)
_UNRECOGNIZED = re.compile(r"(?<=unrecognized arguments: ).*")


def masked(line: str) -> str:
    return _PRIVATE.sub(r"\1 ***", without_credentials(_UNRECOGNIZED.sub(_flags_alone, line)))


def without_credentials(text: str) -> str:
    return _URL_QUERY.sub("", _CREDENTIAL.sub("***", text))


def is_private(line: str) -> bool:
    return bool(_PRIVATE.search(line))


def public_match(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """Search a line. What follows a private field is that field's value, even if it reads like an error."""
    found = pattern.search(line)
    return None if not found or _PRIVATE.search(line, 0, found.start()) else found


def _flags_alone(arguments: re.Match[str]) -> str:
    """Leave out the values, since a misspelt flag may hold a key."""
    return " ".join(re.findall(r"(?<!\S)--?[A-Za-z][\w.-]*", arguments[0])) or "***"
