"""Trouble that says nothing about the models themselves."""

from dflash_operator.api.reports import ExitStatus, Fault


class FaultError(Exception):
    """The work could not be done; it may go well later. The message names the cause and the fix."""

    status = ExitStatus.COULD_NOT_FIND_OUT

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(reason=reason, message=message)


class InputError(FaultError):
    """The work cannot be done until what was asked for changes."""

    status = ExitStatus.WRONG_USAGE
