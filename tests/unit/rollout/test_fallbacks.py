"""What serves next, in the cases that are too slow or too many for the real control plane."""

from datetime import timedelta

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.guard.watch import Reading
from testbed.simulation import serving, spec

WITH_MTP = {"uri": "acme/with-mtp"}


def degraded(sim):
    condition = sim.status.condition(ConditionType.DEGRADED)
    return condition.reason if condition.status == "True" else None


@pytest.mark.parametrize("drafter", ["bare", "guessed", "crashing"])
def test_a_first_deployment_falls_back_to_mtp_which_the_users_threshold_does_not_bind(drafter):
    sim = serving(spec(drafter, target=WITH_MTP, guard={"minAcceptanceLength": 3}))
    assert (sim.serving, sim.status.phase) == (["mtp"], "RolledBack")


def test_a_fallback_that_preflight_refuses_or_that_fails_its_trial_is_skipped():
    fallbacks = [{"method": "mtp"}, {"method": "ngram"}, {"method": "none"}]
    sim = serving(spec("guessed", speculation={"fallbacks": fallbacks}))
    assert [(entry.method, entry.outcome) for entry in sim.status.history] == [
        ("none", "Serving"),
        ("ngram", "Rejected"),
        ("dflash", "Rejected"),
    ]
    assert "Rejected" in [event.reason for event in sim.events]


def test_the_chain_only_goes_down():
    sim = serving(spec("good", target=WITH_MTP), spec("better", target=WITH_MTP))
    assert [sim.breach().settle().serving for _ in range(4)] == [["good"], ["mtp"], ["none"], ["none"]]


def test_the_target_never_changes_by_itself():
    sim = serving(spec("good"), spec("good", target=WITH_MTP))
    target = sim.status.target_commit
    assert sim.breach().settle().serving == ["mtp"]
    assert sim.status.target_commit == target


def test_a_failed_trial_returns_to_what_was_serving_whatever_its_target():
    sim = serving(spec("good"))
    before = sim.status.serving_revision
    assert sim.apply(spec("guessed", target=WITH_MTP)).status.serving_revision == before


@pytest.mark.parametrize(("fallbacks", "last"), [([], "good"), ([{"method": "ngram"}], "ngram")])
def test_the_last_fallback_stays_and_says_so(fallbacks, last):
    sim = serving(spec("good", speculation={"fallbacks": fallbacks}))
    sim.breach().settle().breach().settle()
    assert sim.serving == [last]
    assert "nothing is left to fall back to" in sim.status.condition(ConditionType.DEGRADED).message


def test_with_no_fallback_a_first_deployment_fails_and_frees_its_gpus():
    sim = serving(spec("guessed", speculation={"fallbacks": []}))
    assert (sim.status.phase, sim.pods) == ("Failed", {})


def test_idle_time_does_not_use_up_patience():
    sim = serving(spec("good"))
    sim.now += timedelta(hours=2)
    assert degraded(sim.breach().settle()) == "WorkloadShift"
    sim.now += timedelta(days=1)
    assert sim.settle().serving == ["good"]
    assert sim.breach().settle().serving == ["none"]


def test_a_workload_shift_outlives_a_restart_and_ends_with_sound_traffic():
    sim = serving(spec("good"))
    sim.now += timedelta(hours=2)
    sim.breach().settle().readings.clear()
    assert degraded(sim.settle()) == "WorkloadShift"
    sim.readings[sim.watches[0].key] = Reading(recovered=True)
    assert degraded(sim.settle()) is None


def test_a_rejected_revision_leaves_service_even_under_surge_or_beside_a_stalled_candidate():
    surge = {"strategy": "Surge"}
    sim = serving(spec("good", rollout=surge), spec("better", rollout=surge, gpu={"count": 8}))
    assert (sim.serving, sim.status.holds(ConditionType.STALLED)) == (["good"], True)
    assert sim.breach().settle().serving == ["none"]


def test_slightly_worse_drafters_cannot_ratchet_the_length_down():
    short = {"revisionHistoryLimit": 0}
    sim = serving(
        *(spec(name, rollout=short) for name in ("good", "weaker")),
        spec("weaker", rollout=short, servedModelNames=["a"]),
    )
    assert sim.apply(spec("weakest", rollout=short)).serving == ["weaker"]
    assert "2.60 is 35% under the best seen, 4.00" in sim.message
    assert sim.apply(spec("weakest", trial={"maxRelativeDrop": 0.5})).serving == ["weakest"]


def test_a_speed_threshold_rejects_a_slow_drafter_but_not_its_fallback():
    sim = serving(spec("good", target=WITH_MTP, trial={"minTokensPerSecond": 100}))
    assert sim.serving == ["mtp"]
    assert "80 tokens/s is under trial.minTokensPerSecond, 100" in sim.message


def test_dropping_the_drafter_after_a_rollback_restarts_nothing():
    sim = serving(spec("guessed"))
    pods = set(sim.pods)
    assert sim.apply(spec(None)).status.phase == "Serving"
    assert set(sim.pods) == pods


def test_history_is_bounded_and_keeps_what_a_rollback_needs():
    sim = serving(*(spec(servedModelNames=[f"name-{n}"], rollout={"revisionHistoryLimit": 1}) for n in range(6)))
    assert len(sim.revisions) == 3
    assert len(sim.jobs) == 2
    assert len(sim.sets) == 1


