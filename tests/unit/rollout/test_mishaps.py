"""Lost records, lost nodes, refused writes and Jobs that run late cost no model and make no verdict."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.model.actions import CreateRevision, UpdateRevision
from testbed.simulation import followed, serving, spec


def test_a_stalled_fetch_that_recovers_does_not_prune_what_was_fetched_since():
    sim = serving(spec(), gpus={"a": 2, "b": 2})
    sim.faults["fetch"].add("good")
    del sim.gpus[next(iter(sim.pods.values())).node]
    sim.run_for(minutes=0.5).spec = spec("better")
    while not any(pod.started_at for pod in sim.pods.values()):
        assert sim.run_for(seconds=5).now.minute < 30
    sim.faults["fetch"].clear()
    sim.advance()
    assert sim.settle().serving == ["better"]


@pytest.mark.parametrize("strategy", ["Auto", "Replace"])
def test_deleting_the_serving_record_moves_no_model_and_stops_no_pod(strategy):
    rollout = {"strategy": strategy}
    sim = serving(spec("weaker", target={"uri": "acme/old"}, rollout=rollout), spec(rollout=rollout))
    before, pods = sim.status, set(sim.pods)
    del sim.push("guessed 1").push("other", "acme/target").revisions[before.serving_revision]
    sim.jobs.clear()
    assert (sim.settle().status.serving_revision, set(sim.pods)) == (before.serving_revision, pods)
    assert sim.status.phase == "Serving"


def test_nothing_is_pruned_while_a_pod_has_no_record():
    sim = serving(spec(), gpus={"a": 4})
    stored = set(sim.store)
    sim.revisions.clear()
    assert sim.apply(spec("better", target={"uri": "acme/other"})).serving == ["better"]
    assert stored < sim.store


@pytest.mark.parametrize("then", [spec("better"), followed(interval="1s")], ids=["an edit's", "a checkpoint's"])
def test_a_new_record_that_is_refused_does_not_hold_up_a_rollback(then):
    sim = serving(spec("weaker"), followed(), gpus={"a": 4})
    sim.push("better 1")
    sim.refused, sim.spec = CreateRevision, then
    assert sim.run_for(minutes=1).breach().run_for(minutes=2).serving == ["weaker"]
    sim.refused = ()
    assert sim.run_for(minutes=3).serving == ["better"]


@pytest.mark.parametrize("refused", [CreateRevision, UpdateRevision])
def test_the_service_is_put_right_while_the_ledger_cannot_be_written(refused):
    sim = serving(spec())
    sim.refused, sim.spec = refused, spec("better")
    sim.run_for(minutes=1).service = False
    assert (sim.run_for(seconds=5).service, sim.serving) == (True, ["good"])


@pytest.mark.parametrize("is_noticed", [True, False], ids=["the node is marked", "only the pod is"])
def test_a_candidate_that_goes_down_with_its_node_is_not_rejected(is_noticed):
    sim = serving(spec(), gpus={"a": 4})
    sim.faults["trial"].add("better")
    sim.spec = spec("better")
    sim.run_for(minutes=2).now += timedelta(hours=1)
    sim.cordoned |= {"a"} if is_noticed else set()
    sim.pods = {name: replace(pod, ready=False, came_up=not is_noticed) for name, pod in sim.pods.items()}
    sim.reconcile()
    assert not any(revision.state.rejection for revision in sim.revisions.values())
    assert (sim.status.condition(ConditionType.STALLED).reason == "NodeUnavailable") == is_noticed
