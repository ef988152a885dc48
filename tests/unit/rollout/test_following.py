"""drafter.followInterval: which checkpoints come in, what that may cost, and what status says meanwhile."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.api.site import Site
from dflash_operator.api.status import ConditionType, Status
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.planner import plan
from dflash_operator.rollout.policy import tombstones
from dflash_operator.rollout.stages import cleanup
from testbed.simulation import TICK, Simulation, followed, serving, spec

SPARE_GPUS = {"node-1": 4}
REPLACE = {"strategy": "Replace"}


def poll(sim, each_tick=lambda: None):
    sim.now += timedelta(hours=1)
    return sim.settle(each_tick)


def following(sim):
    condition = sim.status.condition(ConditionType.FOLLOWING)
    return condition.status, condition.reason


def news(sim):
    return sim.status.condition(ConditionType.FOLLOWING).message


def stays_ready(sim):
    def check():
        assert (sim.status.phase, sim.status.holds(ConditionType.READY)) == ("Serving", True), sim.message

    return check


@pytest.fixture
def sim():
    return serving(followed(), gpus=dict(SPARE_GPUS))


def test_a_better_checkpoint_is_promoted_and_history_has_its_figures(sim):
    first, events = sim.status.drafter_commit, len(sim.events)
    assert sim.push("better 1").settle().serving == ["good"], "the interval has not passed"
    assert poll(sim).serving == ["better"]
    assert [(e.drafter_commit, e.acceptance.length, e.tokens_per_second, e.followed) for e in sim.status.history] == [
        (sim.commits["acme/good"], 4.4, 88, True),
        (first, 4.0, 80, None),
    ]
    assert " ".join(e.reason for e in sim.events[events:]) == "Checking Fetching Starting Trying Promoting Serving"
    assert following(sim) == ("True", "UpToDate")


def test_the_target_keeps_its_commit(sim):
    target = sim.status.target_commit
    assert poll(sim.push("other", "acme/target").push("better 1")).status.target_commit == target


def test_turning_it_on_and_off_restarts_nothing():
    sim = serving(spec())
    pods = set(sim.pods)
    assert following(sim.apply(followed())) == ("True", "UpToDate")
    assert sim.apply(spec()).status.condition(ConditionType.FOLLOWING) is None
    assert (set(sim.pods), sim.status.last_look, len(sim.jobs)) == (pods, None, 2)


def test_a_resource_that_does_not_follow_is_at_rest():
    sim = serving(spec())
    writes, status = sim.writes, sim.status
    sim.push("better 1").run_for(minutes=3)
    assert (poll(sim).writes, sim.status, plan(sim.world()).wake_at) == (writes, status, None)


def test_a_poll_that_finds_nothing_costs_two_writes_and_no_event(sim):
    decided = plan(sim.world())
    assert decided.settled
    assert decided.wake_at == sim.status.last_look.at + timedelta(hours=1)
    writes, events, status = sim.writes, len(sim.events), sim.status
    poll(sim)
    assert (sim.writes - writes, len(sim.events)) == (2, events)
    assert sim.status.without_figures() == status.without_figures() != sim.status


def test_a_new_model_card_restarts_nothing_even_with_a_retry(sim):
    pods = set(poll(sim.push("better 1")).pods)
    poll(sim.push("better 1"))
    assert sim.status.last_look.commit == sim.commits["acme/good"] != sim.status.drafter_commit
    sim.retry = "1"
    assert (set(sim.settle().pods), len(sim.revisions), sim.status.last_handled_retry) == (pods, 2, "1")


@pytest.mark.parametrize("content", ["guessed 1", "bare 1", "crashing 1", "weakest 1"])
def test_a_bad_checkpoint_is_rejected_once_and_the_resource_stays_ready(sim, content):
    pods = set(sim.pods)
    poll(sim.push(content), stays_ready(sim))
    rejected = sim.status.history[0]
    assert (rejected.outcome, following(sim)) == ("Rejected", ("True", "CheckpointRejected"))
    assert rejected.message in news(sim)
    assert [event.message for event in sim.events if event.warning] == [rejected.message]

    sim.status, writes = Status(), sim.writes
    poll(sim.push(content))
    assert (sim.writes - writes, set(sim.pods), following(sim)[1]) == (2, pods, "CheckpointRejected")
    assert poll(sim.push("better 1")).serving == ["better"]


def test_a_rejected_checkpoint_is_remembered_after_its_record_has_expired(sim):
    for number in range(40):
        poll(sim.push(f"guessed {number}"))
    assert len(sim.revisions) <= 34
    for number in (0, 3):
        poll(sim.push(f"guessed {number}"))
        assert "was rejected earlier" in news(sim)
    assert len(sim.tried) == len(set(sim.tried)) == 41
    assert sim.apply(followed(guard={"minAcceptanceLength": 1}, trial={"maxRelativeDrop": 1})).serving == ["guessed"]


def test_the_memory_of_rejections_is_bounded_and_drops_the_oldest(monkeypatch):
    monkeypatch.setattr(cleanup, "_REJECTIONS_KEPT", 1)
    monkeypatch.setattr(tombstones, "_MOST_REJECTIONS", 3)
    sim = serving(followed(rollout={"revisionHistoryLimit": 0}), gpus=SPARE_GPUS)
    for number in range(8):
        poll(poll(sim.push(f"guessed {number}")).push(f"better {number}"))
    assert sum(len(revision.state.tombstones.rejections) for revision in sim.revisions.values()) == 3
    assert following(poll(sim.push("guessed 4")))[1] == "CheckpointRejected"
    assert sim.tried.count("guessed 4") == 1


@pytest.mark.parametrize("new_card", [False, True])
def test_a_looser_threshold_gives_the_latest_checkpoint_another_trial(sim, new_card):
    poll(sim.push("weakest 1"))
    if new_card:
        poll(sim.push("weakest 1"))
    assert sim.apply(followed(trial={"maxRelativeDrop": 0.5})).serving == ["weakest"]


def test_a_half_written_checkpoint_is_waited_for(sim):
    poll(sim.push("better 1", whole=False), stays_ready(sim))
    assert (following(sim), len(sim.revisions)) == (("True", "CheckpointIncomplete"), 1)
    assert "model.safetensors is cut short" in news(sim)
    assert sim.push("better 2").run_for(minutes=8).serving == ["better"], "it looks again before the hour is over"


@pytest.mark.parametrize("reason", ["Checking", "Fetching"])
def test_a_folder_that_is_overwritten_on_the_way_in_is_looked_at_again_soon(reason):
    folder, wanted = "pvc://runs/latest", followed()
    sim = Simulation(wanted.replace(drafter=wanted.drafter.replace(uri=folder)), gpus=SPARE_GPUS)
    sim.push("good 1", folder).settle().push("weaker 1", folder).now += timedelta(hours=1)
    for _ in range(20):
        sim.reconcile()
        if following(sim)[1] == reason:
            break
        sim.advance()
    sim.push("better 1", folder).run_for(minutes=8)
    assert sim.tried == ["good 1", "better 1"]
    assert [entry.outcome for entry in sim.status.history] == ["Serving", "Good"]


def test_a_job_prunes_each_host_path_that_a_pod_has_filled():
    site = Site(jobImage="jobs", allowHostPath=True)
    wanted = followed(storage={"hostPath": "/models"}, replicas=2)
    sim = poll(serving(wanted, gpus={"a": 2, "b": 2, "c": 2}, site=site).push("better 1"))
    assert sim.serving == ["better", "better"]
    assert {(pod.revision, pod.node) for pod in sim.pods.values()} <= sim.pulled


def test_a_first_deployment_that_was_refused_takes_the_first_sound_checkpoint():
    sim = serving(followed("bare"), gpus=SPARE_GPUS)
    assert (sim.serving, sim.status.phase) == (["none"], "RolledBack")
    assert poll(sim.push("guessed 1", "acme/bare")).status.phase == "RolledBack"
    assert (poll(sim.push("good 1", "acme/bare")).serving, sim.status.phase) == (["good"], "Serving")


def test_slightly_worse_checkpoints_cannot_ratchet_the_length_down():
    sim = serving(followed(rollout={"revisionHistoryLimit": 0}), gpus=SPARE_GPUS)
    for step in range(1, 20):
        sim.lengths[f"step{step}"] = 4.0 * 0.97**step
        poll(sim.push(f"step{step}"))
    assert sim.serving == ["step9"]
    assert "under the best seen, 4.00" in news(sim)


def test_the_best_length_outlives_every_record_that_had_it():
    short = {"rollout": {"revisionHistoryLimit": 0}}
    others = (followed(**short, speculation={"method": "none"}, servedModelNames=[name]) for name in "abc")
    sim = serving(followed(**short), *others, gpus=SPARE_GPUS)
    assert {revision.method for revision in sim.revisions.values()} == {"none"}
    assert sim.push("weakest 1").apply(followed(**short)).serving == ["none"]
    assert "under the best seen, 4.00" in sim.message


def test_records_jobs_and_the_store_stay_bounded(sim, monkeypatch):
    monkeypatch.setattr(cleanup, "_REJECTIONS_KEPT", 4)
    for number in range(30):
        poll(sim.push(f"{('good', 'guessed', 'bare')[number % 3]} {number}"))
        assert len(sim.revisions) <= 4 + 5 + 3
        assert len(sim.jobs) <= 2 * 6 + 1
        assert len(sim.store) <= 1 + 5 + 3
    assert (len(sim.status.history), len(sim.sets)) == (10, 1)


def test_each_rejection_is_one_event_and_history_never_loses_what_serves():
    sim = serving(followed(rollout={"revisionHistoryLimit": 1}), gpus=SPARE_GPUS)
    kinds = ["guessed"] * 8 + ["good"] * 4 + ["guessed"] * 11
    for number, kind in enumerate(kinds):
        poll(sim.push(f"{kind} {number}"))
    assert [event.reason for event in sim.events].count("Rejected") == kinds.count("guessed")
    assert [entry.outcome for entry in sim.status.history] == ["Rejected"] * 10 + ["Serving"]


def test_the_claim_is_made_with_room_for_the_checkpoints_that_are_kept():
    sim = serving(followed(), gpus=SPARE_GPUS)
    size = sim.claims["qwen-models"].size
    for number in range(10):
        poll(sim.push(f"good {number}"))
    assert sim.claims["qwen-models"].size == size


@pytest.mark.parametrize("strategy", ["Auto", "Surge"])
def test_with_no_spare_gpus_a_checkpoint_waits_and_says_so(strategy):
    sim = serving(followed(rollout={"strategy": strategy}))
    (pod,) = sim.pods
    for content in ("weaker 1", "better 1"):
        poll(sim.push(content), stays_ready(sim)).run_for(stays_ready(sim), minutes=10)
    assert (sim.pods[pod].gets_traffic, len(sim.pods), following(sim)) == (True, 1, ("False", "WaitingForRoom"))
    assert "unless rollout.strategy is Replace" in news(sim)
    decided = plan(sim.world())
    assert (decided.settled, decided.wake_at) == (True, sim.now + timedelta(minutes=1))
    assert sum("-fetch-" in name for name in sim.jobs) == 1

    sim.gpus["node-1"] = 4
    assert (sim.settle().serving, sim.tried[1:]) == (["better"], ["better 1"])


@pytest.mark.parametrize("way", ["Replace", "retry"])
def test_the_user_can_let_a_waiting_checkpoint_in(way):
    sim = poll(serving(followed()).push("better 1"))
    sim.retry = "1" if way == "retry" else None
    assert sim.apply(followed(rollout=REPLACE if way == "Replace" else {})).serving == ["better"]


def test_under_replace_the_resource_is_not_ready_while_a_checkpoint_is_tried():
    sim, seen = serving(followed(rollout=REPLACE)), set()
    poll(sim.push("guessed 1"), lambda: seen.add((sim.status.phase, sim.status.holds(ConditionType.READY))))
    assert {("Trying", False), ("RollingBack", False)} < seen
    assert (sim.serving, sim.status.holds(ConditionType.READY)) == (["good"], True)


def test_a_waiting_checkpoint_leaves_a_lost_pods_gpus_to_its_successor():
    sim = poll(serving(followed(rollout={"surgeTimeout": "1h"})).push("guessed 1"))
    (lost,) = (pod for pod in sim.pods.values() if pod.serving)
    sim.pods[lost.name] = replace(lost, terminating=True)
    sim.pods["successor"] = Pod("successor", "successor", lost.revision, lost.requests, serving=True)
    sim.reconcile()
    assert sim.sets[sim.status.candidate_revision].replicas == 0


def test_a_waiting_checkpoint_cannot_take_the_gpus_while_the_operator_is_away():
    sim = poll(serving(followed()).push("guessed 1"))
    sim.pods = {name: replace(pod, terminating=pod.serving) for name, pod in sim.pods.items()}
    for _ in range(10):
        sim.advance()
    assert sim.serving == ["good"]


def test_where_only_the_scheduler_objects_a_checkpoint_asks_again_now_and_then(sim):
    sim.faults["schedule"].add("better")
    pending = set()
    poll(sim.push("better 1")).run_for(lambda: pending.update(n for n, p in sim.pods.items() if not p.node), minutes=40)
    assert (len(pending), following(sim)) == (2, ("False", "WaitingForRoom"))
    sim.faults["schedule"].clear()
    assert sim.run_for(minutes=17).serving == ["better"]


def test_new_checkpoints_do_not_prolong_the_outage_of_one_that_is_stuck():
    sim, down = serving(followed(interval="2m", rollout=REPLACE)), []
    sim.faults["trial"].add("better")
    for number in range(8):
        sim.push(f"better {number}").run_for(lambda: down.append(not sim.serving), minutes=2)
    assert (sim.serving, following(sim)) == (["good"], ("Unknown", "Paused"))
    assert sum(down) * TICK < timedelta(minutes=7)


def test_a_poll_whose_pod_was_collected_is_made_again(sim):
    (name,) = (name for name in sim.jobs if "-look-" in name)
    sim.jobs[name] = replace(sim.jobs[name], message=None, report_is_lost=True)
    seen = set()
    sim.run_for(lambda: seen.add(following(sim)[0]), minutes=1)
    assert ("False" in seen, following(sim)) == (False, ("True", "UpToDate"))


def test_a_waiting_checkpoint_does_not_keep_replicas_from_rising():
    shared = {"storage": {"accessMode": "ReadWriteMany"}}
    sim = poll(serving(followed(**shared)).push("better 1"))
    sim.apply(followed(**shared, replicas=2)).gpus["node-2"] = 2
    assert sim.settle().serving == ["good", "good"]


@pytest.mark.parametrize("end", ["unfollowed", "reverted"])
def test_a_waiting_checkpoint_is_dropped(end):
    sim = serving(followed())
    first = sim.contents[sim.status.drafter_commit]
    poll(sim.push("better 1"))
    sim.apply(spec()) if end == "unfollowed" else poll(sim.push(first))
    assert (sim.serving, len(sim.pods), sim.status.candidate_revision) == (["good"], 1, None)


def test_a_trainer_that_is_faster_than_a_rollout_still_gets_verdicts():
    sim = serving(spec(), gpus=SPARE_GPUS)
    sim.spec = followed(interval="1s")
    sim.run_for(lambda: sim.push(f"good {sim.now}"), minutes=10)
    assert len(sim.tried) >= 5
    assert "Untried" not in [entry.outcome for entry in sim.status.history[1:]]


def test_a_hub_outage_is_no_verdict_and_one_event(sim):
    sim.hub_is_down, events = True, len(sim.events)
    poll(sim.push("better 1"), stays_ready(sim)).run_for(stays_ready(sim), minutes=20)
    assert (following(sim), len(sim.revisions)) == (("False", "HubUnavailable"), 1)
    assert [event.reason for event in sim.events[events:]] == ["HubUnavailable"]
    sim.hub_is_down = False
    assert sim.run_for(minutes=8).serving == ["better"]


def test_an_outage_in_the_middle_of_a_fetch_leaves_the_resource_ready(sim):
    sim.faults["fetch"].add("better")
    sim.push("better 1").now += timedelta(hours=1)
    assert following(sim.run_for(stays_ready(sim), minutes=10)) == ("False", "Outage")
    sim.faults["fetch"].clear()
    assert sim.run_for(minutes=3).serving == ["better"]


def test_the_guard_takes_a_checkpoint_back_and_it_stays_out(sim):
    poll(sim.push("better 1")).breach().settle()
    assert (poll(sim).serving, sim.status.phase, following(sim)[1]) == (["good"], "Serving", "CheckpointRejected")


def test_a_workload_shift_does_not_walk_back_through_old_checkpoints(sim):
    poll(poll(sim.push("better 1"))).breach().settle()
    poll(sim).breach().settle()
    assert (poll(sim).serving, sim.status.phase) == (["none"], "RolledBack")
    assert poll(sim.push("better 2")).serving == ["better"]


def test_a_branch_that_goes_back_is_followed_with_a_new_trial(sim):
    poll(poll(sim.push("better 1")).push("good 2"))
    assert (poll(sim.push("better 1")).serving, len(sim.revisions)) == (["better"], 3)
    assert sim.tried.count("better 1") == 2


def test_an_edit_is_made_to_the_checkpoint_that_serves_and_can_be_undone():
    sim = poll(poll(serving(followed(rollout=REPLACE)).push("better 1")).push("guessed 1"))
    before = sim.status.serving_revision
    assert sim.apply(followed(servedModelNames=["new"])).serving == ["better"]
    assert sim.status.serving_revision != before
    assert (sim.apply(followed()).status.serving_revision, sim.status.phase) == (before, "Serving")


def test_suspend_stops_the_polls(sim):
    writes = sim.apply(followed(suspend=True)).writes
    assert (poll(sim.push("better 1")).writes, following(sim)) == (writes, ("Unknown", "Paused"))


def test_with_no_replicas_checkpoints_are_checked_and_fetched():
    sim = poll(serving(followed(replicas=0)).push("better 1"))
    assert (sim.status.phase, sim.pods) == ("ScaledToZero", {})
    assert f"v1/repos/{sim.commits['acme/good']}" in sim.store
    assert sim.apply(followed()).serving == ["better"]
