"""The operator's metrics, of resources that the planner has really taken there."""

from datetime import timedelta

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from dflash_operator.controller.metrics import Metrics
from dflash_operator.controller.problems import Problem
from dflash_operator.controller.snapshot import Key
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.planner import plan
from dflash_operator.rollout.status.conditions import stalled_by
from testbed.simulation import COLLAPSED, Simulation, followed, serving, spec

KEY = Key("ns", "qwen")


def page(metrics):
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    return [sample for family in families for sample in family.samples if sample.labels.get("name") == KEY.name]


def samples(sim, name=None):
    """As an operator that has only just started serves them."""
    metrics, world = Metrics(), sim.world()
    metrics.reconciled(KEY, plan(world).status, world)
    return [sample for sample in page(metrics) if name in (None, sample.name)]


def values(sim, name):
    return [sample.value for sample in samples(sim, name)]


def problems(sim):
    reasons = {each.labels["problem"]: each.labels["reason"] for each in samples(sim, "dflash_problem_reason")}
    flags = {each.labels["problem"]: each.value for each in samples(sim, "dflash_problem")}
    assert flags == {problem: problem in reasons for problem in Problem}
    return reasons


def roles(sim):
    return {each.labels["role"]: each.labels["revision"] for each in samples(sim, "dflash_revision_info")}


def test_a_sound_first_deployment_and_a_surge_never_have_a_problem():
    sim, seen = Simulation(spec(), gpus={"node-1": 4}), []
    sim.settle(lambda: seen.append(problems(sim)))
    sim.spec = spec("better")
    sim.settle(lambda: seen.append(problems(sim)))
    assert sim.serving == ["better"]
    assert not any(seen)


def test_it_is_unavailable_between_two_revisions_but_not_when_scaled_to_zero():
    sim, seen = serving(spec()), set()
    sim.spec = spec("better")
    sim.settle(lambda: seen.update(problems(sim).items()))
    assert seen == {("Unavailable", "NoReadyPod")}
    assert problems(sim.apply(spec("better", replicas=0))) == {}


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        ([spec(), spec("guessed")], {"RolledBack": "LowAcceptanceLength"}),
        ([spec(), spec("bare")], {"Stalled": "PreflightFailed"}),
        ([spec("guessed")], {"RolledBack": "LowAcceptanceLength", "ServingFallback": "none"}),
        ([spec("guessed", speculation={"fallbacks": []})], {"Stalled": "LowAcceptanceLength"}),
        ([spec("guessed"), spec()], {}),
        ([spec("guessed"), spec(None, speculation={"method": "none"})], {}),
    ],
    ids=["rolled back", "refused", "fallback", "nothing to fall back to", "mended", "the fallback made the spec"],
)
def test_each_outcome_has_its_problems(specs, expected):
    assert problems(serving(*specs)) == expected


def test_a_breach_that_is_only_observed_is_low_acceptance():
    sim = serving(spec(guard={"mode": "Observe"})).breach().settle()
    assert problems(sim) == {"LowAcceptance": "LowAcceptanceLength"}


def test_a_pod_that_cannot_be_read_makes_the_guard_blind():
    sim = serving(spec())
    sim.readings = {sim.watches[0].key: Reading(blind="pod-a: timed out")}
    assert problems(sim.settle()) == {"GuardBlind": "ScrapeFailed"}


@pytest.mark.parametrize(("gpus", "expected"), [(4, {}), (2, {"NotFollowing": "WaitingForRoom"})])
def test_a_checkpoint_that_cannot_be_tried_is_a_problem_and_one_that_is_rejected_is_not(gpus, expected):
    sim = serving(followed(), gpus={"node-1": gpus}).push("guessed 1")
    sim.now += timedelta(hours=1)
    assert problems(sim.settle().run_for(minutes=5)) == expected
    assert len(sim.status.history) == 2


def test_a_resource_that_cannot_be_read_is_stalled():
    sim, metrics = serving(spec()), Metrics()
    metrics.reconciled(KEY, stalled_by(sim.status, sim.status, "InvalidSpec", "", sim.now), None)
    assert metrics.registry.get_sample_value("dflash_problem", KEY._asdict() | {"problem": "Stalled"}) == 1


def test_the_thresholds_are_those_that_bind_what_serves():
    floors = {"guard": {"minAcceptanceLength": 2, "minAcceptanceRate": 0.1}}
    for sim, length, rate in (
        (serving(spec(**floors)), [2], [0.1]),
        (serving(spec("guessed", target={"uri": "acme/with-mtp"}, **floors)), [1.2], []),
        (serving(spec(None, **floors)), [], []),
    ):
        assert (values(sim, "dflash_length_floor"), values(sim, "dflash_rate_floor")) == (length, rate)
        assert values(sim, "dflash_min_acceptance_length") == [2]


def test_a_rejected_candidate_keeps_its_figures_beside_the_serving_revisions():
    sim, candidates = serving(spec()), set()
    good = sim.status.serving_revision
    sim.spec = spec("guessed")
    sim.settle(lambda: candidates.add(roles(sim).get("Candidate")))
    bad = sim.status.history[0].revision

    assert bad in candidates
    assert roles(sim) == {"Serving": good, "LastRejected": bad}
    lengths = {each.labels["revision"]: each.value for each in samples(sim, "dflash_revision_trial_length")}
    assert lengths == {good: 4.0, bad: 1.1}
    [promotion] = samples(sim, "dflash_last_promotion_timestamp_seconds")
    [rollback] = samples(sim, "dflash_last_rollback_timestamp_seconds")
    assert (promotion.labels["revision"], rollback.labels["revision"], rollback.labels["stage"]) == (good, bad, "Trial")
    assert promotion.value < rollback.value <= sim.now.timestamp()


def test_a_longer_history_adds_no_series():
    sim, counts = serving(spec()), []
    for number in range(6):
        sim.apply(spec(servedModelNames=[f"good-{number}"])).apply(spec("guessed", servedModelNames=[f"bad-{number}"]))
        counts.append(len(samples(sim)))
    assert len(set(counts)) == 1
    assert counts[0] < 50


def test_live_acceptance_is_the_serving_revisions_and_everything_goes_with_the_resource():
    sim, metrics = serving(spec()), Metrics()
    metrics.reconciled(KEY, sim.status, sim.world())
    metrics.scraped(KEY, sim.status.serving_revision, COLLAPSED, 0)
    metrics.scraped(KEY, "outgoing", COLLAPSED.replace(length=9.0), 0)
    assert [each.value for each in page(metrics) if each.name == "dflash_acceptance_length"] == [COLLAPSED.length]

    metrics.forget(KEY)
    assert page(metrics) == []
