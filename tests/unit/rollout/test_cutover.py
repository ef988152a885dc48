"""The order in which pods come and go, and what happens when the site gets in the way."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.guard.evidence import Breach
from dflash_operator.guard.watch import Reading
from testbed.simulation import COLLAPSED, serving, spec

SHARED = {"accessMode": "ReadWriteMany"}
THREE_NODES = {"a": 2, "b": 2, "c": 2}


def fewest_serving(sim, new_spec):
    counts, sim.spec = [], new_spec
    sim.settle(lambda: counts.append(len(sim.serving)))
    return min(counts)


def stall(sim):
    condition = sim.status.condition(ConditionType.STALLED)
    return condition.reason if condition.status == "True" else None


@pytest.mark.parametrize("drafter", ["better", "guessed", "crashing"])
def test_with_spare_gpus_the_serving_pods_never_get_fewer(drafter):
    sim = serving(spec(replicas=2, storage=SHARED), gpus=THREE_NODES)
    assert fewest_serving(sim, spec(drafter, replicas=2, storage=SHARED)) == 2


def test_with_none_they_are_replaced_one_at_a_time_and_only_where_the_image_is():
    replacing = {"replicas": 3, "storage": SHARED, "rollout": {"strategy": "Replace"}}
    sim = serving(spec(**replacing), gpus=THREE_NODES)
    assert fewest_serving(sim, spec("better", **replacing)) == 2
    assert sim.serving == ["better"] * 3
    assert {(pod.revision, pod.node) for pod in sim.pods.values()} <= sim.pulled


def test_auto_waits_for_its_surge_timeout():
    sim = serving(spec(), spec("better", rollout={"surgeTimeout": "5m"}))
    assert sim.run_for(minutes=3).serving == ["good"]
    assert sim.run_for(minutes=4).serving == ["better"]


@pytest.mark.parametrize("strategy", ["Auto", "Replace"])
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_sound_rollout_never_looks_stalled(strategy, replicas):
    common = {"replicas": replicas, "storage": SHARED, "rollout": {"strategy": strategy, "surgeTimeout": "2m"}}
    sim = serving(spec(**common), gpus=dict.fromkeys("abc"[:replicas], 2))
    sim.spec = spec("better", **common)
    assert sim.run_for(minutes=15).serving == ["better"] * replicas
    assert [event.reason for event in sim.events if event.warning] == []


def test_no_second_pod_is_stopped_while_the_first_one_drains():
    replacing = {"replicas": 3, "storage": SHARED, "rollout": {"strategy": "Replace"}}
    sim = serving(spec(**replacing), gpus=THREE_NODES)
    sim.spec = spec("better", **replacing)
    while not any(pod.terminating for pod in sim.pods.values()):
        sim.reconcile()
        sim.advance()
    assert not any(sim.reconcile() for _ in range(3))


def test_a_rollback_on_a_pinned_node_waits_for_no_other():
    sim = serving(spec(rollout={"surgeTimeout": "1h"}))
    assert sim.breach().settle().serving == ["none"]


def test_the_returning_pod_is_queued_before_the_rejected_one_is_told_to_stop():
    sim = serving(spec())
    good, sim.spec = sim.status.serving_revision, spec("guessed")
    while not any(revision.state.rejection for revision in sim.revisions.values()):
        sim.advance()
        sim.reconcile()
    for _ in range(3):
        sim.reconcile()
    assert [each.replicas for each in sim.sets.values()] == [1, 1]
    assert sim.settle().status.serving_revision == good


@pytest.mark.parametrize("fault", ["trial", "mount"])
def test_a_fault_of_the_site_ends_an_outage_by_setting_the_candidate_aside(fault):
    sim = serving(spec())
    sim.faults[fault].add("better")
    sim.spec = spec("better")
    assert sim.run_for(minutes=4).serving == []
    assert sim.run_for(minutes=5).serving == ["good"]
    assert "on hold" in sim.message
    assert [entry.outcome for entry in sim.status.history] == ["Untried", "Serving"]

    sim.faults[fault].clear()
    assert sim.apply(spec("better", replicas=0)).apply(spec("better")).serving == ["good"]
    sim.retry = "1"
    assert sim.settle().serving == ["better"]


def test_a_stalled_candidate_that_harms_nobody_keeps_waiting():
    sim = serving(spec(), gpus={"a": 4})
    sim.faults["trial"].add("better")
    sim.spec = spec("better")
    sim.run_for(minutes=2)
    events, stalls = len(sim.events), set()
    sim.run_for(lambda: stalls.add(stall(sim)), minutes=20)
    assert (sim.serving, stalls, len(sim.events)) == (["good"], {"Outage"}, events)
    sim.faults["trial"].clear()
    assert sim.settle().serving == ["better"]


def test_a_previous_revision_that_can_no_longer_start_is_passed_over():
    sim = serving(spec("good"), spec("better"))
    sim.faults["mount"].add("good")
    assert sim.breach().run_for(minutes=10).serving == ["none"]


def test_a_good_pod_is_not_stopped_for_a_candidate_that_the_scheduler_refuses_for_other_reasons():
    sim = serving(spec())
    sim.faults["schedule"].add("better")
    sim.spec = spec("better", rollout={"strategy": "Replace"})
    counts = []
    sim.run_for(lambda: counts.append(len(sim.serving)), minutes=10)
    assert (min(counts), stall(sim)) == (1, "Unschedulable")


def test_a_rejected_pod_is_stopped_even_when_only_the_scheduler_sees_it_in_the_way():
    sim = serving(spec(), gpus={"a": 4})
    sim.faults["schedule"].add("none")
    assert sim.breach().run_for(minutes=2).serving == []
    sim.faults["schedule"].clear()
    assert sim.settle().serving == ["none"]


def test_lifting_a_rejection_does_not_leave_its_pod_in_service_untried():
    sim = serving(spec(), gpus={"a": 4})
    sim.breach().reconcile()
    sim.faults["trial"].add("good")
    sim.spec = spec(guard={"minAcceptanceLength": 2})
    assert sim.run_for(minutes=10).serving == ["none"]


def test_a_cordon_that_blocks_a_rollback_is_named():
    sim = serving(spec())
    sim.cordoned.add("node-1")
    assert stall(sim.breach().settle()) == "NodeUnavailable"


def test_an_old_revisions_failing_fetch_does_not_block_the_edit_that_fixes_it():
    sim = serving(spec(), gpus={"a": 2, "b": 2})
    sim.faults["fetch"].add("good")
    del sim.gpus["a"]
    sim.spec = spec("better")
    assert sim.run_for(minutes=5).serving == ["better"]


def test_a_changed_source_under_a_fallback_stalls():
    sim = serving(spec(), gpus={"a": 2})
    sim.fault_reason, sim.faults["fetch"] = "SourceChanged", {"none", "good"}
    sim.breach().reconcile()
    sim.claims.clear()
    assert stall(sim.run_for(minutes=2)) == "SourceChanged"


def test_a_bad_pod_is_replaced_though_another_is_stuck_on_a_lost_node():
    sim = serving(spec(replicas=2, storage=SHARED), gpus=THREE_NODES)
    bad, sound = sim.pods.values()
    breach = Breach("LowAcceptanceLength", "low", COLLAPSED, 9, (sim.now - timedelta(seconds=1)).timestamp())
    sim.readings[sim.watches[0].key] = Reading(bad_pods={bad.name: breach})
    for _ in range(4):
        sim.pods["stuck"] = replace(sound, name="stuck", node="lost", terminating=True)
        sim.reconcile()
        sim.advance()
    assert (bad.name in sim.pods, sim.pods[sound.name].gets_traffic) == (False, True)
