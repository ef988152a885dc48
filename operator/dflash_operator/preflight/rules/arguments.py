"""The engine's arguments"""

import re
from collections.abc import Iterator
from typing import Any

from dflash_operator.api.owned_arguments import refusal_of
from dflash_operator.engines.flags.faults import ArgumentFault, Flaw
from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.registry import PROFILES
from dflash_operator.preflight.arguments import Arguments
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, rule

_REPO = re.compile(r"(hf://)?\w[-\w.]{0,95}/[-\w.]{1,96}(/[-\w.]{1,96}[.]pt)?", re.ASCII)
_PATH_KEYS = ("path", "lora_path")
# With one of these, the engine is online or has a cache of the user's own.
_HUB_VARIABLES = ("HF_HUB_OFFLINE", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")


@rule("ArgumentUnknown", "error")
def argument_unknown(facts: Facts) -> Found:
    """This version of the engine lacks a flag in `extraArgs`, a key of its JSON value, or a key of `extraOptions`."""
    return _certain(facts, Flaw.UNKNOWN)


@rule("ArgumentInvalid", "error")
def argument_invalid(facts: Facts) -> Found:
    """A value is missing, of the wrong type, out of range, not among the choices, or not valid JSON. Or a flag lacks
    another that it needs."""
    yield from _certain(facts, Flaw.CHOICE, Flaw.TYPE, Flaw.VALUE)
    arguments = facts.arguments
    if any(_certain(facts, *Flaw)):  # The flag that is needed may be the faulty one.
        return
    for flag, needed in arguments.grammar.needs.items():
        if arguments.values.get(flag) and not arguments.values.get(needed):
            yield f"{facts.engine} does not start with {flag} and no {needed}.", f"Add {needed}, or remove {flag}."


@rule("ArgumentMalformed", "error")
def argument_malformed(facts: Facts) -> Found:
    """An item of `extraArgs` is not one flag or one value: it holds several, belongs to no flag, or has a shell's
    quotes or a typographic dash."""
    return _certain(facts, Flaw.SHAPE)


@rule("ArgumentUnverified", "warning")
def argument_unverified(facts: Facts) -> Found:
    """A released engine would refuse an argument, but the image is of another version or may be patched."""
    for fault in _faults(facts):
        if not _is_certain(fault, facts.arguments):
            yield facts.arguments.hedged(fault.message), _fix(facts, fault)


@rule("ArgumentNeedsHub", "error")
def argument_needs_hub(facts: Facts) -> Found:
    """An argument or an option names a repo on the Hub, but the engine runs offline."""
    arguments, environment = facts.arguments, facts.setup.environment
    if any(environment.get(name, "1") != "1" for name in _HUB_VARIABLES):
        return
    for flag in arguments.grammar.repo_flags:
        if repo := next(filter(_REPO.fullmatch, _locations(arguments.values.get(flag))), None):
            yield (
                f"{arguments.shown(flag)} names the repo {repo}, but the engine runs offline (HF_HUB_OFFLINE=1).",
                "Remove it if the target's own files will do. Or mount the files with podTemplate, and give their"
                " absolute path.",
            )


@rule("ArgumentNotFetched", "warning")
def argument_not_fetched(facts: Facts) -> Found:
    """An argument names files in a bucket or a registry, which the operator does not fetch."""
    arguments = facts.arguments
    for flag in arguments.grammar.repo_flags:
        if any(place.startswith(("s3://", "oci://")) for place in _locations(arguments.values.get(flag))):
            yield (
                f"{arguments.shown(flag)} names files in a bucket or a registry. Only the target and the drafters are"
                " fetched, and the engine gets none of their credentials.",
                "Remove it if the target's own files will do. Or mount the files with podTemplate.",
            )


@rule("VariableIgnored", "warning")
def variable_ignored(facts: Facts) -> Found:
    """`engine.env` sets a variable that the engine no longer reads."""
    for variable, flag in facts.arguments.grammar.retired_variables.items():
        if variable in facts.setup.environment:
            yield f"{facts.engine} does not read {variable}.", f"Remove it, or write {flag} in engine.extraArgs."


def _certain(facts: Facts, *flaws: Flaw) -> Found:
    for fault in _faults(facts):
        if fault.flaw in flaws and _is_certain(fault, facts.arguments):
            yield fault.message, _fix(facts, fault)


def _faults(facts: Facts) -> Iterator[ArgumentFault]:
    """Leave out what ArgumentOwned and ArgumentForeign report."""
    arguments = facts.arguments
    is_open = set(arguments.grammar.open_choices(arguments.values, facts.target.is_quantized))
    for fault in dict.fromkeys(arguments.faults):
        is_reported = fault.flag in facts.profile.foreign_flags or refusal_of(fault.flag)
        is_allowed = fault.flaw is Flaw.CHOICE and fault.flag in is_open
        if fault in arguments.options.faults or not (is_reported or is_allowed):
            yield fault


def _is_certain(fault: ArgumentFault, arguments: Arguments) -> bool:
    """A patch or a plugin adds flags and choices. Only another release changes a flag's type."""
    if fault.flaw in (Flaw.UNKNOWN, Flaw.CHOICE):
        return not arguments.doubt
    return fault.flaw is not Flaw.TYPE or arguments.is_release_known


def _fix(facts: Facts, fault: ArgumentFault) -> str:
    if fault.flaw is not Flaw.UNKNOWN:
        return fault.fix
    if fault.instead and (owned := refusal_of(fault.instead)):
        return f"The nearest flag is {fault.instead}, which the operator owns: {owned.partition(': ')[2]}."
    others = (profile.title for name, profile in PROFILES.items() if _is_only_in(name, facts, fault.flag))
    return f"It is a flag of {other}. {fault.fix}" if (other := next(others, None)) else fault.fix


def _is_only_in(engine: str, facts: Facts, flag: str) -> bool:
    is_foreign = engine != facts.setup.engine and not table_of(facts.setup.engine).releases_with(flag)
    return is_foreign and flag in table_of(engine).nearest(None).flags


def _locations(value: Any) -> Iterator[str]:
    """Find the places that a value names. A LoRA adapter is written as PATH, NAME=PATH or JSON."""
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _locations(each) if isinstance(each, str) else ()
    elif isinstance(value, str) and value.lstrip().startswith("{"):
        yield from (found[1] for key in _PATH_KEYS for found in re.finditer(rf'"{key}"\s*:\s*"([^"]*)"', value))
    elif isinstance(value, str):
        yield value.rpartition("=")[2]
