"""Abort, rollback and restart, and what all requests share."""

import pytest

from dflash_operator.api.requests import annotation_for
from dflash_operator.api.status import ConditionType, Status
from testbed.simulation import Simulation, followed, serving, spec

SPARE, FULL = {"a": 4}, {"a": 2}
NEW_IMAGE = {"image": "vllm/vllm-openai:v0.36.0"}


def refusal(sim, verb, *revisions):
    """Ask, and return why not. A refused request changes nothing."""
    before = sim.status.phase, set(sim.pods)
    answer = sim.ask(verb, *revisions).run_for(minutes=1).answer(verb)
    assert (answer.accepted, sim.status.phase, set(sim.pods)) == (False, *before)
    return answer.message


@pytest.mark.parametrize("gpus", [SPARE, FULL])
@pytest.mark.parametrize("phase", ["Fetching", "Starting", "Trying"])
def test_abort_keeps_or_restores_the_stable_revision_until_a_retry(gpus, phase):
    sim = serving(spec(), gpus=gpus)
    pods, sim.spec = set(sim.pods), spec("better")
    sim.run_until(lambda: sim.status.phase == phase).ask("abort").settle()
    assert (sim.serving, sim.status.phase, sim.condition(ConditionType.STALLED)) == (["good"], "RolledBack", "Aborted")
    assert set(sim.pods) == pods or (gpus, phase) == (FULL, "Trying")
    sim.retry = "1"
    assert sim.settle().serving == ["better"]


@pytest.mark.parametrize("gate", [{"approval": "Manual"}, {"canary": {}}])
def test_abort_at_a_gate(gate):
    sim = serving(spec(), gpus=SPARE)
    pods = set(sim.pods)
    assert set(sim.apply(spec("better", rollout=gate)).ask("abort").settle().pods) == pods


def test_an_aborted_first_deployment_starts_no_fallback():
    sim = Simulation(spec())
    sim.run_until(lambda: sim.status.phase == "Trying").ask("abort").settle()
    assert (sim.pods, sim.status.phase) == ({}, "Failed")


def test_abort_and_promote_together_abort():
    sim = serving(spec(), spec("better", rollout={"approval": "Manual"}), gpus=SPARE)
    sim.ask("promote").ask("abort").settle()
    assert (sim.serving, sim.answer("promote").accepted) == (["good"], False)


def test_abort_of_what_is_promoted_points_to_rollback():
    sim = serving(spec(), spec("better"))
    assert "ask for a rollback" in refusal(sim, "abort", sim.status.serving_revision)


def test_a_rollback_holds_through_scaling_and_other_edits_and_ends_with_a_new_revision():
    sim = serving(spec(), spec("better"), gpus=SPARE)
    trials = sim.trials
    sim.ask("rollback").settle(lambda: sim.serving or pytest.fail("nothing answers"))
    assert (sim.serving, sim.trials, sim.status.not_in_effect) == (["good"], trials, ["drafter"])
    assert (sim.status.phase, sim.condition(ConditionType.STALLED)) == ("RolledBack", "RollbackRequested")
    assert [each.request for each in sim.status.history[0].requests] == ["rollback"]

    sim.annotations.clear()
    assert sim.apply(spec("better", replicas=2, guard={"minAcceptanceLength": 2})).serving == ["good", "good"]
    assert (sim.apply(spec("weaker", trial={"maxRelativeDrop": 0.5})).serving, sim.status.phase) == (
        ["weaker"],
        "Serving",
    )


def test_a_retry_ends_a_rollback_and_the_old_annotation_does_not_repeat_it():
    sim = serving(spec(), spec("better")).ask("rollback").settle()
    sim.retry, sim.status = "1", Status()
    assert (sim.settle().serving, sim.status.phase) == (["better"], "Serving")


def test_rollback_to_a_named_revision_and_again_from_there():
    sim = serving(spec("weaker"), spec("good"), spec("better"))
    assert sim.ask("rollback", to=sim.revision_of("weaker")).settle().serving == ["weaker"]
    assert sim.ask("rollback").settle().serving == ["good"]
    assert "There is none" in refusal(sim, "rollback")


def test_a_rollback_takes_speculation_and_image_at_once_and_keeps_what_clients_rely_on():
    sim = serving(spec(), spec("better", engine=NEW_IMAGE, servedModelNames=["new"])).ask("rollback").settle()
    record = sim.world().promoted[0].record
    assert (sim.serving, record.image[-7:], record.setup.served_model_names) == (["good"], "v0.35.0", ["new"])
    assert "servedModelNames" in sim.answer("rollback").message


