"""An engine's arguments, grouped into options that are taken out one by one. What remains has no field of its own."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dflash_operator.engines.base import flag_of
from dflash_operator.engines.counts import parse_count


class OptionError(Exception):
    """The engine would refuse an option. The message never quotes its value."""


@dataclass
class Option:
    name: str
    """As it was written. It may go on with a key of a JSON value, as in --flag.key."""
    values: list[str] = field(default_factory=list)

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def words(self) -> list[str]:
        joins = len(self.values) == 1 and self.name.startswith("--")
        return [f"{self.name}={self.values[0]}"] if joins else [self.name, *self.values]


@dataclass
class GivenOptions:
    remaining: list[Option]
    count_units: Mapping[str, int]

    def take(self, *flags: str) -> list[Option]:
        taken = [each for each in self.remaining if each.flag in flags]
        self.remaining = [each for each in self.remaining if each.flag not in flags]
        return taken

    def peek(self, *flags: str) -> list[str]:
        """Return the values of the last of these flags, which is the one that an engine uses."""
        return next((each.values for each in reversed(self.remaining) if each.flag in flags), [])

    def has(self, *flags: str) -> bool:
        return any(each.flag in flags for each in self.remaining)

    def take_text(self, *flags: str) -> str | None:
        if not (taken := self.take(*flags)):
            return None
        if len(taken[-1].values) != 1:
            raise OptionError(f"{taken[-1].flag} has {len(taken[-1].values)} values: give it one, and check the quotes")
        return taken[-1].values[0]

    def take_number(self, *flags: str) -> int | None:
        text = self.take_text(*flags)
        return None if text is None else self.number(flags[0], text)

    def number(self, flag: str, text: str) -> int:
        with contextlib.suppress(ValueError):
            if (count := parse_count(text, self.count_units)) >= 0:
                return count
        raise OptionError(f"{flag} is not a number: write one such as 8")

    def add(self, flag: str, value: object) -> None:
        self.remaining.append(Option(flag, [str(value)]))


def in_full(name: str, flags: Sequence[str]) -> str:
    """Spell out an abbreviation of one of the flags, as argparse does."""
    longer = {flag for flag in flags if flag.startswith(flag_of(name))}
    return longer.pop() if len(longer) == 1 and name.startswith("--") and "." not in name else name
