"""A candidate is compared with no speculation whenever that costs no outage, and no baseline holds up a rollout."""

from dataclasses import replace

import pytest

from dflash_operator.api.reports import LookReport
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import State, Tombstones
from dflash_operator.rollout.model.setup import LATER_FIELDS, as_first_released, digest
from dflash_operator.rollout.policy.tombstones import was_rejected
from testbed.simulation import Simulation, followed, serving, spec

SPARE = {"gpus": {"node-1": 4}}
NEVER, ALWAYS = {"baseline": "Never"}, {"baseline": "Always"}
NEW_ENGINE = {"extraArgs": ["--enforce-eager"]}
# The share that each request adds to a step. At a length of 4, they lose at 1 and at 8 streams.
ALWAYS_SLOWER, SLOWER_UNDER_LOAD = 11, 1


def costing(wanted, **costs):
    sim = Simulation(wanted)
    sim.draft_costs = costs
    return sim.settle()


def finding(sim, code):
    return next((each.message for each in sim.status.findings if each.code == code), None)


def apply_and_count_outage(sim, wanted):
    sim.spec, answering = wanted, []
    sim.settle(lambda: answering.append(bool(sim.serving)))
    return answering.count(False)


def test_a_first_deployment_is_compared_and_its_baseline_leaves_nothing_behind():
    sim = Simulation(spec())
    sim.run_until(lambda: sim.baselines)
    assert (sim.condition("Reconciling"), sim.serving, len(sim.status.history)) == ("MeasuringBaseline", [], 1)
    sim.settle()
    assert (sim.serving, sim.baselines, sim.status.speedup, sim.status.history[0].speedup) == (["good"], 1, 3.96, 3.96)
    assert [(row.concurrency, row.break_even_length) for row in sim.status.speed.levels] == [(1, 1.01), (8, 1.08)]
    assert len(sim.revisions) == len(sim.sets) == len(sim.pods) == 1


def test_a_slower_first_deployment_is_rejected_and_so_is_a_slower_fallback():
    sim = costing(spec(target={"uri": "acme/with-mtp"}), good=ALWAYS_SLOWER, mtp=1)
    assert (sim.serving, sim.condition("Stalled"), sim.baselines) == (["none"], "SlowerThanBaseline", 1)
    assert "0.33 times the baseline's 25, and needs a length of 12.00" in sim.message
    assert [entry.reason for entry in sim.status.history] == [None, "SlowerThanBaseline", "SlowerThanBaseline"]
    assert sim.status.speedup is None
    assert sim.apply(spec(target={"uri": "acme/with-mtp"}, trial=NEVER)).serving == ["good"]


def test_slower_only_under_load_is_a_warning_that_names_the_level():
    sim = costing(spec(), good=SLOWER_UNDER_LOAD)
    assert (sim.serving, sim.status.speedup) == (["good"], 2)
    assert "at concurrency 8" in finding(sim, "SlowerUnderLoad")
    assert [event.reason for event in sim.events if event.warning] == ["SlowerUnderLoad"]
    assert costing(spec(trial={"concurrency": [8, 16]}), good=SLOWER_UNDER_LOAD).serving == ["none"]


def test_max_num_seqs_caps_the_levels():
    sim = serving(spec(engine={"maxNumSeqs": 4}, trial={"concurrency": [16, 1, 8]}))
    assert [row.concurrency for row in sim.status.speed.levels] == [1, 4]


def test_with_nothing_serving_min_speedup_is_held_against_the_baseline():
    sim = serving(spec(trial={"minSpeedup": 5}))
    assert (sim.serving, sim.condition("Stalled")) == (["none"], "NoSpeedup")
    assert "3.96 times the 25 of no speculation" in sim.message


@pytest.mark.parametrize(
    "edit",
    [
        {"drafter": "better"},
        {"servedModelNames": ["other"]},
        {"engine": {"apiKeySecretRef": {"name": "key", "key": "key"}}},
        {"engine": {"extraArgs": ["--override-generation-config", '{"temperature": 0}']}},
    ],
)
def test_it_is_reused_even_when_its_first_revision_has_expired(edit):
    sim = serving(*(spec(name, rollout={"revisionHistoryLimit": 0}) for name in ("good", "weaker", "better", "good")))
    assert (sim.apply(spec(**edit)).baselines, sim.status.speedup > 3) == (1, True)


@pytest.mark.parametrize(
    "edit",
    [
        {"engine": NEW_ENGINE},
        {"engine": {"image": "vllm/vllm-openai:v0.36.0"}},
        {"target": {"uri": "acme/other"}},
        {"gpu": {"count": 1}},
        {"drafter": "better", "trial": {"maxTokens": 512}},
    ],
)
def test_another_setup_gets_its_own_on_spare_gpus_with_no_outage(edit):
    sim = serving(spec(), **SPARE)
    assert (apply_and_count_outage(sim, spec(**edit)), sim.baselines, sim.status.speedup > 3) == (0, 2, True)


def test_edited_prompts_are_noticed_in_the_trial_and_get_a_new_baseline():
    sim = serving(spec(), **SPARE)
    sim.prompts, sim.draft_costs = "edited", {"better": ALWAYS_SLOWER}
    assert (apply_and_count_outage(sim, spec("better")), sim.baselines) == (0, 2)
    assert (sim.serving, sim.condition("Stalled")) == (["good"], "SlowerThanBaseline")


