"""A container's termination message."""

from pydantic import ValidationError

from dflash_operator.api.model import Json
from dflash_operator.api.reports import JobMessage


def parse_message(terminated: Json) -> JobMessage | None:
    try:
        return JobMessage.model_validate_json(terminated.get("message", ""))
    except ValidationError:
        return None
