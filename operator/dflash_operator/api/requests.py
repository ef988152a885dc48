"""What a person can ask of a rollout, as annotations, and the operator's answers.

An annotation's value is REVISION[:TO][@TOKEN]. It names the revision that it is meant for, so that a late request
cannot hit another. Each value is answered once, so a new token repeats a request.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from dflash_operator.api.model import Model
from dflash_operator.api.names import GROUP
from dflash_operator.api.text import Text, harmless

# In the order in which they are answered: one that stops a rollout goes before one that advances it.
Verb = Literal["abort", "rollback", "promote", "restart"]

REVISION_ID = "[0-9a-f]{10}"

_VALUE = re.compile(rf"({REVISION_ID})(?::({REVISION_ID}))?(?:@.*)?")
_MOST_CHARACTERS = 100


class RequestAnswer(Model):
    request: Verb
    """promote, abort, rollback or restart."""
    value: str
    """The value of the request's annotation."""
    accepted: bool
    """False if it was refused, or was undone because nothing else could serve."""
    message: Text
    """What was done, or why not."""
    at: datetime
    """When it was answered."""


@dataclass(frozen=True)
class SteeringRequest:
    verb: Verb
    value: str

    @classmethod
    def about(cls, verb: Verb, revision: str, token: str, to: str | None = None) -> "SteeringRequest":
        return cls(verb, f"{revision}{f':{to}' if to else ''}@{token}")

    @property
    def annotation(self) -> str:
        return annotation_for(self.verb)

    @property
    def revision(self) -> str | None:
        """The revision that it is meant for. None if the value is malformed."""
        found = _VALUE.fullmatch(self.value)
        return found[1] if found else None

    @property
    def to(self) -> str | None:
        """For a rollback: the revision to return to, if the request names one."""
        found = _VALUE.fullmatch(self.value)
        return found[2] if found else None

    def is_answered_by(self, answer: RequestAnswer) -> bool:
        return (answer.request, answer.value) == (self.verb, self.value)


def annotation_for(verb: Verb) -> str:
    return f"{GROUP}/{verb}"


def requests_in(annotations: Mapping[str, str]) -> tuple[SteeringRequest, ...]:
    values = {verb: annotations.get(annotation_for(verb), "").strip() for verb in get_args(Verb)}
    return tuple(SteeringRequest(verb, harmless(value[:_MOST_CHARACTERS])) for verb, value in values.items() if value)
