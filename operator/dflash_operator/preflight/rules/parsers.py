"""Reasoning and tool calls"""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.parsers import REASONING_FLAG, TOOL_CALL_FLAG, ParserCatalog
from dflash_operator.engines.profile import Flags
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.families import family_of
from dflash_operator.preflight.rule import Found, rule


class _ParserChoice(NamedTuple):
    field: str
    flag: str
    in_field: str | None
    catalog: ParserCatalog


@rule("ParserMissing", "info")
def parser_missing(facts: Facts) -> Found:
    """The target's family needs a reasoning parser or a tool call parser, and neither a field nor `extraArgs` sets
    one. The family is told from `model_type` and the repo's name."""
    family, settings = family_of(facts.target), facts.settings
    if family is None or not (facts.target.repo.has_chat_template or settings.brings_chat_template):
        return
    effects, fixes = [], []
    if (parser := facts.profile.reasoning_parsers.needed_by.get(family)) and not settings.parses_reasoning:
        effects.append("returns its thinking as content")
        fixes.append(f"engine.reasoningParser: {parser}")
    if (parser := facts.profile.tool_call_parsers.needed_by.get(family)) and not settings.parses_tool_calls:
        effects.append("makes no tool calls")
        fixes.append(f"engine.toolCallParser: {parser}")
    if fixes:
        yield (
            f"The target looks like {family.value}. With no parser, {facts.profile.title} {' and '.join(effects)}.",
            f"Write {' and '.join(fixes)}.",
        )


@rule("ParserUnknown", "warning")
def parser_unknown(facts: Facts) -> Found:
    """This version of the engine is not known to have a parser of this name, and does not start if it has none."""
    given, family = Flags(facts.extra_args), family_of(facts.target)
    for field, flag, name, catalog in _choices(facts):
        names = table_of(facts.setup.engine).choices(flag, facts.setup.release) if name else ()
        if name and name not in names and not given.has(catalog.plugin_flag or ""):
            needed = catalog.needed_by.get(family) if family else None
            likely = needed or next(iter(difflib.get_close_matches(name, names)), None)
            yield (
                f"{field} is {name}. {facts.engine} is not known to have it, and does not start without it.",
                f"Write {likely or 'a name from the documentation of the engine'}, unless your image has this one.",
            )


@rule("ParserSetTwice", "warning")
def parser_set_twice(facts: Facts) -> Found:
    """A field and `extraArgs` name different parsers. The field counts."""
    given = Flags(facts.extra_args)
    for field, flag, name, _ in _choices(facts):
        if name and (other := given.text(flag, name)) != name:
            yield f"{field} is {name}, so {flag}={other} in engine.extraArgs has no effect.", "Remove one of them."


def _choices(facts: Facts) -> Iterator[_ParserChoice]:
    setup, profile = facts.setup, facts.profile
    yield _ParserChoice("engine.reasoningParser", REASONING_FLAG, setup.reasoning_parser, profile.reasoning_parsers)
    yield _ParserChoice("engine.toolCallParser", TOOL_CALL_FLAG, setup.tool_call_parser, profile.tool_call_parsers)
