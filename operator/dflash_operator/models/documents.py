"""Decodes and parses untrusted JSON files."""

import json
from collections.abc import Iterator
from typing import Any

from dflash_operator.api.model import Json
from dflash_operator.models.damage import Damage, DamageError, refuse_impostor
from dflash_operator.models.limits import MAX_NESTING

_TOO_DEEP = f"is nested over {MAX_NESTING} levels deep"


def encoding_of(data: bytes) -> str:
    """Detect UTF-8, UTF-16 or UTF-32."""
    return json.detect_encoding(data)


def decode_text(data: bytes) -> str:
    try:
        return data.decode(encoding_of(data))
    except UnicodeError:
        raise DamageError(Damage.MALFORMED, "is not UTF-8 text") from None


def parse_json(data: bytes) -> Any:
    refuse_impostor(data)
    text = decode_text(data)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise DamageError(Damage.EMPTY, "is empty") from None
        if text.lstrip()[0] in "{[" and not text.rstrip().endswith(("}", "]")):
            raise DamageError(Damage.CUT_SHORT, f"is cut short: its JSON breaks off at {len(data):,} bytes") from None
        where = f"line {error.lineno}, column {error.colno}"
        raise DamageError(Damage.MALFORMED, f"is not valid JSON ({where}: {error.msg})") from None
    except RecursionError:
        raise DamageError(Damage.TOO_LARGE, _TOO_DEEP) from None
    except ValueError:
        raise DamageError(Damage.MALFORMED, "holds a number with thousands of digits") from None


def parse_object(data: bytes) -> Json:
    document = parse_json(data)
    if not isinstance(document, dict):
        raise DamageError(Damage.MALFORMED, "is not a JSON object")
    return document


def parse_config(data: bytes) -> Json:
    """Parse a JSON object, and limit its depth so that it is safe to walk recursively."""
    config = parse_object(data)
    level: list[Any] = [config]
    for _ in range(MAX_NESTING):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return config
    raise DamageError(Damage.TOO_LARGE, _TOO_DEEP)


def merge_patch(base: Any, patch: Any) -> Any:
    """Apply a JSON merge patch (RFC 7386): objects merge, null removes a key, and all else replaces."""
    if not isinstance(patch, dict):
        return patch
    kept = base if isinstance(base, dict) else {}
    patched = {key: merge_patch(kept.get(key), value) for key, value in patch.items() if value is not None}
    return {key: value for key, value in kept.items() if key not in patch or key in patched} | patched


def flatten(config: Json) -> dict[str, str]:
    """Return each value as compact JSON, by its dotted key."""
    return dict(_leaves(config, ""))


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _leaves(config: Json, prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        dotted = prefix + key.encode(errors="backslashreplace").decode()
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{dotted}.")
        else:
            yield dotted, compact(value)