def test_a_lost_or_drained_node_is_left_for_another():
    sim = serving(spec(), gpus={"a": 2, "b": 2, "c": 2})
    del sim.gpus["a"]
    assert [pod.node for pod in sim.settle().pods.values()] == ["c"], "the scheduler chooses for a bound claim"
    sim.cordoned.add("c")
    assert [pod.node for pod in sim.settle().pods.values()] == ["c"]
    sim.pods.clear()
    assert [pod.node for pod in sim.settle().pods.values()] == ["b"]


def test_the_claim_has_room_for_two_versions_and_grows_when_more_are_kept():
    sim = serving(spec("good"), model_size=10 * 2**30)
    assert sim.claims["qwen-models"].size == (44 + 4) * 2**30  # With the compile cache.
    sim.apply(spec("better"))
    sim.apply(spec("weaker", target=WITH_MTP))
    assert sim.claims["qwen-models"].size in (55 * 2**30, 56 * 2**30)


def test_a_fixed_site_setting_reaches_a_revision_that_never_ran():
    sim = serving(spec(), gpus={"a": 1})
    assert sim.status.condition(ConditionType.STALLED).reason == "NoMatchingNode"
    sim.site = sim.site.replace(gpu_count=1)
    assert sim.settle().serving == ["good"]


def test_a_drafter_that_now_fails_its_prompts_gives_way_to_the_last_good_one_with_the_new_settings():
    sim = serving(spec("good"), spec("better", servedModelNames=["new"]))
    sim.now += timedelta(hours=2)
    sim.lengths["better"] = 1.1
    assert sim.breach().settle().serving == ["good"]
    assert sim.revisions[sim.status.serving_revision].record.setup.served_model_names == ["new"]


def test_an_old_workload_shift_does_not_return_with_its_revision():
    sim = serving(spec("good"))
    sim.now += timedelta(hours=2)
    sim.breach().settle().apply(spec("better"))
    sim.readings.clear()
    assert (sim.breach().settle().serving, degraded(sim)) == (["good"], None)


@pytest.mark.parametrize("control", [{"suspend": True}, {"guard": {"mode": "Observe"}}])
def test_a_breach_is_only_reported_when_told_so(control):
    sim = serving(spec("good"), spec("good", **control)).breach().settle()
    assert (sim.serving, degraded(sim)) == (["good"], "LowAcceptanceLength")


def test_suspend_holds_back_an_edit():
    assert serving(spec("good"), spec("better", suspend=True)).serving == ["good"]


def test_an_engine_that_hangs_is_rejected_at_its_start_timeout():
    sim = serving(spec("good"), spec("hanging", rollout={"startTimeout": "3m"}))
    assert sim.serving == []
    assert sim.run_for(minutes=4).serving == ["good"]
    assert "not ready within rollout.startTimeout, 3m" in sim.message


def test_a_slower_drafter_misses_the_speed_up():
    sim = serving(spec("good"), spec("weaker", trial={"minSpeedup": 0.9}))
    assert sim.serving == ["good"]
    assert "64 tokens/s is 0.80 times the 80" in sim.message


def test_a_retry_fetches_what_was_pruned_and_holds_one_new_trial():
    sim = serving(spec("good"), spec("guessed"), spec("better"), spec("guessed"))
    trials, sim.retry, sim.lengths["guessed"] = sim.trials, "1", 4.4
    assert sim.settle().serving == ["guessed"]
    assert (sim.trials, sim.status.last_handled_retry) == (trials + 1, "1")


def test_a_fallback_does_not_count_on_models_that_were_pruned():
    other, nothing = {"uri": "acme/other"}, {"fallbacks": []}
    sim = serving(spec("guessed", speculation=nothing), spec("guessed", target=other, speculation=nothing))
    assert sim.apply(spec("guessed")).serving == ["none"]


def test_a_branch_keeps_its_commit_through_edits_and_upgrades():
    sim = serving(spec(replicas=0))
    (commits,) = {revision.record.commits for revision in sim.revisions.values()}
    sim.commits = {"acme/target": "1" * 40, "acme/good": "2" * 40}
    sim.site = sim.site.replace(job_image="newer")
    status = sim.settle().apply(spec(servedModelNames=["new"])).status
    assert (status.target_commit, status.drafter_commit) == commits

    sim.retry = "1"
    assert (sim.settle().status.target_commit, sim.status.drafter_commit) == (commits[0], "2" * 40)


def test_a_volume_with_two_names_keeps_the_serving_models():
    sim = serving(spec("good"), gpus={"a": 4})
    assert sim.apply(spec("guessed", target=WITH_MTP, storage={"claimName": "qwen-models"})).serving == ["good"]


def test_arguments_stay_out_of_status():
    sim = serving(spec("good"), spec("guessed", engine={"extraArgs": ["--otlp-traces-endpoint=u:hunter2@host"]}))
    assert "engine.extraArgs changed" in sim.message
    assert "hunter2" not in sim.status.model_dump_json()


@pytest.mark.parametrize("drafter", ["bare", "guessed"])
def test_a_later_restart_is_no_new_rollback(drafter):
    sim = serving(spec("good"), spec(drafter))
    events, phases = len(sim.events), set()
    sim.pods.clear()
    sim.settle(lambda: phases.add(sim.status.phase))
    assert (len(phases), len(sim.events)) == (1, events)


def test_a_users_key_named_commit_does_not_keep_a_verdict_from_being_written():
    guessed = spec("guessed")
    sim = serving(spec("good"), guessed.replace(drafter=guessed.drafter.replace(config_overrides={"commit": 7})))
    assert sim.serving == ["good"]
    assert "drafter.configOverrides.commit is 7" in sim.message
