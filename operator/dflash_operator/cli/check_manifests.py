"""Finds the DFlashDeployments in YAML, as people save it, and says what is wrong with one that is not valid."""

import difflib
import typing
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dflash_operator.api.names import API_VERSION, GROUP, KIND, MONITOR_KIND
from dflash_operator.api.spec import Spec
from dflash_operator.cli.yaml_files import as_json, documents_in, read_text, source_name
from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import parse_config
from dflash_operator.models.faults import InputError

_MERGE_PATCHES = ("configOverrides", "extraOptions")
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")


@dataclass(frozen=True)
class NamedSpec:
    name: str
    spec: Spec


def read_manifests(file: str) -> list[NamedSpec]:
    source = source_name(file)
    documents = documents_in(read_text(file), source, wanted=lambda text: GROUP in text or KIND.lower() in text.lower())
    resources = [_resource(source, document) for document in documents if _is_ours(document)]
    if not resources:
        raise InputError("BadManifest", f"{source} holds no {KIND}: check its kind, and that it is the right file")
    return resources


def parse_spec(text: str) -> Spec:
    try:
        return _validated("--spec", parse_config(text.encode(errors="surrogateescape")))
    except DamageError as error:
        raise InputError("BadManifest", f"--spec {error}") from None


def _is_ours(document: Any) -> bool:
    """Whether this is a DFlashDeployment. A misspelt kind counts, so that it is reported and not skipped."""
    if not isinstance(document, dict) or document.get("kind") == MONITOR_KIND:
        return False
    return str(document.get("kind")).lower() == KIND.lower() or str(document.get("apiVersion")).startswith(f"{GROUP}/")


def _resource(source: str, document: dict[Any, Any]) -> NamedSpec:
    document = as_json(f"a {KIND} in {source}", document)
    metadata = document.get("metadata")
    name = str(metadata.get("name") or KIND) if isinstance(metadata, dict) else KIND
    where = f"{name} in {source}"
    problems = [f"{key}: {_no_such_field(key, _TOP_LEVEL)}" for key in document if key not in _TOP_LEVEL]
    for key, right in (("apiVersion", API_VERSION), ("kind", KIND)):
        if document.get(key) != right:
            problems.append(f"{key}: write {right}")
    if problems:
        raise _invalid(where, problems)
    return NamedSpec(name, _validated(where, document.get("spec") or {}))


def _validated(where: str, document: Any) -> Spec:
    """Validate a spec. Arguments that the operator owns pass here, so that preflight reports them as findings."""
    arguments: list[str] = []
    match document:
        case {"engine": {"extraArgs": list(given)} as engine} if all(isinstance(argument, str) for argument in given):
            arguments, document = given, document | {"engine": {**engine, "extraArgs": [""] * len(given)}}
    try:
        spec = Spec.model_validate(_without_nulls(document))
    except ValidationError as error:
        raise _invalid(where, [_problem(details) for details in error.errors()]) from None
    return spec.replace(engine=spec.engine.replace(extra_args=arguments))


def _without_nulls(value: Any) -> Any:
    """Drop null fields as the API server does, except in a merge patch, where null has a meaning."""
    if not isinstance(value, dict):
        return value
    return {k: v if k in _MERGE_PATCHES else _without_nulls(v) for k, v in value.items() if v is not None}


def _problem(details: ErrorDetails) -> str:
    path = "spec" + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in details["loc"])
    *parents, last = details["loc"] or ("",)
    match details["type"]:
        case "extra_forbidden":
            return f"{path}: {_no_such_field(str(last), tuple(_fields_at(parents)))}"
        case "missing":
            return f"{path}: it is required"
        case "model_type":
            return f"{path}: write an object, with fields such as {', '.join(list(_fields_at(details['loc']))[:3])}"
        case "string_type":
            return f"{path}: write a string, in quotes"
    return f"{path}: {details['msg']}"


def _fields_at(path: typing.Sequence[str | int]) -> dict[str, Any]:
    fields = _fields_of(Spec)
    for part in path:
        if isinstance(part, str):
            fields = _fields_of(fields.get(part))
    return fields


def _fields_of(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    return next(filter(None, map(_fields_of, typing.get_args(annotation))), {})


def _no_such_field(name: str, fields: tuple[str, ...]) -> str:
    by_lower_case = {field.lower(): field for field in fields}
    if near := difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1, cutoff=0.5):
        return f"there is no such field; did you mean {by_lower_case[near[0]]}?"
    return f"there is no such field; the fields are {', '.join(fields)}"


def _invalid(where: str, problems: list[str]) -> InputError:
    return InputError("BadManifest", f"{where} is not valid:" + "".join(f"\n  {problem}" for problem in problems[:50]))
