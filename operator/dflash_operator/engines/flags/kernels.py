"""Which attention backends, KV caches, dtypes and quantizations run together, and on which GPUs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dflash_operator.api.model import Json
from dflash_operator.engines.profile import Release

Aspect = Literal["backend", "backend_version", "kv_dtype", "dtype", "quantization", "checkpoint", "model_type"]

# Compute capabilities, times ten.
HOPPER = range(90, 100)
SM100 = range(100, 110)
SM120 = range(120, 130)
NEVER = ()


def from_capability(least: int) -> tuple[range]:
    return (range(least, 1000),)


class Selected(NamedTuple):
    value: str
    by: str
    """The flag or option that selects it, or a phrase."""


Kernels = Mapping[Aspect, Selected]


def selected(values: Json, **sources: tuple[str, ...]) -> dict[Aspect, Selected]:
    """For each aspect, take the first of its flags that is set to something other than auto."""
    found: dict[str, Selected] = {}
    for aspect, flags in sources.items():
        for flag in flags:
            if values.get(flag) not in (None, "auto"):
                found.setdefault(aspect, Selected(str(values[flag]), flag))
    return found  # type: ignore[return-value]


@dataclass(frozen=True)
class Limit:
    when: Mapping[Aspect, Collection[str | None]]
    """It applies if each aspect has one of these values. None means that it is not selected."""
    runs_on: tuple[range, ...]
    fix: str
    since: Release = (0, 0, 0)
    before: Release | None = None

    def applies(self, kernels: Kernels, release: Release) -> bool:
        values = {aspect: each.value for aspect, each in kernels.items()}
        is_in_force = self.since <= release and (self.before is None or release < self.before)
        return is_in_force and all(values.get(aspect) in among for aspect, among in self.when.items())

    def allows(self, capability: int | None) -> bool:
        """A GPU that is not known may be any that the limit allows."""
        return any(capability is None or capability in each for each in self.runs_on)
