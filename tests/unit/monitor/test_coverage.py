"""What a monitor makes of pods that are not sound, ready engines."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample
from dflash_operator.probe.pages import EnginePage, OtherPage
from tests.unit.guard.engines import COLLAPSED, SOUND
from tests.unit.monitor.rig import Rig

REFUSED, ROUTER = FailedScrape("cannot connect (Connection refused)"), OtherPage("its metrics are not an engine's")
PLAIN = EnginePage("vllm", Sample(Counters(), speculating=False))


@pytest.fixture
def rig():
    return Rig()


@pytest.mark.parametrize(
    "other",
    [{"page": ROUTER}, {"url": None}, {"page": REFUSED, "declares_port": False}],
    ids=["a router", "no such port", "a worker that serves nothing"],
)
def test_a_pod_that_is_no_engine_is_skipped_and_named(rig, other):
    rig.add("engine")
    rig.add("other", **other)
    rig.serve(31, engine=COLLAPSED)
    assert "skipped, such as other: " in rig.says("Guarded", "True", "Scraping")
    assert rig.warnings == ["LowAcceptanceLength"]


def test_with_no_engine_at_all_it_is_stalled_with_one_event(rig):
    rig.add("router", page=ROUTER)
    assert "router: its metrics are not an engine's" in rig.says("Stalled", "True", "NoEngine")
    assert (rig.status.phase, rig.warnings) == ("Blind", ["NoEngine"])


def test_it_waits_for_its_first_pod_but_not_after_a_scale_to_zero(rig):
    rig.says("Reconciling", "True", "NoPodsMatch")
    rig.add("engine", ready=False)
    rig.says("Reconciling", "True", "NoReadyPod")
    rig.add("engine")
    rig.add("router", "other", "Deployment/router", ROUTER)
    rig.remove("engine")
    rig.says("Ready", "True", "NoPods")
    assert (rig.status.acceptance, rig.warnings) == (None, [])


def test_a_rollout_that_turns_the_metrics_off_is_no_scale_to_zero(rig):
    rig.add("old")
    rig.add("new", "two", page=OtherPage("it has no /metrics"))
    rig.remove("old")
    rig.says("Guarded", "False", "NoEngine")


@pytest.mark.parametrize("page", [REFUSED, ROUTER])
def test_an_engine_that_stops_answering_is_reported_also_after_a_restart(rig, page):
    rig.add("a")
    rig.add("b")
    rig.pages["b"] = page
    rig.serve(3)
    rig.says("Guarded", "True", "Scraping")
    rig.serve(1)
    assert "cannot read pod b: " in rig.says("Guarded", "False", "ScrapeFailed")
    rig.says("Ready", "True", "Watching")
    rig.pages["b"] = REFUSED
    rig.restart()
    rig.serve(5)
    rig.pages["b"] = None
    rig.serve(1)
    assert [event.reason for event in rig.events][-2:] == ["ScrapeFailed", "ScrapeRecovered"]
    assert rig.warnings == ["ScrapeFailed"]


def test_a_pod_with_no_probe_gets_time_to_load(rig):
    rig.add("engine", page=REFUSED, has_probe=False)
    rig.serve(10)
    assert "may still be loading: cannot connect" in rig.says("Reconciling", "True", "NoReadyPod")
    rig.now += timedelta(minutes=30)
    rig.serve(1)
    rig.says("Stalled", "True", "ScrapeFailed")


def test_engines_that_do_not_speculate_are_no_fault(rig):
    rig.add("plain", page=PLAIN)
    rig.serve(10)
    rig.says("Guarded", "True", "NoSpeculation")
    rig.add("other", "two", "Deployment/other", EnginePage("sglang", Sample(Counters())))
    assert "do not speculate, such as plain" in rig.says("Guarded", "True", "Scraping")
    assert (rig.status.engine, rig.warnings) == ("sglang,vllm", [])


def test_too_many_pods_are_said(rig):
    rig.is_cut_short = True
    rig.add("engine")
    rig.says("Guarded", "False", "TooManyPods")


def test_one_bad_pod_is_not_the_templates_fault(rig):
    for name in "abc":
        rig.add(name)
    rig.serve(31, a=SOUND, b=SOUND, c=COLLAPSED)
    assert "Pod c of template one on node gpu-1" in rig.says("Degraded", "True", "BadPod")


def test_a_hang_is_found_also_with_no_speculation(rig):
    rig.add("a", page=EnginePage("vllm", replace(PLAIN.sample, activity=Activity(running=1, generated=9))))
    rig.serve(25)
    assert "no progress" in rig.says("Degraded", "True", "EngineHung")


def test_a_crash_loop_with_no_probe_is_one_alarm_until_the_engine_answers(rig):
    for _ in range(3):
        rig.add("a", ready=False, crash="ran out of memory", has_probe=False)
        rig.add("a", page=REFUSED, crash="ran out of memory", has_probe=False)
        assert "last ran out of memory" in rig.says("Degraded", "True", "EngineCrashed")
    rig.pages["a"] = None
    rig.serve(1)
    rig.restart()
    rig.says("Degraded", "False", "NoBreach")
    assert rig.warnings == ["EngineCrashed"]


def test_crashes_of_long_ago_do_not_count_when_a_pod_turns_unready(rig):
    rig.add("a", ready=False, crash="ran out of memory", started_at=rig.now - timedelta(days=1))
    rig.says("Degraded", "False", "NoBreach")
