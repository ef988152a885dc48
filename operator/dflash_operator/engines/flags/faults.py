"""What can be wrong with an argument, and how to say it without quoting what may be a secret."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from dflash_operator.engines.profile import Release, spell


class Flaw(Enum):
    UNKNOWN = auto()
    """A flag or a key that the release lacks."""
    CHOICE = auto()
    TYPE = auto()
    """A value of the wrong type or past a bound, or any value for a switch."""
    VALUE = auto()
    """A value that no release would take."""
    SHAPE = auto()
    """A list item that is neither a flag nor a value."""


@dataclass(unsafe_hash=True)
class ArgumentFault(Exception):
    flaw: Flaw
    flag: str
    message: str
    fix: str
    instead: str | None = None
    """The flag that the fix suggests."""


def nearest(word: str, known: Collection[str], cutoff: float = 0.75) -> str | None:
    by_folded = {each.lower(): each for each in sorted(known)}
    found = difflib.get_close_matches(word[:100].lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[found[0]] if found else None


def did_you_mean(close: str | None, otherwise: str) -> str:
    return f"Did you mean {close}? If not, {otherwise}." if close else f"{otherwise[0].upper()}{otherwise[1:]}."


def is_a_name(text: str) -> bool:
    """Whether the text has the look of a flag's or a key's name, and so may be shown."""
    return bool(re.fullmatch(r"-{0,3}[A-Za-z][-\w.+]{0,79}", text, re.ASCII))


def span(releases: Sequence[Release]) -> str:
    return spell(releases[0]) + (f" to {spell(releases[-1])}" if releases[1:] else "")
