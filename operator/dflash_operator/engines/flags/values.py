"""Holds one value to its flag's type, choices and bounds, and a JSON value to its keys."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from dflash_operator.engines.counts import COUNT, parse_count
from dflash_operator.engines.flags.faults import ArgumentFault, Flaw, did_you_mean, is_a_name, nearest, span
from dflash_operator.engines.flags.grammar import Grammar
from dflash_operator.engines.flags.table import Flag, FlagTable, ReleaseFlags
from dflash_operator.engines.profile import spell

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_BOUND_WORDS = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}
_TYPE_WORDS = {"bool": "true or false", "int": "a whole number", "count": "a whole number", "float": "a number"}
_KEY_TYPES = {"bool": bool, "int": int, "float": float}
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_MOST_LISTED_CHOICES = 16


@dataclass(frozen=True)
class ValueReader:
    """Reads values for one release. `shown` is always the flag's or the key's name as a message should give it."""

    title: str
    grammar: Grammar
    table: FlagTable
    known: ReleaseFlags

    @property
    def engine(self) -> str:
        return f"{self.title} {spell(self.known.release)}"

    def from_text(self, flag: Flag, text: str, shown: str) -> Any:
        flag = self._corrected(flag)
        if flag.nullable and text in ("", "None"):
            return None
        if flag.type in ("json", "object") or (flag.type == "json_or_text" and text.strip().startswith("{")):
            return self._json(flag, text, shown)
        parsers: dict[str, Callable[[str], Any]] = {"int": int, "float": float, "count": self.count}
        try:
            value = parsers.get(flag.type, str)(text)
        except ValueError:
            raise self._wrong_type(flag, text, shown) from None
        return self._within_limits(flag, value, shown)

    def from_json(self, flag: Flag, value: Any, shown: str) -> Any:
        """Read a key's value, which the engine gives to pydantic."""
        if value is None:
            return None
        if refusal := self._corrected(flag).refusal:
            raise self.refused(flag.name, shown, refusal)
        try:
            typed = TypeAdapter(_KEY_TYPES[flag.type]).validate_python(value) if flag.type in _KEY_TYPES else value
        except ValueError:
            raise self._wrong_type(flag, str(value), shown) from None
        return self._within_limits(flag, typed, shown)

    def keys_of(self, parent: str, value: Any, prefix: str) -> Iterator[tuple[str, Any] | ArgumentFault]:
        """Read the keys of a JSON value, at any depth at which they are known. Yield their full names and values."""
        known = self.known.keys.get(parent, {})
        for key, inner in value.items() if known and isinstance(value, dict) else ():
            if key in known:
                try:
                    yield known[key].name, self.from_json(known[key], inner, prefix + key)
                except ArgumentFault as fault:
                    yield fault
                yield from self.keys_of(known[key].name, inner, f"{prefix}{key}.")
            else:
                yield self.unknown_key(f"{parent}.{key}", key, list(known), prefix)

    def unknown_key(self, name: str, key: str, known: list[str], prefix: str) -> ArgumentFault:
        shown = prefix + key if is_a_name(key) else f"A key of {prefix[:-1]}"
        if releases := self.table.releases_with(name):
            fix = f"Remove it, or use {self.title} {span(releases)}."
        else:
            fix = did_you_mean(nearest(key, known), "remove it")
        return ArgumentFault(Flaw.UNKNOWN, name, f"{shown} is unknown to {self.engine}.", fix)

    def refused(self, name: str, shown: str, advice: str) -> ArgumentFault:
        return ArgumentFault(Flaw.UNKNOWN, name, f"{self.engine} does not start with {shown}.", f"Remove it: {advice}.")

    def count(self, text: str) -> int:
        return parse_count(text, self.grammar.count_units)

    def _corrected(self, flag: Flag) -> Flag:
        return replace(flag, **self.grammar.corrections.get(flag.name, {}))

    def _json(self, flag: Flag, text: str, shown: str) -> Any:
        try:
            value = json.loads(self._with_counts_expanded(text) if flag.type == "object" else text)
        except (ValueError, RecursionError) as error:
            where = f" ({error.msg}, at character {error.pos + 1})" if isinstance(error, json.JSONDecodeError) else ""
            fix = "Write the JSON in one list item, with double quotes and a lower-case true, false and null."
            raise ArgumentFault(Flaw.VALUE, flag.name, f"{shown} is not valid JSON{where}.", fix) from None
        if flag.type == "object" and not isinstance(value, dict):
            fix = f'Write it as {{"key": value}}, or as {shown}.key=value.'
            raise ArgumentFault(Flaw.TYPE, flag.name, f"{shown} is not a JSON object.", fix)
        return value

    def _with_counts_expanded(self, text: str) -> str:
        def expanded(found: re.Match[str]) -> str:
            return str(self.count(found[0])) if found[2] in self.grammar.count_units else found[0]

        return re.sub(rf"{_JSON_STRING}|\b{COUNT}\b", expanded, text)

    def _wrong_type(self, flag: Flag, text: str, shown: str) -> ArgumentFault:
        wanted, units = _TYPE_WORDS[flag.type], ", ".join(self.grammar.count_units)
        if _is_fraction(flag) and (percent := re.fullmatch(r"([0-9]{1,2}([.][0-9]{1,4})?|100) ?%", text)):
            message = f"{shown} is {text}, but it is a fraction."
            return ArgumentFault(Flaw.VALUE, flag.name, message, _as_fraction(percent[1]))
        if "$" in text:
            fix = "Write the value itself: variables are not expanded."
        else:
            fix = f"Write {wanted}, " + (f"which may end in {units}." if flag.type == "count" else "with no unit.")
        return ArgumentFault(Flaw.TYPE, flag.name, f"{shown} is not {wanted}, which {self.engine} needs.", fix)

    def _within_limits(self, flag: Flag, value: Any, shown: str) -> Any:
        if flag.choices:
            return self._choice(flag, str(value), shown)
        is_number = isinstance(value, int | float)
        if not is_number or all(_COMPARISONS[sign](value, bound) for sign, bound in flag.bounds.items()):
            return value
        allowed = " and ".join(f"{_BOUND_WORDS[sign]} {bound:.12g}" for sign, bound in flag.bounds.items())
        fix = _as_fraction(str(value)) if _is_fraction(flag) and 1 < value <= 100 else f"Write a number {allowed}."
        flaw = Flaw.VALUE if _is_fraction(flag) else Flaw.TYPE
        given = str(value).removesuffix(".0")[:20]
        raise ArgumentFault(flaw, flag.name, f"{shown} is {given}, but it must be {allowed}.", fix)

    def _choice(self, flag: Flag, text: str, shown: str) -> str:
        if found := next((each for each in flag.choices if _folded(flag, each) == _folded(flag, text)), None):
            return found
        # Only a value that is near a choice is quoted: any other may be a secret in the wrong place.
        releases, close = self.table.releases_with(flag.name, text), nearest(text, flag.choices, cutoff=0.6)
        given = f"is {text}, which" if releases or (close and is_a_name(text)) else "has a value that"
        listed = f"one of {', '.join(flag.choices[:_MOST_LISTED_CHOICES])}"
        listed += " and others" if flag.choices[_MOST_LISTED_CHOICES:] else ""
        fix = did_you_mean(close, f"write {listed}")
        if releases:
            fix = f"Use {self.title} {span(releases)}, or write {listed}."
        raise ArgumentFault(Flaw.CHOICE, flag.name, f"{shown} {given} {self.engine} does not take.", fix)


def _folded(flag: Flag, text: str) -> str:
    text = text.lower() if "case" in flag.ignores else text
    return text.replace("-", "_") if "dashes" in flag.ignores else text


def _is_fraction(flag: Flag) -> bool:
    return flag.type == "float" and 1 in (flag.bounds.get("<"), flag.bounds.get("<="))


def _as_fraction(percent: str) -> str:
    return f"Write {float(percent) / 100:g} for {float(percent):g} %."
