"""The base of every model, and rules that hold both in Python and at `kubectl apply`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

Json = dict[str, Any]

VALIDATIONS = "x-kubernetes-validations"


@dataclass(frozen=True)
class Rule:
    """One check, as CEL for the API server and as Python for everyone else, with one message that gives the fix.

    Put it in `Annotated` for a field, or in `Model.rules` for a check across fields.
    """

    message: str
    cel: str
    holds: Callable[[Any], object]

    def enforce(self, value: Any) -> Any:
        if not self.holds(value):
            raise PydanticCustomError("rule", "{message}", {"message": self.message})
        return value

    def add_to(self, schema: Json) -> Json:
        schema[VALIDATIONS] = [*schema.get(VALIDATIONS, []), {"rule": self.cel, "message": self.message}]
        return schema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.enforce, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return self.add_to(dict(handler(schema)))


def _publish_rules(schema: Json, model: type["Model"]) -> None:
    for rule in model.rules:
        rule.add_to(schema)


class Model(BaseModel):
    """Immutable, camelCase on the wire, and tolerant of keys that a later release adds."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        frozen=True,
        use_attribute_docstrings=True,
        json_schema_extra=_publish_rules,
        defer_build=True,
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="after")
    def _enforce_rules(self) -> Self:
        for rule in self.rules:
            rule.enforce(self)
        return self

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class UserModel(Model):
    """A model that users write, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", validate_by_name=False)
