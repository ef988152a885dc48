"""Works out what was meant by a word that is neither a known flag nor a flag's value."""

import re
import unicodedata
from collections.abc import Sequence

from dflash_operator.engines.flags.faults import ArgumentFault, Flaw, did_you_mean, is_a_name, nearest, span
from dflash_operator.engines.flags.grammar import Word
from dflash_operator.engines.flags.values import ValueReader


def mistake_in(word: Word, abbreviated: Sequence[str], reader: ValueReader) -> ArgumentFault:
    name = word.text.partition("=")[0]
    if abbreviated:
        fix = f"Write it in full, such as {' or '.join(abbreviated[:3])}."
        return ArgumentFault(Flaw.UNKNOWN, name, f"{name} is short for several flags of {reader.engine}.", fix)
    return _unknown(name, reader) if name.startswith("-") and is_a_name(name) else _malformed(word, reader)


def tidied(text: str) -> str:
    """Undo what a shell script or a word processor does to a flag."""
    visible = "".join(each for each in text if unicodedata.category(each) != "Cf")
    bare = visible.strip().strip("'\"\u2018\u2019\u201c\u201d\\,").strip()
    # A word processor makes one dash of two hyphens.
    return re.sub("[\u2010-\u2015\u2212]", "-", re.sub("^[\u2013\u2014](?=[a-z]{4})", "--", bare))


def _unknown(name: str, reader: ValueReader) -> ArgumentFault:
    usable = [each for each, flag in reader.known.flags.items() if not flag.refusal]
    if releases := reader.table.releases_with(name):
        close = nearest(name, usable, cutoff=0.85)
        fix = did_you_mean(close, f"remove it, or use {reader.title} {span(releases)}")
    else:
        close = nearest(f"--{name.lstrip('-').replace('_', '-')}", usable)
        fix = did_you_mean(close, "remove it")
    return ArgumentFault(Flaw.UNKNOWN, name, f"{reader.engine} has no flag {name}.", fix, close)


def _malformed(word: Word, reader: ValueReader) -> ArgumentFault:
    where = f"Item {word.position} of engine.extraArgs"
    first, *others = re.split(r"\s+", tidied(word.text).partition("=")[0])
    meant = next((each for each in (first, f"-{first}", f"--{first}") if each in reader.known.flags), first)
    if not (is_a_name(meant) and (meant.startswith("--") or meant in reader.known.flags)):
        fix = "Remove it, or put it after a flag that takes it. Only a list flag with no '=' takes several values."
        return ArgumentFault(Flaw.SHAPE, "", f"{where} is neither a flag nor a flag's value.", fix)
    if others:
        message = f"{where} holds {meant} and more, which the engine reads as one word."
        fix = f"Write {meant}=VALUE, or give the flag and each value a list item of its own."
    else:
        message = f"{where} is not read as {meant}: it has a wrong or missing dash, a space, quotes or a backslash."
        fix = f"Write {meant} with plain hyphens, and nothing around it."
    return ArgumentFault(Flaw.SHAPE, meant, message, fix)
