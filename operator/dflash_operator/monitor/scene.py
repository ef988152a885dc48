"""All that a monitor's status is derived from."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from dflash_operator.api.monitor import MonitorSpec, MonitorStatus
from dflash_operator.monitor.pods import PodListing, SelectedPod
from dflash_operator.monitor.watch import PodReading, TemplateReading


@dataclass(frozen=True)
class Scene:
    generation: int
    spec: MonitorSpec
    previous: MonitorStatus
    """It is also the monitor's memory of pods that are gone, and of what an earlier operator found."""
    listing: PodListing
    readings: Mapping[str, TemplateReading]
    """By template hash."""
    now: datetime

    @property
    def spec_has_changed(self) -> bool:
        return self.generation != self.previous.observed_generation

    def reading(self, template: str) -> TemplateReading:
        return self.readings.get(template) or TemplateReading()

    def reading_of(self, pod: SelectedPod) -> PodReading | None:
        return self.reading(pod.template).pods.get(pod.name)
