"""Moving between methods and engines, and falling back to each method."""

import pytest

from testbed.simulation import Simulation, serving, spec

EAGLE3 = {"method": "eagle3", "drafter": {"uri": "acme/eagle"}}
SGLANG = {"name": "sglang"}
WITH_MTP = {"uri": "acme/with-mtp"}


def started(first, **lengths):
    sim = Simulation(first)
    sim.lengths |= {"eagle": 1.3} | lengths
    return sim.settle()


def arguments(sim):
    return " ".join(sim.revisions[sim.status.serving_revision].pod_template["spec"]["containers"][0]["args"])


def test_the_method_is_the_one_that_the_drafter_is_for_and_naming_it_restarts_nothing():
    sim = started(spec("eagle"), eagle=3)
    pods = list(sim.pods)
    assert (sim.status.phase, sim.status.method) == ("Serving", "eagle3")
    assert list(sim.apply(spec("eagle", speculation={"method": "eagle3"})).pods) == pods


@pytest.mark.parametrize(("drafter", "wrong", "right"), [("eagle", "dflash", "eagle3"), ("good", "eagle3", "dflash")])
def test_removing_a_wrong_method_fixes_it(drafter, wrong, right):
    sim = started(spec(drafter, speculation={"method": wrong}), eagle=3)
    assert sim.status.method == "none"
    assert (sim.apply(spec(drafter)).status.phase, sim.status.method) == ("Serving", right)


@pytest.mark.parametrize(("engine", "rendered"), [({}, '"method": "eagle3"'), (SGLANG, "algorithm=EAGLE3")])
def test_an_eagle3_fallback_is_on_disk_before_it_is_needed_and_the_users_threshold_does_not_bind_it(engine, rendered):
    sim = started(spec(engine=engine, speculation={"fallbacks": [EAGLE3, {"method": "none"}]}))
    sim.faults["fetch"] = {"good", "eagle", "none"}
    assert sim.breach().settle().serving == ["eagle"]
    assert rendered in arguments(sim)
    assert sim.breach().settle().serving == ["none"]


def test_an_eagle3_fallback_outlasts_the_fallbacks_above_it():
    fallbacks = [{"method": "mtp"}, EAGLE3, {"method": "none"}]
    sim = started(spec("bare", target=WITH_MTP, speculation={"fallbacks": fallbacks}))
    assert [sim.serving, *(sim.breach().settle().serving for _ in range(2))] == [["mtp"], ["eagle"], ["none"]]


def test_a_fallbacks_drafter_that_preflight_refuses_is_skipped():
    unfit = EAGLE3 | {"drafter": {"uri": "acme/good"}}
    assert started(spec("guessed", speculation={"fallbacks": [unfit, {"method": "none"}]})).serving == ["none"]


def test_a_fallback_is_never_served_with_another_drafter_than_the_one_that_was_checked():
    sim = started(spec(speculation={"fallbacks": [EAGLE3, {"method": "none"}]}))
    other = EAGLE3 | {"drafter": {"uri": "acme/other-eagle"}}
    sim.apply(spec("bare", speculation={"fallbacks": [other, {"method": "none"}]}))
    assert sim.breach().settle().serving == ["none"]


def test_extra_options_reach_the_engine_but_not_its_fallback():
    sim = serving(spec(target=WITH_MTP, speculation={"extraOptions": {"ddtree_budget": 32}}))
    assert '"ddtree_budget": 32' in arguments(sim)
    assert sim.breach().settle().serving == ["mtp"]
    assert "ddtree" not in arguments(sim)


NGRAM = {"drafter": None, "speculation": {"method": "ngram"}}


@pytest.mark.parametrize(
    ("before", "after", "phase"),
    [
        ({}, {"engine": SGLANG}, "RolledBack"),
        (NGRAM, NGRAM | {"engine": {"image": "newer"}}, "RolledBack"),
        (NGRAM, NGRAM | {"engine": SGLANG}, "Serving"),
        ({}, {"drafter": "eagle"}, "Serving"),
        ({"speculation": {"extraOptions": {"ddtree_budget": 32}}}, {}, "Serving"),
    ],
    ids=["a drafter on both engines", "ngram on one", "ngram on both", "two methods", "a tree and a chain"],
)
def test_a_drop_in_length_counts_only_where_lengths_are_comparable(before, after, phase):
    sim = started(spec(**before), good=4, ngram=4)
    sim.lengths |= {"good": 2, "ngram": 2, "eagle": 2}
    assert sim.apply(spec(**after)).status.phase == phase


