"""The live speed-up is reported, and acted on only with guard.minSpeedup."""

import pytest

from dflash_operator.controller.gauges import gauges_of
from dflash_operator.guard.live_speed import LiveSpeed
from dflash_operator.guard.watch import Reading
from testbed.simulation import serving, spec

ENFORCED = {"minSpeedup": 1.2}


def running_at(sim, speedup, *, has_lasted=False):
    [order] = sim.watches
    missed = order.speed.least if speedup < (order.speed.least or 0) else None
    sim.readings[order.key] = Reading(has_baseline=True, speed=LiveSpeed(speedup, 2.4, 16, missed, has_lasted))
    return sim.settle()


def problems(sim):
    return {series[1:] for series in gauges_of(sim.status, sim.world()) if series[0] == "dflash_problem_reason"}


def test_by_default_it_only_reports():
    sim = serving(spec())
    assert (sim.status.speed.source, problems(sim), problems(running_at(sim, 0.97))) == ("Trial", set(), set())
    speed = running_at(sim, 0.5).run_for(hours=1).status.speed
    assert (sim.status.speedup, speed.source, speed.concurrency, speed.break_even_length) == (0.5, "Traffic", 16, 4.8)
    assert (sim.serving, sim.condition("Degraded")) == (["good"], None)
    assert problems(sim) == {("LowSpeedup", "SlowerThanBaseline")}
    assert gauges_of(sim.status, sim.world())["dflash_speedup", sim.status.serving_revision, "dflash"] == 0.5


def test_a_lasting_shortfall_is_a_workload_shift():
    sim = running_at(serving(spec("better"), spec(guard=ENFORCED | {"retryAfter": "1h"})), 1.1)
    assert (sim.serving, sim.condition("Degraded")) == (["good"], "WorkloadShift")
    assert problems(sim) == {("LowSpeedup", "UnderMinSpeedup")}
    running_at(sim, 1.1, has_lasted=True)
    assert (sim.serving, sim.condition("Stalled")) == (["none"], "WorkloadShift")
    assert "1.10 times the speed of no speculation, under the minimum of 1.2" in sim.message
    assert sim.run_for(minutes=65).serving == ["good"]


def test_a_lower_minimum_brings_it_back():
    sim = running_at(serving(spec(guard=ENFORCED)), 1.1, has_lasted=True)
    assert sim.apply(spec(guard={"minSpeedup": 1})).serving == ["good"]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"guard": ENFORCED | {"mode": "Observe"}}, "guard.mode is Observe"),
        ({"guard": ENFORCED, "speculation": {"fallbacks": []}}, "nothing is left"),
    ],
)
def test_it_stays_when_it_must(fields, why):
    sim = running_at(serving(spec(**fields)), 0.5, has_lasted=True)
    assert sim.serving == ["good"]
    assert why in sim.status.condition("Degraded", "True").message


def test_a_fallback_only_has_to_beat_no_speculation():
    sim = running_at(serving(spec(target={"uri": "acme/with-mtp"}, guard=ENFORCED)), 1.1, has_lasted=True)
    assert (running_at(sim, 1.1).serving, sim.condition("Degraded")) == (["mtp"], None)
    assert running_at(sim, 0.9, has_lasted=True).serving == ["none"]


def test_a_minimum_that_cannot_be_enforced_is_reported():
    status = serving(spec(guard=ENFORCED, trial={"baseline": "Never"})).status
    assert (status.not_in_effect, [each.code for each in status.findings]) == (["guard.minSpeedup"], ["SpeedupUnknown"])


@pytest.mark.parametrize(("last", "always_drafts"), [(0, False), (1, True)])
def test_scheduled_zeros_are_not_missing_drafts(last, always_drafts):
    sim = serving(spec(speculation={"tokensByConcurrency": [{"upTo": 4, "tokens": 7}, {"tokens": last}]}))
    assert [order.always_drafts for order in sim.watches] == [always_drafts]
    fallback = sim.breach().settle().world().promoted[0]
    assert (fallback.method, fallback.record.setup.speculation.tokens_by_concurrency) == ("none", None)
