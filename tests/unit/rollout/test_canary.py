"""rollout.canary, with the comparison's verdict given. tests/unit/guard has the statistics."""

from dataclasses import replace

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.guard.evidence import Breach
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.planner import plan
from testbed.simulation import COLLAPSED, Simulation, followed, serving, spec

KEY = {"apiKeySecretRef": {"name": "keys", "key": "api"}}


def with_canary(drafter="better", canary=None, **changes):
    return spec(drafter, **changes | {"rollout": {"canary": canary or {}, **changes.get("rollout", {})}})


def in_canary(gpus=4, **changes):
    sim = serving(spec(replicas=changes.get("replicas", 1)), with_canary(**changes), gpus={"a": gpus})
    assert sim.status.phase == "Canary", sim.message
    return sim


def pod_of(sim, kind):
    return sim.world().pods_of(sim.revision_of(kind))[0].name


def skipped(sim):
    return next((each.message for each in sim.status.findings if each.code == "CanarySkipped"), None)


def test_an_equal_canary_is_promoted_after_its_duration_and_not_before():
    sim = in_canary(gpus=8, replicas=3).compare().run_for(minutes=13)
    assert (sim.serving, sim.status.method) == (["better", "good", "good", "good"], "dflash")
    assert (sim.status.serving_revision, sim.status.comparison.source) == (sim.revision_of("good"), "Traffic")
    decided = plan(sim.world())
    assert decided.settled
    assert f"{decided.wake_at:%H:%M:%S} UTC" in sim.message

    sim.run_for(lambda: len(sim.serving) >= 3 or pytest.fail("a replica is missing"), minutes=5)
    assert (sim.serving, sim.status.phase, skipped(sim)) == (["better"] * 3, "Serving", None)


def test_a_worse_canary_is_rejected_and_the_stable_pods_stay():
    sim = in_canary()
    stable = pod_of(sim, "good")
    sim.compare(length=3).settle()
    assert (list(sim.pods), sim.status.phase) == ([stable], "RolledBack")
    assert sim.condition(ConditionType.STALLED) == "CanaryDraftsWorse"
    assert "failed its canary: its length is 3" in sim.message
    assert "threshold is too high" not in sim.message


def test_too_little_traffic_extends_it_until_there_is_enough():
    sim = in_canary().run_for(hours=1)
    assert (sim.status.phase, sim.condition(ConditionType.RECONCILING)) == ("Canary", "CanaryExtended")
    assert "too little traffic" in sim.message
    assert sim.compare().settle().serving == ["better"]


def test_promote_ends_it_early_but_never_past_a_failed_check():
    assert in_canary().ask("promote").settle().serving == ["better"]
    assert in_canary().compare(length=3).ask("promote").settle().serving == ["good"]
    sim = in_canary()
    assert sim.crash(pod_of(sim, "better")).ask("promote").settle().serving == ["good"]


def test_approval_comes_first_and_each_gate_takes_its_own_promote():
    sim = serving(spec(), with_canary(rollout={"approval": "Manual"}), gpus={"a": 4})
    assert (sim.status.phase, sim.serving) == ("AwaitingApproval", ["good"])
    assert (sim.ask("promote").settle().status.phase, sim.serving) == ("Canary", ["better", "good"])
    assert (sim.ask("promote").settle().status.phase, sim.serving) == ("Serving", ["better"])


@pytest.mark.parametrize(("mishap", "reason"), [("crash", "EngineCrashed"), ("hang", "EngineHung")])
def test_a_canary_that_crashes_or_hangs_is_rejected(mishap, reason):
    sim = in_canary()
    getattr(sim, mishap)(pod_of(sim, "better")).settle()
    assert (sim.serving, sim.condition(ConditionType.STALLED)) == (["good"], reason)
    assert sim.status.history[0].log is None, "the log of a pod with traffic may quote prompts"


def test_a_request_that_crashes_both_is_not_held_against_the_canary():
    sim = in_canary()
    sim.crash(pod_of(sim, "better")).crash(pod_of(sim, "good")).settle()
    assert (sim.status.phase, sim.serving) == ("Canary", ["better", "good"])


