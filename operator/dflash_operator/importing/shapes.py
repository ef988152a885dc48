"""Checks the types in another tool's file, so that a wrong one gives a message with its path."""

from typing import Any, Self

from pydantic import ConfigDict, ValidationError

from dflash_operator.api.model import Json, Model
from dflash_operator.importing.workload import CannotImportError

_EXPECTED = {"list_type": "a list", "dict_type": "a map", "model_type": "a map", "string_type": "a string, in quotes"}


class Foreign(Model):
    """A part of such a file. It names the fields that are read, and keeps the others so that they can be listed."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @classmethod
    def read(cls, title: str, value: Any) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            details = error.errors()[0]
            expected = _EXPECTED.get(details["type"])
            problem = f"write {expected}" if expected else details["msg"]
            raise CannotImportError(f"{title} is not valid: {dotted(details['loc'])}: {problem}") from None

    @property
    def others(self) -> Json:
        return {key: value for key, value in (self.model_extra or {}).items() if value not in (None, {}, [])}

    def written(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def dotted(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
