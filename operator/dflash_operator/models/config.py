"""Typed reading of a config.json that may hold anything."""

from collections.abc import Callable
from typing import Any

from dflash_operator.api.model import Json

_LARGEST = 2**31


class Config:
    """Reads dotted keys; of several, the first that is set. A wrong type reads as unset and is noted in `invalid`."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self.invalid: dict[str, str] = {}
        """The expected type of each key whose value is invalid."""
        self.known_keys: set[str] = set()

    def raw(self, key: str) -> Any:
        self.known_keys.add(key)
        value: Any = self.document
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def key(self, *keys: str) -> str | None:
        self.known_keys.update(keys)
        return next((key for key in keys if self.raw(key) is not None), None)

    def whole(self, *keys: str, least: int = 1, most: int = _LARGEST) -> int | None:
        expected = f"a whole number from {least}" + ("" if most == _LARGEST else f" to {most}")
        value: int | None = self._typed(keys, expected, lambda v: type(v) is int and least <= v <= most)
        return value

    def number(self, *keys: str) -> float | None:
        value: float | None = self._typed(keys, "a number above 0", lambda v: type(v) in (int, float) and 0 < v < 1e30)
        return value

    def flag(self, *keys: str) -> bool | None:
        value = self._typed(keys, "true or false", lambda v: v in (True, False))
        return None if value is None else bool(value)

    def text(self, *keys: str) -> str | None:
        value: str | None = self._typed(keys, "a string", lambda v: isinstance(v, str))
        return value

    def wholes(self, *keys: str) -> tuple[int, ...] | None:
        return self._list(keys, "a list of whole numbers", lambda v: type(v) is int and abs(v) <= _LARGEST)

    def texts(self, *keys: str) -> tuple[str, ...] | None:
        return self._list(keys, "a list of strings", lambda v: isinstance(v, str))

    def has_section(self, key: str) -> bool:
        return self._typed((key,), "an object", lambda v: isinstance(v, dict)) is not None

    def _list(self, keys: tuple[str, ...], expected: str, fits: Callable[[Any], bool]) -> tuple[Any, ...] | None:
        value = self._typed(keys, expected, lambda v: isinstance(v, list) and all(map(fits, v)))
        return None if value is None else tuple(value)

    def _typed(self, keys: tuple[str, ...], expected: str, fits: Callable[[Any], bool]) -> Any:
        if (key := self.key(*keys)) is None:
            return None
        if fits(value := self.raw(key)):
            return value
        self.invalid[key] = expected
        return None
