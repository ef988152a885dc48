"""Groups a list of arguments into flags and values by argparse's rules, and notes each fault on the way."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dflash_operator.api.model import Json
from dflash_operator.engines.flags.faults import ArgumentFault, Flaw
from dflash_operator.engines.flags.mistakes import mistake_in, tidied
from dflash_operator.engines.flags.table import Flag
from dflash_operator.engines.flags.values import ValueReader

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+|-[0-9]*[.][0-9]+")
_MOST_VALUES = {"?": 1, "*": sys.maxsize, "+": sys.maxsize}
_FROM_A_SHELL = re.compile(r"""'[^']*'|"[^"]*"|[\u2018\u201c].*[\u2019\u201d]|.*\s\\\s*""", re.DOTALL)
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass
class ArgumentReading:
    values: Json = field(default_factory=dict)
    """What the engine would use, by each flag's first name. Known keys of a JSON value are there as --flag.key."""
    faults: list[ArgumentFault] = field(default_factory=list)
    words: dict[str, list[str]] = field(default_factory=dict)
    """Each flag as it could have been written: by its first name, in full, and only its last use."""

    @property
    def spelt_out(self) -> tuple[str, ...]:
        return tuple(word for words in self.words.values() for word in words)

    def add(self, results: Iterable[tuple[str, Any] | ArgumentFault]) -> None:
        for result in results:
            if isinstance(result, ArgumentFault):
                self.faults.append(result)
            else:
                self.values[result[0]] = result[1]


class _Match(NamedTuple):
    names: list[str]
    """The flags that a word may mean."""
    value: str | None
    """The value that is part of the word."""


class ArgumentReader:
    def __init__(self, reader: ValueReader, arguments: Sequence[str]) -> None:
        self._reader, self._flags = reader, reader.known.flags
        self._rest = deque(reader.grammar.prepare(arguments))
        self._reading = ArgumentReading()

    def read(self) -> ArgumentReading:
        while self._rest:
            word = self._rest.popleft()
            match = self._match(word.text)
            try:
                if len(match.names) != 1:
                    raise mistake_in(word, match.names, self._reader)
                self._read_flag(match.names[0], match.value)
            except ArgumentFault as fault:
                self._reading.faults.append(fault)
                # What follows belongs to the faulty flag. It is not a second fault, and it may be a secret.
                self._take_while(lambda text: not text.startswith("--") and not self._looks_like_a_flag(text))
        return self._reading

    def _match(self, text: str) -> _Match:
        name, has_value, value = text.partition("=")
        if name in self._flags:
            return _Match([name], value if has_value else None)
        # With one dash, the name of a long flag would be read as a short flag and its value.
        if not re.match("--?[^-]", name) or f"-{name}" in self._flags:
            return _Match([], None)
        short = self._flags.get(text[:2])
        if short and short.takes != "0" and not any(each.startswith(text) for each in self._flags):
            return _Match([text[:2]], text[2:])
        return _Match([each for each in self._flags if each.startswith(name)], value if has_value else None)

    def _is_value(self, text: str) -> bool:
        is_plain = not text.startswith("-") or text == "-" or " " in text or bool(_NEGATIVE_NUMBER.fullmatch(text))
        return is_plain and not self._match(text).names

    def _looks_like_a_flag(self, text: str) -> bool:
        """Whether the word was meant as a flag, however it was damaged."""
        first = re.split(r"[\s=.]", tidied(text))[0]
        return first.replace("_", "-") in self._flags or bool(self._match(text).names)

    def _take_while(self, belongs: Callable[[str], bool], most: int = sys.maxsize) -> list[str]:
        taken: list[str] = []
        while self._rest and len(taken) < most and belongs(self._rest[0].text):
            taken.append(self._rest.popleft().text)
        return taken

    def _is_further_value(self, text: str) -> bool:
        return self._is_value(text) and not self._looks_like_a_flag(text) and text.strip() != "\\"

    def _read_flag(self, name: str, attached: str | None) -> None:
        flag = self._flags[name]
        if flag.refusal:
            raise self._reader.refused(flag.name, flag.name, flag.refusal)
        if flag.takes == "0":
            self._read_switch(flag, name, attached)
            return
        texts = self._take_values(flag) if attached is None else [attached]
        self._reading.words[flag.name] = [f"{flag.name}={texts[0]}"] if len(texts) == 1 else [flag.name, *texts]
        values = [self._value(flag, text) for text in texts]
        value = values[0] if flag.takes == "1" else values
        for key in [each for each in self._reading.values if each.startswith(f"{flag.name}.")]:
            del self._reading.values[key]
        self._reading.add([(flag.name, value), *self._reader.keys_of(flag.name, value, f"{flag.name}.")])

    def _read_switch(self, flag: Flag, name: str, attached: str | None) -> None:
        is_on = name not in flag.off
        self._reading.words[flag.name] = [flag.name if is_on else flag.off[0]]
        self._reading.values[flag.name] = is_on
        given = self._take_while(lambda text: text.lower() in _YES + _NO, 1) if attached is None else [attached]
        if given:
            opposite = next(iter(flag.off if is_on else flag.names), None)
            undone = f"Write {opposite} instead." if opposite else "Remove the flag and its value."
            fix = undone if given[0].lower() in _NO else f"Write {name} alone."
            raise ArgumentFault(Flaw.TYPE, flag.name, f"{name} is a switch, and takes no value.", fix)

    def _take_values(self, flag: Flag) -> list[str]:
        least = int(flag.takes) if flag.takes.isdigit() else int(flag.takes == "+")
        texts = self._take_while(self._is_value, least)
        if len(texts) < least:
            fix = f"Write {flag.name}=VALUE, or remove it."
            raise ArgumentFault(Flaw.VALUE, flag.name, f"{flag.name} lacks its value.", fix)
        return texts + self._take_while(self._is_further_value, _MOST_VALUES.get(flag.takes, 0) - least)

    def _value(self, flag: Flag, text: str) -> Any:
        if _FROM_A_SHELL.fullmatch(text):
            message = f"The value of {flag.name} has quotes or a backslash from a shell, but no shell reads it."
            raise ArgumentFault(Flaw.SHAPE, flag.name, message, "Remove them.")
        second = next((each for each in re.findall(r"\s(--[-\w]+)", text) if self._looks_like_a_flag(each)), None)
        if second and not set(text) & set('{["'):
            message = f"{flag.name} and {second} are in one list item."
            raise ArgumentFault(Flaw.SHAPE, flag.name, message, "Give each flag a list item of its own.")
        try:
            return self._reader.from_text(flag, text, flag.name)
        except ArgumentFault as fault:
            if fault.flaw is Flaw.CHOICE:
                self._reading.values[flag.name] = text  # A plugin may add it.
            else:
                del self._reading.words[flag.name]  # Other rules must not compute with it.
            raise
