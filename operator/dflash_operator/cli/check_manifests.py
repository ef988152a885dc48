"""Finds the DFlashDeployments in YAML, as people save it, and says what is wrong with one that is not valid."""

import contextlib
import difflib
import json
import re
import sys
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dflash_operator.api.names import API_VERSION, GROUP, KIND
from dflash_operator.api.spec import Spec
from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import decode_text, parse_config
from dflash_operator.models.faults import InputError
from dflash_operator.models.limits import MAX_CONFIG_BYTES, MAX_NESTING, in_units

_MAX_VALUES = 100_000
_PASTED = {
    "\t": "Indent with spaces, not tabs",
    "\xa0": "Replace the non-breaking spaces with plain ones",
    "```": "Remove the Markdown fence",
}
_MERGE_PATCHES = ("configOverrides", "extraOptions")
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")


@dataclass(frozen=True)
class NamedSpec:
    name: str
    spec: Spec


class _Loader(yaml.SafeLoader):
    """Reads as kubectl does: 1e7 is a number, a date or a lone = is text, and a key may not come twice."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is there twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]+([.][0-9]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)


def read_manifests(file: str) -> list[NamedSpec]:
    source = "standard input" if file == "-" else file
    resources = [_resource(source, document) for document in _documents(file, source) if _is_ours(document)]
    if not resources:
        raise InputError("BadManifest", f"{source} holds no {KIND}: check its kind, and that it is the right file")
    return resources


def parse_spec(text: str) -> Spec:
    try:
        return _validated("--spec", parse_config(text.encode(errors="surrogateescape")))
    except DamageError as error:
        raise InputError("BadManifest", f"--spec {error}") from None


def _documents(file: str, source: str) -> Iterator[Any]:
    try:
        for document in map(_parse, _candidates(_text(file))):
            is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
            items = document.get("items") if is_list else document
            yield from items if isinstance(items, list) else [document]
    except OSError as error:
        raise InputError("BadManifest", f"cannot read {source}: {error.strerror}") from None
    except DamageError as error:
        raise InputError("BadManifest", f"{source} {error}: save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise InputError("BadManifest", f"{source} is not valid YAML{_where_and_why(error)}") from None
    except (yaml.YAMLError, ValueError, LookupError):
        raise InputError("BadManifest", f"{source} is not valid YAML: it holds an odd character or value") from None
    except RecursionError:
        raise InputError("BadManifest", f"{source} is nested over {MAX_NESTING} levels deep") from None


def _where_and_why(error: yaml.MarkedYAMLError) -> str:
    """Describe a YAML error without quoting the line, which may hold a secret."""
    if not (mark := error.problem_mark):
        return f": {error.problem}"
    nearby = "\n".join((mark.buffer or "").split("\n")[max(0, mark.line - 1) : mark.line + 1])
    hints = "".join(f". {hint}" for character, hint in _PASTED.items() if character in nearby)
    return f" at line {mark.line + 1}: {error.problem}{hints}"


def _candidates(text: str) -> Iterator[str]:
    """Yield the documents that may be DFlashDeployments, padded to keep their line numbers. Skip the others."""
    line = 0
    for document in re.split(r"(?m)^(?:---|[.][.][.])(?=\s|$)", text):
        if GROUP in document or KIND.lower() in document.lower():
            yield "\n" * line + document
        line += document.count("\n")


def _parse(document: str) -> Any:
    """Parse a document as JSON, or else as YAML. JSON goes first, since it may be indented with tabs."""
    with contextlib.suppress(json.JSONDecodeError):
        return json.loads(document)
    return yaml.load(document, _Loader)


def _text(file: str) -> str:
    with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
        data = stream.read(MAX_CONFIG_BYTES + 1)
    if len(data) > MAX_CONFIG_BYTES:
        raise InputError("BadManifest", f"the manifest is over the limit of {in_units(MAX_CONFIG_BYTES)}")
    text = re.sub("\r\n?", "\n", decode_text(data))
    return re.sub("(?m)^\ufeff", "", text)  # files that were joined keep each one's byte-order mark


def _is_ours(document: Any) -> bool:
    """Whether this is a DFlashDeployment. A misspelt kind counts, so that it is reported and not skipped."""
    if not isinstance(document, dict):
        return False
    return str(document.get("kind")).lower() == KIND.lower() or str(document.get("apiVersion")).startswith(f"{GROUP}/")


def _resource(source: str, document: dict[Any, Any]) -> NamedSpec:
    document = _as_json(source, document)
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


def _as_json(source: str, document: Any) -> Any:
    """Convert to JSON with a size limit, because YAML aliases can expand to billions of values or to a loop."""
    pending, seen = [document], 0
    while pending and seen <= _MAX_VALUES:
        value, seen = pending.pop(), seen + 1
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
            seen += len(value)
    try:
        if seen <= _MAX_VALUES:
            return parse_config(json.dumps(document).encode())
    except (TypeError, ValueError, RecursionError, DamageError):
        pass
    raise InputError("BadManifest", f"a {KIND} in {source} is too large or too deep, or holds what JSON cannot")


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
