"""The little that a monitor keeps of the pods that it selects."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

MOST_PODS = 200


@dataclass(frozen=True, slots=True)
class SelectedPod:
    name: str
    template: str
    workload: str
    created_at: datetime
    node: str | None = None
    ready: bool = False
    url: str | None = None
    """None if it has no address yet, or lacks the port."""
    declares_port: bool = False
    has_probe: bool = True
    """Without one, a pod is ready while its engine still loads."""
    started_at: datetime | None = None
    crash: str | None = None
    """How its engine last ended, if that has happened several times."""


class PodListing(NamedTuple):
    pods: tuple[SelectedPod, ...] = ()
    is_cut_short: bool = False
    """Whether more than MOST_PODS match."""

    def by_template(self) -> dict[str, list[SelectedPod]]:
        groups: dict[str, list[SelectedPod]] = {}
        for pod in self.pods:
            groups.setdefault(pod.template, []).append(pod)
        return groups