@pytest.mark.parametrize("strategy", ["Auto", "Replace"])
def test_with_no_spare_gpus_only_always_prolongs_the_outage(strategy):
    outages, sims = {}, {}
    for policy in ("Never", "Auto", "Always"):
        sim = sims[policy] = serving(spec(trial=NEVER))
        edit = spec("better", trial={"baseline": policy}, rollout={"strategy": strategy})
        outages[policy] = apply_and_count_outage(sim, edit)
        assert (sim.serving, sim.unchecked_stops) == (["better"], set())
    assert outages["Never"] == outages["Auto"] < outages["Always"]
    assert [sim.status.speedup for sim in sims.values()] == [None, None, 4.36]
    assert "no GPUs were spare" in finding(sims["Auto"], "SpeedNotCompared")
    assert finding(sims["Never"], "SpeedNotCompared") is None


def test_a_revision_that_serves_with_no_speculation_is_the_baseline():
    sim = serving(spec(None), spec())
    assert (sim.baselines, sim.trials, sim.status.speedup) == (0, 2, 3.96)


def test_one_that_stored_no_figures_is_measured_where_it_serves():
    sim = serving(spec(None))
    [(name, old)] = sim.revisions.items()
    sim.revisions[name] = replace(old, state=old.state.replace(baseline=None))
    assert (sim.apply(spec()).trials, sim.status.speedup) == (3, 3.96)


@pytest.mark.parametrize("fault", ["trial", "mount", "schedule"])
@pytest.mark.parametrize("policy", ["Auto", "Always"])
def test_a_baseline_that_meets_a_fault_holds_up_nothing(fault, policy):
    for sim in (Simulation(spec()), serving(spec(trial=NEVER), **SPARE)):
        sim.faults[fault].add("none")
        sim.apply(spec("better", trial={"baseline": policy}))
        assert (sim.serving, sim.condition("Ready"), sim.status.speedup) == (["better"], "Serving", None)
        assert finding(sim, "SpeedNotCompared")
        assert not [event for event in sim.events if event.warning]


def test_a_baseline_that_crashes_is_not_tried_again_and_is_no_verdict_on_the_fallback():
    sim = Simulation(spec())
    sim.run_until(lambda: any(pod.started_at for pod in sim.pods.values()))
    sim.crash(*sim.pods).settle()
    assert (sim.serving, sim.baselines) == (["good"], 0)
    assert "exited with status 1" in finding(sim, "SpeedNotCompared")
    assert sim.breach().settle().serving == ["none"]


def test_a_first_deployment_that_had_to_wait_for_its_gpus_is_compared_all_the_same():
    sim = Simulation(spec())
    sim.run_until(lambda: sim.pods)
    [(name, pod)] = sim.pods.items()
    sim.pods[name] = replace(pod, unschedulable=Obstacle("Unschedulable", "no node yet", sim.now))
    sim.reconcile()
    assert (sim.settle().trials, sim.baselines, sim.status.speedup) == (2, 1, 3.96)


def test_following_stops_no_pod_for_a_baseline():
    sim = serving(followed(interval="1m", trial=NEVER))
    sim.spec, answering = followed(interval="1m", trial=ALWAYS), []
    sim.push("better 1").run_for(lambda: answering.append((sim.serving, sim.status.phase)), minutes=10)
    assert all(each == (["good"], "Serving") for each in answering)
    assert sim.status.condition("Following").reason == "WaitingForRoom"


def test_a_revision_that_serves_is_not_compared_afterwards():
    sim = costing(spec(trial=NEVER), good=ALWAYS_SLOWER)
    writes = sim.writes
    assert (sim.apply(spec(trial=ALWAYS)).serving, sim.writes) == (["good"], writes)


def test_new_fields_with_their_defaults_change_no_stored_hash():
    """Otherwise an upgrade would end a hold, and bring back a rejected checkpoint whose record has expired."""
    sim = serving(followed(interval="1m"), **SPARE)
    assert as_first_released(sim.spec)["trial"] == {"maxRelativeDrop": 0.25}
    sim.push("guessed 1").run_for(minutes=5)
    rejected = sim.world().revisions[0]
    stored = {path: value for path, value in rejected.state.rejection.thresholds.items() if path not in LATER_FIELDS}
    commit, content = rejected.record.drafter.commit, rejected.record.drafter.content
    mark = digest([rejected.record.setup.revision_id(rejected.record.target.commit, content), stored])
    sim.revisions[rejected.id] = replace(rejected, state=State(tombstones=Tombstones(rejections=[mark])))
    assert was_rejected(sim.world(), rejected.record.target.commit, LookReport(commit=commit, content=content))


def test_corrupt_replies_reject_a_revision_and_the_drafter_is_not_blamed():
    sim = Simulation(spec())
    sim.corrupt = {"good", "none"}
    assert (sim.settle().serving, sim.condition("Stalled")) == (["none"], "CorruptReplies")
    assert "the drafter is not the cause" in sim.message
    assert "threshold" not in sim.message