def test_a_rollback_may_turn_speculation_back_on():
    assert serving(spec(), spec(None)).ask("rollback").settle().serving == ["good"]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (spec(target={"uri": "acme/other"}), "has another target"),
        (spec(engine={"extraArgs": ["--seed=1"]}), "(engine.extraArgs): revert the spec"),
        (spec("better", rollout={"approval": "Manual"}), "abort it first"),
        (spec("guessed"), "There is none"),
    ],
)
def test_a_rollback_that_cannot_help_is_refused(second, cause):
    assert cause in refusal(serving(spec(), second, gpus=SPARE), "rollback")


def test_a_rollback_to_a_rejected_revision_is_refused():
    sim = serving(spec(), spec("guessed"), spec("better"))
    assert f"Those are: {sim.revision_of('good')}" in refusal(sim, "rollback", None, sim.revision_of("guessed"))


def test_a_late_rollback_cannot_hit_the_next_revision():
    sim = serving(spec("weaker"), spec("good"), spec("better"))
    assert "not the one in service" in refusal(sim, "rollback", sim.revision_of("good"))


def test_a_rollback_stops_no_pod_until_the_earlier_revision_is_known_to_start():
    sim = serving(spec(), spec("better"))
    sim.faults["verify"].add("good")
    assert sim.ask("rollback").run_for(minutes=2).serving == ["better"]


def test_a_rollback_pauses_following():
    sim = serving(followed(interval="1m"), gpus=SPARE)
    first = sim.status.serving_revision
    sim.push("better 1").run_for(minutes=5).push("better 2").run_for(minutes=5)
    sim.ask("rollback", to=first).run_for(minutes=1).push("better 3").run_for(minutes=10)
    assert (sim.status.serving_revision, sim.status.condition(ConditionType.FOLLOWING).reason) == (first, "Paused")
    sim.retry = "1"
    assert sim.run_for(minutes=5).world().promoted[0].record.drafter.content == "better 3"


def restarted(sim, fewest):
    """Restart, and check that this many pods answer all the time."""
    before, revision, trials = set(sim.pods), sim.status.serving_revision, sim.trials
    sim.ask("restart").settle(lambda: len(sim.serving) >= fewest or pytest.fail(f"only {sim.serving} answer"))
    assert before.isdisjoint(sim.pods)
    assert (len(sim.pods), len(sim.serving)) == (len(before), len(before))
    assert (sim.status.serving_revision, sim.trials, sim.status.pods_to_restart) == (revision, trials, None)
    assert not sim.unchecked_stops
    return sim


@pytest.mark.parametrize("strategy", ["Auto", "Surge", "Replace"])
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_restart_with_spare_gpus_never_lacks_a_pod(strategy, replicas):
    sim = serving(spec(replicas=replicas, rollout={"strategy": strategy}), gpus={"a": 2 * replicas + 2})
    assert restarted(sim, replicas).status.phase == "Serving"
    assert "Restarting" in [event.reason for event in sim.events]


@pytest.mark.parametrize("strategy", ["Auto", "Replace"])
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_restart_with_no_spare_gpus_stops_one_pod_at_a_time(strategy, replicas):
    restarted(serving(spec(replicas=replicas, rollout={"strategy": strategy}), gpus={"a": 2 * replicas}), replicas - 1)


def test_a_restart_by_surge_waits_for_gpus():
    sim = serving(spec(rollout={"strategy": "Surge"}))
    (old,) = sim.pods
    sim.ask("restart").run_for(minutes=10)
    assert (sim.pods[old].gets_traffic, sim.status.pods_to_restart) == (True, 1)
    assert "rollout.strategy" in sim.status.condition(ConditionType.STALLED, "True").message
    sim.gpus["node-1"] = 4
    assert old not in sim.settle().pods


@pytest.mark.parametrize(("gpus", "fault"), [(SPARE, "mount"), (FULL, "verify")])
def test_a_restart_keeps_the_old_pod_while_a_new_one_could_not_start(gpus, fault):
    sim = serving(spec(), gpus=gpus)
    (old,) = sim.pods
    sim.faults[fault].add("good")
    sim.ask("restart").run_for(minutes=10)
    assert (sim.pods[old].gets_traffic, sim.status.holds(ConditionType.STALLED)) == (True, True)


def test_a_restart_needs_no_approval_and_works_on_a_fallback():
    sim = serving(spec("guessed", rollout={"approval": "Manual"}), gpus=SPARE)
    assert restarted(sim, 1).status.phase == "RolledBack"


def test_a_request_waits_while_the_resource_is_suspended():
    sim = serving(spec(), spec("better"), spec("better", suspend=True)).ask("rollback").settle()
    assert (sim.serving, sim.answer("rollback")) == (["better"], None)
    assert sim.apply(spec("better")).serving == ["good"]


