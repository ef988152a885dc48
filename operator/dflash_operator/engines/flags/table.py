"""The flags of an engine's releases. A table is a JSON file beside this one, and is read on first use."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Literal

from dflash_operator.api.model import Json
from dflash_operator.engines.profile import Release, parse_release

ValueType = Literal["text", "bool", "int", "count", "float", "json", "object", "json_or_text"]


@dataclass(frozen=True)
class Flag:
    """A flag, or a key of a flag's JSON value, which is named --flag.key."""

    names: Sequence[str]
    off: Sequence[str] = ()
    """The names that turn a switch off."""
    takes: str = "1"
    """How many values: a number, or ?, * or + as in argparse."""
    type: ValueType = "text"
    nullable: bool = False
    """Whether None and an empty value mean that it is not set."""
    choices: Sequence[str] = ()
    ignores: Sequence[Literal["case", "dashes"]] = ()
    """The differences with which a value still matches a choice."""
    bounds: Mapping[str, float] = field(default_factory=dict)
    """Limits by their sign, such as >=."""
    refusal: str | None = None
    """The engine's advice, if it knows the flag only to refuse it."""

    @property
    def name(self) -> str:
        return self.names[0]


@dataclass(frozen=True)
class ReleaseFlags:
    """One release's flags by each of their names."""

    release: Release
    flags: Mapping[str, Flag]
    keys: Mapping[str, Mapping[str, Flag]]
    """For a JSON value that may hold only certain keys, those keys."""


class FlagTable:
    """A row holds for the releases from its `since` to its `until`. Either is left out at the table's end."""

    def __init__(self, document: Json) -> None:
        self.releases = [_release(version) for version in document["releases"]]
        self._rows: list[Json] = document["flags"]
        self._by_release: dict[Release, ReleaseFlags] = {}

    def rows(self, release: Release) -> Iterator[Json]:
        for row in self._rows:
            if self._holds(row, release):
                yield {key: value for key, value in row.items() if key not in ("since", "until")}

    def nearest(self, release: Release | None) -> ReleaseFlags:
        """Return the release's flags. For one that is not in the table, the last before it stands in."""
        earlier = [each for each in self.releases if release is None or each <= release]
        chosen = earlier[-1] if earlier else self.releases[0]
        if chosen not in self._by_release:
            self._by_release[chosen] = _index(chosen, [Flag(**row) for row in self.rows(chosen)])
        return self._by_release[chosen]

    def choices(self, name: str, release: Release | None) -> Sequence[str]:
        return self.nearest(release).flags[name].choices

    def releases_with(self, name: str, choice: str | None = None) -> list[Release]:
        named = (row for row in self._rows if name in (*row["names"], *row.get("off", ())) and "refusal" not in row)
        rows = [row for row in named if choice is None or choice in row.get("choices", ())]
        return [release for release in self.releases if any(self._holds(row, release) for row in rows)]

    @staticmethod
    def _holds(row: Json, release: Release) -> bool:
        has_begun = "since" not in row or _release(row["since"]) <= release
        return has_begun and ("until" not in row or release <= _release(row["until"]))


@functools.cache
def table_of(engine: str) -> FlagTable:
    return FlagTable(json.loads(resources.files(__package__).joinpath(f"{engine}.json").read_bytes()))


def _index(release: Release, rows: Sequence[Flag]) -> ReleaseFlags:
    flags: dict[str, Flag] = {}
    keys: dict[str, dict[str, Flag]] = {}
    for row in rows:
        parent, _, key = row.name.rpartition(".")
        if parent:
            keys.setdefault(parent, {})[key] = row
        else:
            flags |= dict.fromkeys((*row.names, *row.off), row)
    return ReleaseFlags(release, flags, keys)


def _release(version: str) -> Release:
    return parse_release(version) or (0, 0, 0)
