"""Reads files of YAML or JSON documents as people save them. No error quotes a line, which may hold a secret."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import decode_text, parse_config
from dflash_operator.models.faults import InputError
from dflash_operator.models.limits import MAX_CONFIG_BYTES, MAX_NESTING, in_units

_MAX_VALUES = 100_000
_PASTED = {
    "\t": "Indent with spaces, not tabs",
    "\xa0": "Replace the non-breaking spaces with plain ones",
    "```": "Remove the Markdown fence",
    "{{": "If it is a template, render it first",
}
# PyYAML quotes these, and a password without quotes that starts with *, & or ! is read as one.
_QUOTED_NAME = re.compile(r"(alias|anchor|tag|handle) ['\"].*")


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


class _TextLoader(_Loader):
    """Leaves numbers and booleans as they were written, so that 1.10, no and 22:22 keep their meaning."""


for _tag in ("bool", "int", "float"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def source_name(file: str) -> str:
    return "standard input" if file == "-" else file


def read_text(file: str) -> str:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            data = stream.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError("BadManifest", f"the manifest is over the limit of {in_units(MAX_CONFIG_BYTES)}")
        text = re.sub("\r\n?", "\n", decode_text(data))
    except OSError as error:
        raise InputError("BadManifest", f"cannot read {source_name(file)}: {error.strerror}") from None
    except DamageError as error:
        raise InputError("BadManifest", f"{source_name(file)} {error}: save it as UTF-8") from None
    return re.sub("(?m)^\ufeff", "", text)  # files that were joined keep each one's byte-order mark


def documents_in(
    text: str, source: str, *, wanted: Callable[[str], object] = bool, as_text: bool = False
) -> Iterator[Any]:
    """Yield each document, and each item of a List. One whose text is not `wanted` is not even parsed."""
    lines_before = 0
    for written in re.split(r"(?m)^(?:---|[.][.][.])(?=\s|$)", text):
        if wanted(written):
            document = _parse(written, source, lines_before, _TextLoader if as_text else _Loader)
            is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
            items = document.get("items") if is_list else document
            yield from items if isinstance(items, list) else [document]
        lines_before += written.count("\n")


def as_json(title: str, document: Any) -> Any:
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
    raise InputError("BadManifest", f"{title} is too large or too deep, or holds what JSON cannot")


def _parse(document: str, source: str, lines_before: int, loader: type[_Loader]) -> Any:
    """Parse a document as JSON, or else as YAML. JSON goes first, since it may be indented with tabs."""
    try:
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(document)
        return yaml.load(document, loader)
    except yaml.MarkedYAMLError as error:
        raise InputError("BadManifest", f"{source} is not valid YAML{_where_and_why(error, lines_before)}") from None
    except (yaml.YAMLError, ValueError, LookupError):
        raise InputError("BadManifest", f"{source} is not valid YAML: it holds an odd character or value") from None
    except RecursionError:
        raise InputError("BadManifest", f"{source} is nested over {MAX_NESTING} levels deep") from None


def _where_and_why(error: yaml.MarkedYAMLError, lines_before: int) -> str:
    problem = _QUOTED_NAME.sub(r"\1 (if it is text, put it in quotes)", error.problem or "")
    if not (mark := error.problem_mark):
        return f": {problem}"
    nearby = "\n".join((mark.buffer or "").split("\n")[max(0, mark.line - 1) : mark.line + 1])
    hints = "".join(f". {hint}" for character, hint in _PASTED.items() if character in nearby)
    return f" at line {lines_before + mark.line + 1}: {problem}{hints}"