@pytest.mark.parametrize("value", ["true", "yes\x1b[2J", "x" * 5000, "f" * 10 + "@1"])
def test_a_value_that_names_no_revision_is_refused_once(value):
    sim = serving(spec())
    sim.annotations[annotation_for("restart")] = value
    writes = sim.writes
    answer = sim.settle().answer("restart")
    assert (answer.accepted, sim.writes - writes, sim.status.history[0].requests) == (False, 1, None)
    assert answer.value.isprintable()
    assert len(answer.value) <= 200


def test_a_copied_annotation_does_not_act_on_a_new_resource():
    sim = Simulation(spec()).ask("abort", serving(spec()).status.serving_revision).settle()
    assert (sim.serving, sim.answer("abort").accepted) == (["good"], False)


def test_only_the_last_few_answers_are_kept():
    sim = serving(spec())
    for _ in range(10):
        refusal(sim, "promote", sim.status.serving_revision)
    assert len(sim.status.history[0].requests) == 3


def test_each_answer_is_one_event():
    sim = serving(spec(), spec("better")).ask("promote").ask("rollback").run_for(minutes=5)
    told = [(each.reason, each.warning) for each in sim.events if each.reason.endswith(("Accepted", "Refused"))]
    assert told == [("RollbackAccepted", False), ("PromoteRefused", True)]


def test_an_old_value_that_comes_back_from_git_does_not_act_again():
    sim = serving(spec(), gpus=SPARE).ask("restart").settle()
    in_git = dict(sim.annotations)
    for _ in range(4):
        sim.ask("restart").settle()
    pods, sim.annotations = set(sim.pods), in_git
    assert (set(sim.settle().pods), sim.answer("restart").accepted) == (pods, False)


@pytest.mark.parametrize(
    ("drafter", "mishap"),
    [(None, "corrupt"), (None, "mount"), (None, "crashes_in_service"), ("better", "corrupt"), ("better", "mount")],
)
def test_a_rollback_is_undone_if_nothing_else_can_serve(drafter, mishap):
    second = spec(drafter, engine={"maxModelLen": 999}, speculation={"fallbacks": [] if drafter else None})
    sim = serving(spec(), second)
    before = sim.serving
    (sim.faults.get(mishap) if mishap in sim.faults else getattr(sim, mishap)).add("good")
    sim.ask("rollback").run_for(minutes=20)
    assert (sim.serving, sim.status.phase, sim.answer("rollback").accepted) == (before, "Serving", False)


@pytest.mark.parametrize(("aborted", "then"), [("good", "good"), (None, "none")])
def test_an_abort_takes_nothing_out_of_the_fallback_chain(aborted, then):
    sim = serving(
        *([spec()] if aborted else []), spec("better"), spec(aborted, rollout={"approval": "Manual"}), gpus=SPARE
    )
    sim.ask("abort").settle().apply(spec("better")).apply(spec("better", replicas=2))
    assert [each.reason for each in sim.events].count("Rejected") == 0
    assert sim.breach().settle().serving == [then, then]


def test_the_next_checkpoint_does_not_bring_back_an_aborted_edit():
    sim = serving(followed(interval="1m"), gpus=SPARE)
    first, sim.spec = sim.status.serving_revision, followed(interval="1m", engine=NEW_IMAGE)
    sim.run_until(lambda: sim.status.phase == "Trying").ask("abort").run_for(minutes=2)
    assert sim.push("better 1").run_for(minutes=6).status.serving_revision == first


@pytest.mark.parametrize("trouble", ["cordon", "lost GPU"])
def test_a_restart_keeps_a_pod_whose_replacement_would_not_fit(trouble):
    sim = serving(spec(), gpus=dict(FULL))
    (old,) = sim.pods
    sim.cordoned, sim.gpus = ({"a"}, sim.gpus) if trouble == "cordon" else (set(), {"a": 1})
    assert sim.ask("restart").run_for(minutes=10).pods[old].gets_traffic
    assert "would not make room" in sim.message


@pytest.mark.parametrize(("parser", "engine"), [("qwen3_coder", "sglang"), ("qwen3_xml", "vllm")])
def test_a_rollback_changes_the_engine_only_if_that_has_run_with_the_same_parsers(parser, engine):
    first = spec(engine={"name": "sglang", "toolCallParser": "qwen3_coder"})
    sim = serving(first, spec("better", engine={"toolCallParser": parser})).ask("rollback").settle()
    assert (sim.serving, sim.world().promoted[0].record.setup.engine_name) == (["good"], engine)
