"""Trouble that says nothing about the models themselves."""

import re

from dflash_operator.api.reports import ExitStatus, Fault


def printable(text: str) -> str:
    """Messages quote a stranger's files, and go to terminals."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


class FaultError(Exception):
    """The work could not be done; it may go well later. The message names the cause and the fix."""

    status = ExitStatus.COULD_NOT_FIND_OUT

    def __init__(self, reason: str, message: str) -> None:
        message = "\n".join(map(printable, message.split("\n")))
        super().__init__(message)
        self.fault = Fault(reason=reason, message=message)


class InputError(FaultError):
    """The work cannot be done until what was asked for changes."""

    status = ExitStatus.WRONG_USAGE
