"""The planner undoes edits to the operator's own objects, unless the resource is suspended."""

from dataclasses import replace

import pytest

from dflash_operator.rollout.model import actions
from dflash_operator.rollout.model.observed import ObjectRef
from dflash_operator.rollout.planner import plan
from testbed.simulation import Simulation, serving, spec


def seen_with(world, **observed):
    return replace(world, observed=replace(world.observed, **observed))


def orphaned(world):
    return seen_with(world, orphans=[ObjectRef("Service", "qwen")])


def mislabelled(world):
    return seen_with(world, mislabelled=[ObjectRef("ReplicaSet", "qwen-1", world.revisions[0].id)])


def template_edited(world):
    sets = world.observed.replica_sets
    return seen_with(world, replica_sets={name: replace(each, was_edited=True) for name, each in sets.items()})


def made_from_an_edit(world):
    return seen_with(world, pods=[replace(pod, has_edited_template=True) for pod in world.pods])


def labelled_as_serving(world):
    return seen_with(world, pods=[replace(pod, serving=True) for pod in world.pods])


DRIFTS = {
    orphaned: actions.Adopt,
    mislabelled: actions.Relabel,
    template_edited: actions.RestoreTemplate,
    made_from_an_edit: actions.DeletePod,
    labelled_as_serving: actions.LabelPod,
}


@pytest.fixture
def in_trial():
    sim = Simulation(spec())
    sim.faults["trial"].add("good")
    return sim.run_for(minutes=2)


def corrections(world):
    return [type(each.action) for each in plan(world).corrections]


def test_without_drift_nothing_is_corrected(in_trial):
    assert corrections(in_trial.world()) == corrections(serving(spec()).world()) == []


@pytest.mark.parametrize("drift", DRIFTS)
def test_drift_is_corrected(in_trial, drift):
    assert corrections(drift(in_trial.world())) == [DRIFTS[drift]]


@pytest.mark.parametrize("drift", DRIFTS)
def test_a_suspended_resource_gets_no_write(in_trial, drift):
    in_trial.spec = spec(suspend=True)
    decided = plan(drift(in_trial.world()))
    assert (decided.corrections, decided.actions) == ((), ())


def test_one_object_takes_one_correction_at_a_time(in_trial):
    assert corrections(mislabelled(template_edited(in_trial.world()))) == [actions.Relabel]


def test_a_pod_that_has_passed_its_trial_keeps_its_label():
    world = serving(spec()).world()
    not_yet_scaled = {name: replace(each, serving=False) for name, each in world.observed.replica_sets.items()}
    assert corrections(seen_with(world, replica_sets=not_yet_scaled)) == []
