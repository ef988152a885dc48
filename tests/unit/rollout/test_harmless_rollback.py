"""A rollback changes only the speculation and the image, and stops a pod only for a replacement that can start."""

import pytest

from testbed.simulation import serving, spec

KEY = {"apiKeySecretRef": {"name": "keys", "key": "api"}}
NEW_IMAGE = "vllm/vllm-openai:v0.36.0"
SETTINGS = {
    "servedModelNames": ["new"],
    "engine": KEY | {"maxModelLen": 999, "extraArgs": ["--seed=1"], "env": [{"name": "A", "value": "b"}]},
    "podTemplate": {"metadata": {"labels": {"team": "ml"}}},
}


def record_of(sim):
    return sim.revisions[sim.status.serving_revision].record


def test_every_other_setting_of_the_failed_revision_stays_all_the_way_down():
    sim = serving(spec("good"), spec("better", **SETTINGS))
    failed = record_of(sim).setup
    for kind in ("good", "none"):
        assert sim.breach().settle().serving == [kind]
        assert record_of(sim).setup.replace(drafter=failed.drafter, speculation=failed.speculation) == failed


def test_status_lists_what_is_not_in_effect():
    sim = serving(spec("good"), spec("better", speculation={"numSpeculativeTokens": 3}, **SETTINGS))
    assert sim.status.not_in_effect is None
    assert sim.breach().settle().status.not_in_effect == ["drafter", "speculation.numSpeculativeTokens"]
    assert "not in effect: drafter, speculation.numSpeculativeTokens" in sim.message


@pytest.mark.parametrize(("settings", "new_trials"), [({}, 0), (SETTINGS, 1)])
def test_only_a_result_that_is_new_gets_a_trial(settings, new_trials):
    sim = serving(spec("good"), spec("better", **settings))
    trials = sim.trials
    assert (sim.breach().settle().serving, sim.trials - trials) == (["good"], new_trials)


def test_the_image_goes_back_after_the_speculation_and_before_the_fallbacks():
    sim = serving(spec("good"), spec("better", engine=KEY | {"image": NEW_IMAGE}))
    steps = [(*sim.breach().settle().serving, record_of(sim).image == NEW_IMAGE) for _ in range(3)]
    assert steps == [("good", True), ("good", False), ("none", False)]
    assert record_of(sim).setup.engine.api_key_secret_ref.name == "keys"


def test_it_does_not_walk_through_old_revisions():
    sim = serving(spec("weakest"), spec("weaker"), spec("good"), spec("better"))
    assert [sim.breach().settle().serving for _ in range(2)] == [["good"], ["none"]]


def test_an_edit_that_left_the_speculation_alone_goes_to_a_fallback_and_keeps_its_key():
    sim = serving(spec("good"), spec("good", engine=KEY))
    assert sim.breach().settle().serving == ["none"]
    assert record_of(sim).setup.engine.api_key_secret_ref.name == "keys"


def test_the_only_pod_stays_until_its_replacement_is_known_to_be_able_to_start():
    sim = serving(spec("good"), spec("better"))
    sim.faults["verify"] |= {"good", "none"}
    assert (sim.breach().run_for(minutes=4).serving, sim.condition("Stalled")) == (["better"], "Outage")
    assert sim.run_for(minutes=10).serving == ["better"]
    sim.faults["verify"].clear()
    assert sim.settle().serving == ["none"]


def test_a_damaged_store_is_repaired_before_the_only_pod_stops():
    sim = serving(spec("good"), spec("better"))
    sim.damaged, sim.hub_is_down = set(sim.store), True
    assert sim.breach().run_for(minutes=4).serving == ["better"]
    sim.hub_is_down = False
    assert sim.settle().serving == ["good"]
    assert [entry.outcome for entry in sim.status.history] == ["Rejected", "Serving"]


@pytest.mark.parametrize("hub_is_down", [False, True])
def test_crashes_from_a_damaged_store_are_no_verdict(hub_is_down):
    sim = serving(spec("good"))
    sim.damaged, sim.hub_is_down = set(sim.store), hub_is_down
    sim.crash(*sim.pods).run_for(minutes=20)
    sim.hub_is_down = False
    assert (sim.settle().serving, sim.status.phase, sim.damaged) == (["good"], "Serving", set())


def test_with_the_hub_down_an_edit_needs_only_the_stored_models():
    sim = serving(spec("good"))
    sim.hub_is_down = True
    assert sim.apply(spec("good", **SETTINGS)).status.phase == "Serving"
    assert record_of(sim).setup.served_model_names == ["new"]
    assert (sim.apply(spec("better")).serving, sim.condition("Stalled")) == (["good"], "HubUnavailable")


@pytest.mark.parametrize("seconds", range(0, 90, 5))
@pytest.mark.parametrize("change", ["edit", "rollback"])
def test_a_suspension_at_any_moment_leaves_a_pod_serving_and_then_changes_nothing(change, seconds):
    sim = serving(spec("good"))
    if change == "edit":
        sim.spec = spec("better")
    else:
        sim.breach()
    sim.run_for(seconds=seconds).apply(sim.spec.replace(suspend=True))
    writes = sim.writes
    assert (len(sim.run_for(minutes=1).serving), sim.status.phase, sim.writes) == (1, "Suspended", writes)


@pytest.mark.parametrize("seconds", range(0, 90, 5))
def test_a_cordon_at_any_moment_of_a_failing_rollout_leaves_the_good_revision_its_pod(seconds):
    sim = serving(spec("good"))
    sim.spec = spec("guessed")
    sim.run_for(seconds=seconds).cordoned.add("node-1")
    assert sim.settle().serving == ["good"]
    assert not any(each.takeover for each in sim.sets.values() if each.replicas)


def test_the_replacement_is_first_in_line_before_a_pod_stops():
    sim = serving(spec("good")).breach()
    sim.run_until(lambda: not sim.serving)
    assert [pod.takeover.node for pod in sim.pods.values() if not pod.terminating] == ["node-1"]
