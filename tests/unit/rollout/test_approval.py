"""rollout.approval: Manual."""

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.planner import plan
from testbed.simulation import Simulation, followed, serving, spec

SPARE, FULL = {"a": 4}, {"a": 2}


def manual(drafter="good", **changes):
    return spec(drafter, **changes | {"rollout": {"approval": "Manual", **changes.get("rollout", {})}})


def waiting(gpus, **changes):
    sim = serving(manual(**changes), gpus=gpus)
    pods = set(sim.pods)
    sim.apply(manual("better", **changes)).run_for(hours=1)
    assert sim.status.phase == "AwaitingApproval", sim.message
    assert {pod.name for pod in sim.pods.values() if pod.gets_traffic} == pods
    return sim


def test_with_spare_gpus_it_waits_after_the_trial_and_shows_both_revisions():
    sim = waiting(SPARE)
    shown = sim.status.comparison
    assert (shown.source, shown.candidate.length, shown.stable.length) == ("Trial", 4.4, 4.0)
    assert "length 4.40 and 88 tokens/s" in sim.message
    assert "had length 4.00 and 80 tokens/s" in sim.message
    assert sim.condition(ConditionType.RECONCILING) == "AwaitingApproval"
    assert plan(sim.world()).settled, "a wait that may last for days polls the cluster"

    trials = sim.trials
    sim.ask("promote").settle(lambda: sim.serving or pytest.fail("nothing answers"))
    assert (sim.serving, sim.status.phase, sim.trials) == (["better"], "Serving", trials)
    assert sim.answer("promote").accepted
    assert sim.status.comparison is None


@pytest.mark.parametrize("strategy", ["Auto", "Replace"])
@pytest.mark.parametrize("baseline", ["Auto", "Always"])
def test_with_no_spare_gpus_it_waits_before_the_old_pod_stops_and_only_once(strategy, baseline):
    sim = serving(manual(), gpus=FULL)
    (pod,) = sim.pods
    sim.apply(manual("better", rollout={"strategy": strategy}, trial={"baseline": baseline, "maxTokens": 64}))
    assert (sim.status.phase, list(sim.pods), sim.status.comparison) == ("AwaitingApproval", [pod], None)
    assert "An old pod may then be stopped" in sim.message
    assert (sim.ask("promote").settle().serving, sim.status.phase) == (["better"], "Serving")


def test_an_approval_before_the_trial_does_not_skip_the_trial():
    sim = serving(manual(), manual("guessed"), gpus=FULL).ask("promote").settle()
    assert (sim.serving, sim.status.phase) == (["good"], "RolledBack")


def test_a_first_deployment_and_a_rollback_never_wait():
    assert Simulation(manual("guessed")).settle().serving == ["none"]
    sim = waiting(SPARE).ask("promote").settle()
    assert (sim.breach().settle().serving, sim.status.phase) == (["good"], "RolledBack")


def test_an_early_promote_is_refused_and_does_not_count_later():
    sim = serving(manual(), gpus=SPARE)
    sim.spec = manual("better")
    sim.run_until(lambda: sim.status.phase == "Starting").ask("promote").settle()
    assert (sim.status.phase, sim.answer("promote").accepted) == ("AwaitingApproval", False)


def test_a_late_promote_does_not_approve_the_next_candidate_nor_its_own_if_that_returns():
    sim = waiting(SPARE)
    first = sim.status.candidate_revision
    sim.apply(manual("weaker")).ask("promote", first).settle()
    assert (sim.status.phase, sim.serving, sim.answer("promote").accepted) == ("AwaitingApproval", ["good"], False)
    sim.apply(manual("better"))
    assert (sim.status.phase, sim.status.candidate_revision) == ("AwaitingApproval", first)


def test_a_candidate_that_crashes_while_it_waits_is_rejected_whatever_is_approved():
    sim = waiting(SPARE)
    (pod,) = sim.world().pods_of(sim.status.candidate_revision)
    sim.crash(pod.name).ask("promote").settle()
    assert (sim.serving, sim.condition(ConditionType.STALLED)) == (["good"], "EngineCrashed")


def test_the_waiting_pod_gives_its_gpus_to_a_new_replica():
    sim = waiting(SPARE).apply(manual("better", replicas=2))
    assert (sim.serving, sim.status.phase, len(sim.pods)) == (["good", "good"], "AwaitingApproval", 2)
    assert sim.ask("promote").settle().serving == ["better", "better"]


def test_the_guard_rolls_the_stable_revision_back_while_a_candidate_waits():
    sim = waiting(SPARE, guard={"probation": "9h"}).breach().settle()
    assert (sim.serving, sim.status.phase) == (["none"], "AwaitingApproval")


@pytest.mark.parametrize("gpus", [SPARE, FULL])
def test_after_a_scale_from_zero_the_approved_revision_answers_first(gpus):
    sim = serving(manual(), manual("better", replicas=0), gpus=gpus)
    assert sim.status.phase == "ScaledToZero"
    trials, sim.spec = sim.trials, manual("better")
    sim.run_until(lambda: sim.serving)
    assert (sim.serving, sim.trials) == (["good"], trials)
    assert sim.settle().status.phase == "AwaitingApproval"


@pytest.mark.parametrize("gpus", [SPARE, FULL])
def test_going_back_to_automatic_ends_the_wait(gpus):
    assert waiting(gpus).apply(spec("better")).serving == ["better"]


@pytest.mark.parametrize("gpus", [SPARE, FULL])
def test_reverting_the_spec_stops_the_waiting_pod(gpus):
    sim = waiting(gpus).apply(manual())
    assert (sim.status.phase, len(sim.pods)) == ("Serving", 1)


def test_a_followed_checkpoint_waits_and_the_resource_stays_ready():
    sim = serving(followed(interval="1m", rollout={"approval": "Manual"}), gpus=SPARE).push("better 1")
    sim.run_for(minutes=5)
    assert (sim.status.phase, sim.status.holds(ConditionType.READY)) == ("AwaitingApproval", True)
    assert sim.ask("promote").run_for(minutes=1).serving == ["better"]


def test_the_wait_does_not_hide_a_stall_of_the_stable_revision():
    sim = serving(manual(), manual("better"), gpus=FULL)
    sim.faults["mount"].add("good")
    sim.pods.clear()
    assert (sim.run_for(minutes=2).status.phase, sim.condition(ConditionType.STALLED)) == (
        "AwaitingApproval",
        "FailedMount",
    )


def test_a_rollback_that_cannot_start_gives_way_to_the_next_fallback_during_the_wait():
    new = {"guard": {"probation": "9h"}}
    sim = serving(spec(), spec("better", **new), manual("weaker", **new), gpus=FULL)
    sim.faults["mount"].add("good")
    assert sim.breach().run_for(minutes=15).serving == ["none"]


@pytest.mark.parametrize("gpus", [SPARE, FULL])
def test_a_deleted_record_does_not_make_the_candidate_a_first_deployment(gpus):
    sim = waiting(gpus)
    del sim.revisions[sim.revision_of("good")]
    assert (sim.run_for(minutes=10).serving, sim.status.phase) == (["good"], "AwaitingApproval")


def test_a_pending_pod_that_gets_the_gpus_of_a_lost_stable_pod_gives_them_back_untried():
    sim = serving(manual(), manual("better", rollout={"strategy": "Surge"}), gpus=FULL)
    trials = sim.trials
    del sim.pods[sim.world().pods_of(sim.revision_of("good"))[0].name]
    assert (sim.settle().serving, sim.trials, sim.status.phase) == (["good"], trials, "AwaitingApproval")
