"""A monitor over pods that are only counters, with a clock of its own."""

from datetime import UTC, datetime, timedelta

from dflash_operator.api.monitor import MonitorSpec, MonitorStatus
from dflash_operator.monitor.pods import PodListing, SelectedPod
from dflash_operator.monitor.scene import Scene
from dflash_operator.monitor.status import monitor_events, monitor_status
from dflash_operator.monitor.watch import TemplateWatch, floors_for
from dflash_operator.probe.pages import EnginePage
from tests.invalid_monitors import SELECTOR
from tests.unit.guard.engines import Engine


class Rig:
    def __init__(self, **spec):
        self.now, self.generation = datetime(2026, 1, 1, tzinfo=UTC), 0
        self.pods, self.engines, self.pages = {}, {}, {}
        self.status, self.events, self.is_cut_short = MonitorStatus(), [], False
        self.edit(**spec)

    def edit(self, **spec):
        self.spec, self.generation = MonitorSpec.model_validate(SELECTOR | spec), self.generation + 1
        self.restart()

    def restart(self):
        self.watches = {}
        self.reconcile()

    def add(self, name, template="one", workload="Deployment/qwen", page=None, **fields):
        """Add a pod, which answers with `page` if it has one, and otherwise as an engine."""
        usual = {"ready": True, "url": "http://127.0.0.1:1", "declares_port": True, "started_at": self.now}
        self.pods[name] = SelectedPod(name, template, workload, self.now, "gpu-1", **usual | fields)
        self.engines[name], self.pages[name] = Engine(), page
        self.serve(1)

    def remove(self, name):
        del self.pods[name]
        self.reconcile()

    def serve(self, rounds, **lengths):
        for _ in range(rounds):
            self.reconcile()
            self.now += timedelta(seconds=5)
            for name, length in lengths.items():
                self.engines[name].serve(1, length)
            for watch in self.watches.values():
                watch.record([(pod, self._page(name)) for name, pod in watch.targets.items()], self.now.timestamp())
        self.reconcile()

    def reconcile(self):
        listing = PodListing(tuple(self.pods.values()), self.is_cut_short)
        groups = listing.by_template()
        self.watches = {name: self.watches.get(name) or TemplateWatch(floors_for(self.spec)) for name in groups}
        for name, watch in self.watches.items():
            watch.follow(groups[name])
        readings = {name: watch.reading for name, watch in self.watches.items()}
        status = monitor_status(Scene(self.generation, self.spec, self.status, listing, readings, self.now))
        self.events += monitor_events(self.status, status)
        self.status = MonitorStatus.model_validate(status.to_json())
        assert sum(map(self.status.holds, ("Ready", "Reconciling", "Stalled"))) == 1

    def says(self, kind, status, reason):
        condition = self.status.condition(kind)
        assert (condition.status, condition.reason) == (status, reason), condition.message
        return condition.message

    @property
    def warnings(self):
        return [event.reason for event in self.events if event.warning]

    def _page(self, name):
        return self.pages[name] or EnginePage("vllm", self.engines[name].sample)