@pytest.mark.parametrize(("asked", "method"), [(1.9, "dflash"), (2.1, "mtp")])
def test_speed_is_compared_across_methods_and_engines(asked, method):
    sim = started(spec(None, target=WITH_MTP, engine=SGLANG, speculation={"method": "mtp"}), mtp=2)
    assert sim.apply(spec(target=WITH_MTP, trial={"minSpeedup": asked})).status.method == method
    assert ("is 2.00 times the 40 of revision" in sim.message) == (method == "mtp")


def test_a_collapse_in_a_trial_points_to_recover_only_for_a_dflash_drafter():
    sim = serving(spec("guessed"))
    drafter = f"hf://acme/guessed@{sim.status.history[-1].drafter_commit}"
    assert f"`dflashctl recover --target hf://acme/target --drafter {drafter} --out config.json`" in sim.message
    assert "recover" not in started(spec("eagle"), eagle=1.1).message
    assert "recover" not in serving(spec("good"), spec("weakest")).message


MTP = {"method": "mtp"}
HEALTHY = {"assistant": 3, "small": 3, "novel": 3, "mtp": 3, "suffix": 3}


def test_an_unknown_drafter_is_refused_as_unknown_until_its_method_is_named():
    sim = started(spec("novel"), **HEALTHY)
    assert sim.serving == ["none"]
    assert {entry.method for entry in sim.status.history} == {"unknown", "none"}
    assert sim.apply(spec("novel", speculation={"method": "dflash"})).serving == ["novel"]


def test_mtp_drafts_with_a_head_of_its_own_once_the_spec_names_one():
    sim = started(spec(None, speculation=MTP), **HEALTHY)
    assert sim.serving == ["none"]
    assert (sim.apply(spec("assistant", speculation=MTP)).serving, sim.status.method) == (["assistant"], "mtp")
    assert '"model"' in arguments(sim)
    pods = list(sim.pods)
    assert list(sim.apply(spec("assistant")).pods) == pods


def test_a_drafter_that_is_left_in_the_spec_does_not_change_the_revision_of_a_target_with_its_own_layer():
    bare = started(spec(None, target=WITH_MTP, speculation=MTP), **HEALTHY)
    left = started(spec(target=WITH_MTP, speculation=MTP), **HEALTHY)
    assert (left.status.phase, left.status.serving_revision) == ("Serving", bare.status.serving_revision)

    # As after an upgrade: the revision has never heard of the drafter, and no check is needed to keep it.
    pods, jobs = list(bare.pods), set(bare.jobs)
    bare.apply(spec(target=WITH_MTP, speculation=MTP))
    assert (bare.status.phase, list(bare.pods), set(bare.jobs) - jobs) == ("Serving", pods, set())


@pytest.mark.parametrize("speculation", [{}, {"method": "dflash"}])
def test_a_drafter_that_mtp_ignored_serves_once_it_is_asked_for(speculation):
    sim = started(spec(target=WITH_MTP, speculation=MTP), **HEALTHY)
    assert sim.apply(spec(target=WITH_MTP, speculation=speculation)).serving == ["good"]


def test_removing_mtp_from_a_target_that_lacks_it_brings_the_drafter_back():
    sim = started(spec(speculation=MTP))
    assert sim.serving == ["none"]
    assert sim.apply(spec()).serving == ["good"]


@pytest.mark.parametrize(("method", "drafter"), [("mtp", "assistant"), ("draft_model", "small")])
def test_any_method_may_be_the_fallback_with_a_drafter(method, drafter):
    fallbacks = [{"method": method, "drafter": {"uri": f"acme/{drafter}"}}, MTP, {"method": "suffix"}]
    sim = started(spec(speculation={"fallbacks": fallbacks}), **HEALTHY)
    assert (sim.breach().settle().serving, sim.status.method) == ([drafter], method)
    assert sim.breach().settle().serving == ["suffix"]


def test_correcting_the_method_of_a_fallback_has_its_drafter_checked_again():
    def with_fallback(method):
        return spec(speculation={"fallbacks": [{"method": method, "drafter": {"uri": "acme/small"}}]})

    sim = started(with_fallback("eagle3"), **HEALTHY).apply(with_fallback("draft_model"))
    assert sim.breach().settle().serving == ["small"]
