"""The metrics that show what an engine is doing, apart from how well it drafts. The guard works without any of them."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Selector:
    """Some series of one metric, and the field of the guard's `Activity` that is their sum."""

    field: str
    name: str
    label: str = ""
    values: tuple[str, ...] = ("",)
    """The values of `label` that count. A missing label is empty, as in PromQL."""

    def takes(self, labels: Mapping[str, str]) -> bool:
        return labels.get(self.label, "") in self.values
