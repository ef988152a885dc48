"""What is at /metrics of a pod that may or may not run an engine."""

from typing import NamedTuple

from dflash_operator.guard.counters import FailedScrape, Sample


class EnginePage(NamedTuple):
    engine: str
    sample: Sample


class OtherPage(NamedTuple):
    """The pod answered, but not as an engine does."""

    cause: str


Page = EnginePage | OtherPage | FailedScrape
