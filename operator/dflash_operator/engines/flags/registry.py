"""Reads the arguments and the speculative options of an engine, by the name that a spec gives it."""

import functools

from dflash_operator.api.model import Json
from dflash_operator.engines.flags import sglang, vllm
from dflash_operator.engines.flags.grammar import Grammar
from dflash_operator.engines.flags.options import read_options
from dflash_operator.engines.flags.reading import ArgumentReader, ArgumentReading
from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.flags.values import ValueReader
from dflash_operator.engines.profile import Release
from dflash_operator.engines.registry import PROFILES

GRAMMARS: dict[str, Grammar] = {"vllm": vllm.GRAMMAR, "sglang": sglang.GRAMMAR}


@functools.lru_cache(maxsize=8)  # Preflight asks again for each fallback.
def arguments_of(engine: str, release: Release | None, arguments: tuple[str, ...]) -> ArgumentReading:
    return ArgumentReader(_reader(engine, release), arguments).read() if arguments else ArgumentReading()


def options_of(engine: str, release: Release | None, options: Json) -> ArgumentReading:
    return read_options(_reader(engine, release), options) if options else ArgumentReading()


def _reader(engine: str, release: Release | None) -> ValueReader:
    table = table_of(engine)
    return ValueReader(PROFILES[engine].title, GRAMMARS[engine], table, table.nearest(release))
