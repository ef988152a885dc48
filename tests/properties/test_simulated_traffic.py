"""The guard on noisy traffic: a small, seeded share of what the benchmark runs."""

import random
import statistics
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.guard import shapes
from benchmarks.guard.measure import GOALS, GUARD, Experiment
from benchmarks.guard.rules import FixedWindow, Guard, scrapes_of
from benchmarks.guard.traffic import DAY, Traffic, simulate
from dflash_operator.guard.floors import floors_of
from dflash_operator.guard.watch import Watch
from tests.unit.guard.engines import COLLAPSED, SAGGED, SOUND, Fleet


@pytest.mark.parametrize(
    ("per_minute", "pods", "floors", "counted_at_end"),
    [
        (0.5, 1, (2.5, None), False),
        (6, 1, (2.5, None), False),
        (120, 1, (2.5, None), False),
        (6, 1, (1, 0.1), True),
        (120, 3, (2.5, None), False),
    ],
)
def test_the_goals_are_met(per_minute, pods, floors, counted_at_end):
    healthy = Traffic(per_minute, DAY / 2, SOUND, counted_at_end=counted_at_end, restarts_a_day=4)
    outcome = Experiment(healthy, pods, seeds=[1], falls_a_seed=15).run(Guard(floors_of(*floors)))[GUARD]

    assert outcome.false_alarms == 0
    assert [goal.is_met(delay) for goal, delay in zip(GOALS, outcome.delays, strict=True)] == [True, True]


@pytest.mark.parametrize("shape", shapes.SHAPES, ids=lambda shape: shape.name)
def test_unusual_traffic_raises_no_false_alarm_and_hides_no_fault(shape):
    guard = shapes.guard_for(shape, 2.5, with_activity=True)

    assert not (shape.has_a_healthy_run and shapes.false_alarms(shape, guard, seeds=[1], days=0.25))
    assert statistics.median(shapes.delays(shape, guard, seeds=[1], faults=3)) <= shape.within


def test_the_simulated_counters_add_up_to_the_traffic():
    traffic = Traffic(60, DAY / 4, SOUND, restarts_a_day=0)
    running, at_end = (
        simulate(replace(traffic, counted_at_end=flag), np.random.default_rng(1)) for flag in (False, True)
    )
    requests, drafts, accepted = running.totals[-1]

    assert requests == pytest.approx(60 * 360, rel=0.02)
    assert (drafts + accepted) / requests == pytest.approx(250 * np.exp(0.5), rel=0.03)
    assert at_end.totals[-1] == pytest.approx(running.totals[-1], rel=0.01)
    assert running.answered.mean() == pytest.approx(0.98, abs=0.01)


def test_a_fixed_window_alarms_once_a_window_after_a_fall():
    traffic = Traffic(600, 1200, SOUND, falls_at=600, falls_to=COLLAPSED, restarts_a_day=0)
    pods = [simulate(traffic, np.random.default_rng(1))]

    assert list(FixedWindow(2.5, seconds=120, every=120).alarms(pods)) == [720, 840, 960, 1080, 1200]


@pytest.mark.parametrize("length", [COLLAPSED, SAGGED])
@pytest.mark.parametrize(("bad", "pods", "blamed"), [(1, 2, "pod 0"), (1, 4, "pod 0"), (2, 2, "revision")])
def test_the_blame_nearly_always_falls_rightly(bad, pods, blamed, length):
    def first_verdict(seed):
        generator, watch = np.random.default_rng(seed), Watch(floors_of(2.5, None))
        healthy = Traffic(12, 1200, SOUND, restarts_a_day=0)
        fallen = replace(healthy, falls_at=200, falls_to=length)
        traces = [simulate(fallen if pod < bad else healthy, generator) for pod in range(pods)]
        for time, *scrapes in zip(traces[0].times, *map(scrapes_of, traces), strict=True):
            if watch.record({f"pod {number}": scrape for number, scrape in enumerate(scrapes)}, time):
                return "revision"
            if watch.bad_pods:
                return next(iter(watch.bad_pods))
        return None

    assert [first_verdict(seed) for seed in range(20)].count(blamed) >= 18


@pytest.mark.parametrize("interval", [0.2, 5])
@pytest.mark.parametrize("length", [1.05, 1.15])
def test_one_client_finds_a_collapse_under_the_default_threshold_in_about_twenty_requests(length, interval):
    def requests_until_breach(seed):
        generator, fleet = random.Random(seed), Fleet(length=1.5, interval=interval)
        engine, clock = fleet.engines["a"], 0
        for step in range(1, 100 * 110):
            engine.draft(1, 1 + (generator.random() < length - 1), finished=int(step % 110 == 0))
            clock += 0.035
            if clock >= fleet.now:
                fleet.scrape()
            if fleet.breaches:
                break
        return engine.counters.requests

    assert statistics.median(map(requests_until_breach, range(7))) <= 20
