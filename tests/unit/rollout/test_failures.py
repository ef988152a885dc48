"""Engines that crash, hang or are edited while they serve."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.api.status import ConditionType
from testbed.simulation import serving, spec

SHARED = {"accessMode": "ReadWriteMany"}
NEW_IMAGE = "vllm/vllm-openai:v0.36.0"


def crash(sim, times, every=timedelta(0)):
    for _ in range(times):
        sim.now += every
        sim.crash(*sim.pods).reconcile()
        sim.run_for(seconds=40)
    return sim


def degraded(sim):
    return sim.status.condition(ConditionType.DEGRADED).message


def test_the_third_crash_in_a_row_starts_the_rollback():
    sim = serving(spec("good"), spec("better"))
    assert crash(sim, 2).settle().serving == ["better"]
    assert (crash(sim, 1).settle().serving, sim.condition("Stalled")) == (["good"], "EngineCrashed")
    assert "after 3 crashes in a row" in sim.message


def test_crashes_with_long_runs_between_them_are_not_in_a_row():
    assert crash(serving(spec("good")), 6, every=timedelta(hours=1)).settle().serving == ["good"]


def test_crashes_on_a_node_that_is_not_ready_are_no_verdict():
    sim = serving(spec("good"))
    sim.unwell.add("node-1")
    crash(sim, 4).unwell.clear()
    assert crash(sim, 1).settle().serving == ["good"]


def test_one_pod_that_crashes_among_sound_ones_is_replaced():
    sim = serving(spec(replicas=2, storage=SHARED), gpus={"a": 2, "b": 2})
    bad, sound = sim.pods
    sim.crashes_in_service.add(bad)
    sim.run_until(lambda: bad not in sim.pods).settle()
    assert (sim.serving, sim.status.phase, sound in sim.pods) == (["good", "good"], "Serving", True)


def test_a_revision_that_crashes_on_a_second_kind_of_node_does_not_stay_in_promoting():
    sim = serving(spec(replicas=2, storage=SHARED), gpus={"a": 2, "b": 2})
    sim.spec = spec("better", replicas=2, storage=SHARED)
    sim.run_until(lambda: "better" in sim.serving)
    (other,) = sim.gpus.keys() - {pod.node for pod in sim.pods.values() if pod.revision == sim.world().promoted[0].id}
    sim.crashes_in_service.add(("better", other))
    assert (sim.settle().serving, sim.condition("Stalled")) == (["good", "good"], "EngineCrashed")


def test_an_image_that_crashes_goes_back_too():
    sim = serving(spec("good"))
    good = sim.status.serving_revision
    sim.apply(spec("better", engine={"image": NEW_IMAGE})).crashes_in_service.add(NEW_IMAGE)
    assert sim.settle().status.serving_revision == good


def test_if_no_speculation_crashes_too_status_says_that_it_is_not_the_cause():
    sim = serving(spec("good"))
    sim.crashes_in_service |= {"good", "none"}
    sim.run_until(lambda: "speculation is not the cause" in degraded(sim))
    assert [(entry.method, entry.reason) for entry in sim.status.history] == [
        ("none", None),
        ("dflash", "EngineCrashed"),
    ]


def test_a_hung_engine_is_restarted_once_and_then_rolled_back():
    sim = serving(spec("good"))
    (first,) = sim.pods
    sim.hang().run_for(seconds=10)
    assert (sim.condition("Degraded"), sim.condition("Available")) == ("EngineHung", None)
    assert (sim.settle().serving, first in sim.pods, sim.condition("Degraded")) == (["good"], False, None)
    assert (sim.hang().settle().serving, sim.condition("Stalled")) == (["none"], "EngineHung")


def test_a_hang_long_after_the_last_is_only_restarted():
    sim = serving(spec("good")).hang().settle()
    sim.now += timedelta(hours=2)
    assert sim.hang().settle().serving == ["good"]


def test_the_last_fallback_is_restarted_each_time_it_hangs():
    sim = serving(spec(None))
    for _ in range(3):
        (before,) = sim.pods
        assert (sim.hang().settle().serving, before in sim.pods) == (["none"], False)


@pytest.mark.parametrize("restraint", [{"guard": {"mode": "Observe"}}, {"suspend": True}])
def test_observe_and_suspend_only_report(restraint):
    sim = serving(spec("good"), spec("good", **restraint))
    pods = list(sim.pods)
    assert (sim.hang().settle().condition("Degraded"), list(sim.pods)) == ("EngineHung", pods)
    sim.readings.clear()
    sim.crashes_in_service.add("good")
    sim.run_until(lambda: sim.condition("Degraded") == "EngineCrashed").run_for(minutes=5)
    assert list(sim.pods) == pods


def test_a_pod_with_an_edited_image_is_replaced_and_is_no_verdict():
    sim = serving(spec("good"))
    (pod,) = sim.pods.values()
    sim.pods[pod.name] = replace(pod, has_edited_image=True)
    assert sim.run_for(seconds=5).condition("Degraded") == "PodEdited"
    assert (sim.settle().serving, pod.name in sim.pods, sim.status.phase) == (["good"], False, "Serving")


def test_an_outage_is_planned_only_if_a_rollout_began_it():
    sim, seen = serving(spec("good")), set()
    sim.spec = spec("guessed")
    sim.settle(lambda: seen.add(sim.status.downtime))
    assert seen == {"Planned", None}
    assert sim.crash(*sim.pods).run_for(seconds=5).status.downtime == "Unplanned"


def test_a_store_that_is_damaged_during_a_crash_loop_is_repaired_too():
    sim = serving(spec(None))
    sim.crashes_in_service.add("none")
    sim.run_for(minutes=1).run_until(lambda: not sim.serving).damaged = set(sim.store)
    sim.crashes_in_service.clear()
    assert (sim.run_for(minutes=12).serving, sim.damaged) == (["none"], set())


def test_crashes_on_a_volume_that_came_back_empty_do_not_count():
    sim = serving(spec())
    sim.claims = {name: replace(claim, uid="restored") for name, claim in sim.claims.items()}
    sim.damaged = set(sim.store)
    [(name, pod)] = sim.crash(*sim.pods).pods.items()
    sim.pods[name] = replace(pod, restarts=5)
    # The kubelet is backing off, so the pod stays down after the fetch.
    sim.faults["mount"].add("good")
    sim.run_for(minutes=1).faults["mount"].clear()
    assert (sim.settle().serving, sim.damaged, len(sim.status.history)) == (["good"], set(), 1)
