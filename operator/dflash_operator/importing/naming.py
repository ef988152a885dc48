"""Names the new resources. Each name is also that of a Service, which must not exist yet."""

import itertools
import re
from collections.abc import Set

from dflash_operator.importing.workload import CannotImportError, Notes

_LONGEST = 63


class ResourceNames:
    def __init__(self, chosen: str | None, services: Set[str]) -> None:
        if chosen is not None and chosen != _as_name(chosen):
            raise CannotImportError(
                f"--name takes up to {_LONGEST} lower-case letters, digits and '-', from a letter on"
            )
        self._chosen, self._services = chosen, services
        self._taken: set[str] = set()

    def like(self, wish: str, notes: Notes) -> str:
        name = self._chosen or _as_name(wish)
        if name in self._services and self._chosen:
            raise CannotImportError(
                f"the file has a Service named {name}, and the resource needs its own: change --name"
            )
        if name in self._services:
            notes.changed(f"The name ends in -dflash, since the resource gets a Service, and {name} is taken.")
            name = _with_suffix(name, "dflash")
        numbered = (_with_suffix(name, str(number)) for number in itertools.count(2))
        name = next(each for each in itertools.chain([name], numbered) if each not in {*self._taken, *self._services})
        self._taken.add(name)
        return name


def _as_name(text: str) -> str:
    name = re.sub("[^a-z0-9]+", "-", text.lower()) if not re.fullmatch("[-a-z0-9]+", text) else text
    name = name.strip("-")
    return (name if name[:1].isalpha() else f"model-{name}")[:_LONGEST].rstrip("-")


def _with_suffix(name: str, suffix: str) -> str:
    return f"{name[: _LONGEST - len(suffix) - 1]}-{suffix}"
