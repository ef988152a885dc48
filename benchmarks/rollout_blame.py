"""`python -m benchmarks.rollout_blame`: how often a monitor says that acceptance fell with a rollout, in simulation."""

import argparse
from datetime import UTC, datetime, timedelta

import numpy as np

from benchmarks.guard.rules import scrapes_of
from benchmarks.guard.traffic import Traffic, simulate
from dflash_operator.api.monitor import MonitorSpec, MonitorStatus
from dflash_operator.guard.counters import Sample
from dflash_operator.monitor.pods import PodListing, SelectedPod
from dflash_operator.monitor.scene import Scene
from dflash_operator.monitor.status import monitor_status
from dflash_operator.monitor.watch import TemplateWatch, floors_for
from dflash_operator.probe.pages import EnginePage

LENGTH_BEFORE = 3.5

_REQUESTS = 90
_SPEC = MonitorSpec.model_validate({"selector": {"matchLabels": {"app": "any"}}})


def share_blamed(per_minute: float, length_after: float, runs: int) -> float:
    """Return the share of rollouts from LENGTH_BEFORE to `length_after` that are said to have lowered acceptance."""
    blamed = 0
    for seed in range(runs):
        status, random = MonitorStatus(), np.random.default_rng(seed)
        for day, length in enumerate((LENGTH_BEFORE, length_after)):
            traffic = Traffic(per_minute, 60 + 60 * _REQUESTS / per_minute, length, restarts_a_day=0)
            status = _serve(status, datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day), traffic, random)
        blamed += bool((effect := status.templates[0].rollout) and effect.fell)
    return blamed / runs


def _serve(status: MonitorStatus, began: datetime, traffic: Traffic, random: np.random.Generator) -> MonitorStatus:
    pod = SelectedPod("pod", began.isoformat(), "Deployment/any", began, ready=True, url="simulated")
    trace, watch = simulate(traffic, random), TemplateWatch(floors_for(_SPEC))
    watch.follow([pod])
    for time, scrape in zip(trace.times.tolist(), scrapes_of(trace, with_activity=True), strict=True):
        watch.record([(pod, EnginePage("vllm", scrape) if isinstance(scrape, Sample) else scrape)], time)
    return monitor_status(Scene(1, _SPEC, status, PodListing((pod,)), {pod.template: watch.reading}, began))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs, lengths = parser.parse_args().runs, (LENGTH_BEFORE, 2.6, 1.9, 1.16)
    print(
        f"| Requests a minute | {' | '.join(f'{LENGTH_BEFORE} to {each}' for each in lengths)} |\n|---|---|---|---|---|"
    )
    for rate in (6, 120):
        print(f"| {rate} | {' | '.join(f'{share_blamed(rate, each, runs):.1%}' for each in lengths)} |")
