"""A breach has to last before it is acted on, and guard.retryAfter brings back what only the traffic had failed."""

from datetime import timedelta

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.guard.watch import Reading
from testbed.simulation import serving, spec

USUAL = {"confirmation": None}
SHIFTS = {"probation": "0s", "patience": "10s"}


def breached(**guard):
    return serving(spec("good"), spec("better", guard=USUAL | guard)).breach()


def shift(sim):
    return sim.breach().run_for(seconds=30).breach().settle()


def test_a_breach_shows_at_once_and_is_acted_on_when_it_has_lasted():
    sim = breached().run_for(seconds=10)
    assert sim.condition("Degraded") == "LowAcceptanceLength"
    assert sim.run_for(seconds=105).breach().settle().serving == ["better"]
    assert sim.breach().settle().serving == ["good"]
    assert "longer than guard.confirmation, 2m" in sim.message


def test_a_breach_that_ends_or_is_followed_by_silence_rejects_nothing():
    sim = breached().run_for(minutes=30)
    assert sim.serving == ["better"]
    sim.readings = dict.fromkeys(sim.readings, Reading(recovered=True))
    assert (sim.settle().condition("Degraded"), sim.breach().settle().serving) == (None, ["better"])


def test_a_repeated_trial_that_fails_ends_the_wait():
    sim = breached(confirmation="1h")
    sim.lengths["better"] = 1.1
    assert sim.settle().serving == ["good"]


@pytest.mark.parametrize("fault", ["EngineBusy", "Unauthorized"])
def test_a_repeated_trial_that_cannot_run_is_shown_and_is_no_verdict(fault):
    sim = breached()
    sim.faults["trial"], sim.fault_reason = {"better"}, fault
    assert sim.run_for(minutes=1).serving == ["better"]
    assert f"held up ({fault})" in sim.status.condition(ConditionType.DEGRADED).message
    assert sim.run_for(minutes=2).breach().settle().serving == ["good"]


def test_with_no_retry_after_the_fallback_stays():
    sim = shift(serving(spec(guard=SHIFTS)))
    sim.now += timedelta(days=30)
    assert (sim.settle().serving, sim.condition("Stalled")) == (["none"], "WorkloadShift")


def test_the_wait_doubles_until_the_revision_has_served_for_long():
    sim = serving(spec(guard=SHIFTS | {"retryAfter": "1h"}))
    for served, wait in ((0, 1), (0, 2), (0, 4), (7, 1)):
        sim.now += timedelta(hours=served)
        assert "guard.retryAfter tries it again" in shift(sim).message
        sim.now += timedelta(hours=wait, minutes=-10)
        assert sim.settle().serving == ["none"]
        sim.now += timedelta(minutes=10)
        assert sim.settle().serving == ["good"]


def test_a_revision_that_failed_its_own_prompts_is_not_tried_again():
    sim = serving(spec(guard=SHIFTS | {"retryAfter": "1h"}))
    sim.lengths["good"] = 1.1
    trials = sim.breach().settle().trials
    sim.now += timedelta(days=30)
    assert (sim.settle().serving, sim.trials) == (["none"], trials)
