"""How a command ends without a report."""

from dflash_operator.api.reports import ExitStatus, Fault


class Failure(Exception):
    """The cluster could not tell."""

    status = ExitStatus.COULD_NOT_FIND_OUT

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(reason=reason, message=message)


class Outage(Failure):
    """It may pass by itself."""


class Mistake(Failure):
    """The command line or the kubeconfig is wrong."""

    status = ExitStatus.WRONG_USAGE


class NoSuchResource(Mistake):
    pass