@pytest.mark.parametrize(("stable_length", "phase"), [(1.14, "Canary"), (1.6, "RolledBack")])
def test_a_breach_counts_only_if_the_stable_revision_meets_the_threshold(stable_length, phase):
    sim = in_canary()
    sim.compare(1.14, stable_length, breach=Breach("LowAcceptanceLength", "it is low", COLLAPSED, 12, 0))
    order = sim.watches[-1]
    reading = sim.readings[order.key]
    sim.readings[order.key] = replace(reading, canary=replace(reading.canary, shortfall=None))
    sim.readings[order.canary.stable_key] = Reading(recovered=True, has_baseline=True)
    assert sim.settle().status.phase == phase


def test_a_canary_that_cannot_be_scraped_stalls():
    sim = in_canary()
    sim.readings[sim.watches[-1].key] = Reading(blind="pod-1: timed out")
    assert sim.run_for(hours=1).condition(ConditionType.STALLED) == "ScrapeFailed"
    assert sim.serving == ["better", "good"]


@pytest.mark.parametrize(
    ("gpus", "changes", "cause"),
    [
        (2, {}, "no room"),
        (4, {"servedModelNames": ["other"]}, "drops a model name"),
        (4, {"engine": KEY}, "another API key"),
    ],
)
def test_where_both_cannot_serve_it_says_so_and_rolls_out_as_usual(gpus, changes, cause):
    sim = serving(spec(), gpus={"a": gpus})
    sim.spec = with_canary(**changes)
    sim.settle(lambda: sim.status.phase != "Canary" or pytest.fail("it began"))
    assert (sim.serving, sim.status.phase) == (["better"], "Serving")
    assert cause in skipped(sim)


def test_a_first_deployment_has_no_canary():
    sim = serving(with_canary(), gpus={"a": 4})
    assert (sim.status.phase, skipped(sim)) == ("Serving", None)


def test_two_replicas_with_no_spare_gpus_have_one_of_each():
    sim = in_canary(replicas=2)
    assert sim.serving == ["better", "good"]
    assert sim.compare(length=3).settle().serving == ["good", "good"]


@pytest.mark.parametrize(("replicas", "gpus", "canaries"), [(3, 10, 2), (3, 8, 1), (1, 10, 1)])
def test_it_gets_the_pods_that_fit_and_no_more_than_the_stable_revision(replicas, gpus, canaries):
    sim = in_canary(gpus, replicas=replicas, canary={"replicas": 2})
    assert sim.serving == ["better"] * canaries + ["good"] * replicas
    assert not sim.status.holds(ConditionType.STALLED)


@pytest.mark.parametrize(
    ("changes", "compared"),
    [
        ({}, (True, True)),
        ({"drafter": "eagle"}, (False, True)),
        ({"drafter": None}, (False, True)),
        ({"gpu": {"count": 1}}, (True, False)),
        ({"target": {"uri": "acme/other"}, "servedModelNames": ["acme/target"]}, (False, False)),
    ],
)
def test_only_what_is_comparable_is_compared(changes, compared):
    order = in_canary(**changes).watches[-1].canary
    assert (order.compares_length, order.compares_speed) == compared


def test_an_edit_takes_the_canary_out_of_the_service_and_the_next_candidate_has_its_own():
    sim = in_canary().compare()
    stable = pod_of(sim, "good")
    sim.apply(with_canary("weaker")).run_for(hours=1)
    assert (sim.serving, sim.status.phase, pod_of(sim, "good")) == (["good", "weaker"], "Canary", stable)


def test_going_back_to_an_earlier_revision_has_a_canary_too():
    sim = serving(spec(), spec("better"), with_canary("good"), gpus={"a": 4})
    assert (sim.status.phase, sim.status.serving_revision) == ("Canary", sim.revision_of("better"))
    assert sim.compare(length=3).settle().serving == ["better"]


def test_a_followed_checkpoint_that_fails_its_canary_leaves_the_resource_ready():
    sim = serving(followed(interval="1m", rollout={"canary": {}}), gpus={"a": 4}).push("weaker 1").run_for(minutes=5)
    assert (sim.status.phase, sim.status.holds(ConditionType.READY)) == ("Canary", True)
    sim.compare(length=3).run_for(minutes=3)
    assert (sim.serving, sim.status.phase) == (["good"], "Serving")
    assert sim.condition(ConditionType.FOLLOWING) == "CheckpointRejected"


