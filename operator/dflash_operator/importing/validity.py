"""Makes sure that the cluster takes the spec, by leaving out and listing whatever its rules refuse."""

from typing import Any

from pydantic import ValidationError

from dflash_operator.api.model import Json
from dflash_operator.api.spec import Spec
from dflash_operator.importing.shapes import dotted
from dflash_operator.importing.workload import CannotImportError, Notes

# Without one of these, the resource would serve another model, under another name or to anyone.
_ESSENTIAL = ("target", "drafter", "servedModelNames", "engine.apiKeySecretRef", "engine.extraArgs")
_MOST_PROBLEMS = 100


def valid_spec(spec: Json, notes: Notes) -> Json:
    for _ in range(_MOST_PROBLEMS):
        try:
            Spec.model_validate(spec)
        except ValidationError as error:
            problem = error.errors()[0]
        else:
            return spec
        where = dotted(problem["loc"])
        if not where or where.startswith(_ESSENTIAL):
            break
        notes.to_do(f"{_remove(spec, problem['loc'])} was skipped, as {where} is not valid: {problem['msg']}.")
    raise CannotImportError(f"{where or 'the spec'} would not be valid: {problem['msg']}")


def _remove(spec: Json, path: tuple[str | int, ...]) -> str:
    """Remove the field, or the item of a list that holds it. Return the name of what went."""
    last_index = max((at for at, part in enumerate(path) if isinstance(part, int)), default=len(path) - 1)
    parent: Any = spec
    for part in path[:last_index]:
        parent = parent[part]
    if isinstance(parent, dict) and path[last_index] not in parent:
        return _remove(spec, path[:last_index])
    removed = parent.pop(path[last_index])
    return str(removed["name"]) if isinstance(removed, dict) and "name" in removed else str(path[last_index])
