"""The ways in which a request to an engine fails."""

from dflash_operator.api.text import harmless

BUSY_STATUSES = (429, 502, 503, 504)


class Unauthorized(Exception):
    pass


class EngineFailed(Exception):
    pass


class EngineBusy(Exception):
    """The engine, or a proxy before it, has no room for the request. That says nothing about the revision."""


class PromptRefused(Exception):
    pass


def error_text(reply: object) -> str:
    match reply:
        case {"error": {"message": str(message)}} | {"message": str(message)}:
            return harmless(message[:300])
    return "no reason given"