def test_a_canary_is_still_judged_while_a_retry_is_stalled():
    sim = in_canary()
    sim.hub_is_down, sim.retry = True, "1"
    assert sim.run_for(minutes=1).status.phase == "Checking"
    assert sim.compare(length=3).run_for(minutes=1).serving == ["good"]


def test_a_damaged_store_is_no_verdict_on_the_canary():
    sim = in_canary()
    sim.damaged.add(sim.made[sim.revision_of("better")].record.drafter_folder)
    sim.crash(pod_of(sim, "better")).settle()
    assert (sim.status.phase, sim.serving, sim.damaged) == ("Canary", ["better", "good"], set())


@pytest.mark.parametrize("lost", ["good", "better"])
@pytest.mark.parametrize(("gpus", "canaries"), [(4, 1), (4, 2), (6, 2)])
def test_a_lost_pod_neither_promotes_the_canary_nor_changes_its_share(lost, gpus, canaries):
    sim = in_canary(gpus, replicas=2, canary={"replicas": canaries}).run_for(minutes=2)
    before = sim.serving
    assert len(sim.pods) == len(before), "a pending pod waits for the GPUs of another"
    del sim.pods[pod_of(sim, lost)]
    assert (sim.run_for(minutes=3).serving, sim.status.phase) == (before, "Canary")


def test_a_drain_stalls_the_canary():
    sim = in_canary()
    sim.cordoned.add("a")
    del sim.pods[pod_of(sim, "better")]
    assert (sim.run_for(minutes=3).status.phase, sim.condition(ConditionType.STALLED)) == ("Canary", "NodeUnavailable")


@pytest.mark.parametrize(("length", "phase"), [(1.05, "RolledBack"), (1.14, "Canary")])
def test_a_rejection_of_the_stable_revision_does_not_promote_the_canary(length, phase):
    sim = in_canary().breach().compare(length, 1.14).run_for(minutes=3)
    assert (sim.status.phase, sim.status.method) == (phase, "none")


@pytest.mark.parametrize("seconds", [5, 10, 15])
def test_a_retry_just_after_a_failed_canary_goes_through_the_gates_again(seconds):
    sim = serving(spec(replicas=2), with_canary(replicas=2, rollout={"approval": "Manual"}), gpus={"a": 4})
    sim.ask("promote").settle().compare(length=3).run_for(seconds=seconds)
    sim.retry = "1"
    assert (sim.run_for(minutes=5).status.phase, sim.serving) == ("AwaitingApproval", ["good", "good"])


def test_a_rejected_canary_loses_its_traffic_at_once_although_no_gpus_are_spare():
    shared = {"replicas": 2, "storage": {"accessMode": "ReadWriteMany"}}
    sim = serving(spec(**shared), gpus={"a": 4})
    sim.spec = with_canary(**shared, rollout={"surgeTimeout": "2m"})
    sim.run_until(lambda: sim.status.comparison and sim.status.comparison.source == "Traffic")
    assert sim.compare(length=3).run_for(seconds=10).serving == ["good"]


def test_a_second_approval_does_not_skip_the_canary():
    sim = serving(spec(), with_canary(rollout={"approval": "Manual"}), gpus={"a": 4})
    sim.ask("promote").reconcile()
    assert sim.ask("promote").settle().status.phase == "Canary"


def test_suspending_just_after_the_trial_brings_the_stopped_pod_back():
    sim = serving(spec())
    sim.spec = with_canary()
    sim.run_until(lambda: sim.world().gated)
    assert (sim.apply(with_canary(suspend=True)).serving, sim.status.phase) == (["good"], "Suspended")


def test_a_restart_waits_for_the_end_of_a_canary():
    sim = in_canary()
    stable = pod_of(sim, "good")
    assert stable in sim.ask("restart").run_for(minutes=5).pods
    assert stable not in sim.ask("abort").settle().pods


def test_speed_is_not_compared_across_the_products_of_a_mixed_pool():
    pool = {"gpu": {"products": ["NVIDIA-RTX-A6000", "NVIDIA-L40S"]}, "storage": {"accessMode": "ReadWriteMany"}}
    sim = Simulation(spec(**pool), gpus={"a": 2, "b": 2})
    sim.products["b"] = "NVIDIA-L40S"
    order = sim.settle().apply(with_canary(**pool)).watches[-1].canary
    assert (order.compares_length, order.compares_speed) == (True, False)
