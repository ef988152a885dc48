"""Reads `speculation.extraOptions`, which an engine takes as keys of one JSON value or as flags with a prefix."""

import json
from collections.abc import Iterator
from typing import Any

from dflash_operator.api.model import Json
from dflash_operator.engines.flags.faults import ArgumentFault, Flaw
from dflash_operator.engines.flags.reading import ArgumentReading
from dflash_operator.engines.flags.table import Flag
from dflash_operator.engines.flags.values import ValueReader

FIELD = "speculation.extraOptions"


def read_options(reader: ValueReader, options: Json) -> ArgumentReading:
    reading, grammar = ArgumentReading(), reader.grammar
    if not grammar.option_prefix.endswith("."):
        reading.add(_as_flags(reader, options))
        return reading
    if reader.known.release >= grammar.dashes_in_options_since:
        options = {key.replace("-", "_"): value for key, value in options.items()}
    reading.add(reader.keys_of(grammar.option_prefix[:-1], options, f"{FIELD}."))
    return reading


def option_key(prefix: str, name: str) -> str:
    return name.removeprefix(prefix).replace("-", "_")


def _as_flags(reader: ValueReader, options: Json) -> Iterator[tuple[str, Any] | ArgumentFault]:
    prefix = reader.grammar.option_prefix
    known = {option_key(prefix, name): flag for name, flag in reader.known.flags.items() if name.startswith(prefix)}
    for key, value in options.items():
        if value is None or value is False:  # These are not rendered.
            continue
        plain = key.replace("-", "_")
        meant = [plain] if plain in known else [each for each in known if each.startswith(plain)]
        if len(meant) != 1:
            yield reader.unknown_key(prefix + key.replace("_", "-"), key, list(known), f"{FIELD}.")
            continue
        try:
            yield known[meant[0]].name, _value(reader, known[meant[0]], value, f"{FIELD}.{key}")
        except ArgumentFault as fault:
            yield fault


def _value(reader: ValueReader, flag: Flag, value: Any, shown: str) -> Any:
    if flag.takes == "0" and value is not True:
        raise ArgumentFault(Flaw.TYPE, flag.name, f"{shown} is a switch.", "Write true or false, with no quotes.")
    if value is True and flag.takes not in ("0", "?", "*"):
        raise ArgumentFault(Flaw.TYPE, flag.name, f"{shown} is not a switch.", "Give it a value.")
    return value is True or reader.from_text(flag, value if isinstance(value, str) else json.dumps(value), shown)
