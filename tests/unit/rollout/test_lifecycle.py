"""Every state can be reached, and the planner has a branch for each."""

from typing import get_args

import pytest

from dflash_operator.rollout import lifecycle
from dflash_operator.rollout.lifecycle import Lifecycle, lifecycle_of
from dflash_operator.rollout.model import actions
from dflash_operator.rollout.model.step import Step
from dflash_operator.rollout.planner import next_step
from dflash_operator.rollout.policy.fallbacks import choose_targets
from testbed.simulation import Simulation, followed, serving, spec


def passing_through(sim, ticks=60):
    """Run the simulation, and yield what the planner would match on before each tick."""
    for _ in range(ticks):
        world = sim.world()
        targets = choose_targets(world)
        for revision in (targets.desired, *filter(None, [targets.stable])):
            yield world, targets, lifecycle_of(world, targets, revision)
        sim.reconcile()
        sim.advance()


def edited(sim, new_spec):
    sim.spec = new_spec
    return sim


def with_fault(sim, stage, drafter):
    sim.faults[stage].add(drafter)
    return sim


def with_a_new_site_setting():
    sim = with_fault(Simulation(spec()), "mount", "good").run_for(minutes=2)
    sim.site = sim.site.replace(runtime_class_name="nvidia")
    return sim


def after_probation():
    return serving(spec(guard={"probation": "1m"})).run_for(minutes=2)


STORIES = {
    lifecycle.Checking: lambda: Simulation(spec()),
    lifecycle.Fetching: lambda: Simulation(spec()),
    lifecycle.AwaitingBaseline: lambda: Simulation(spec()),
    lifecycle.Starting: lambda: Simulation(spec()),
    lifecycle.InTrial: lambda: Simulation(spec()),
    lifecycle.Serving: lambda: Simulation(spec()),
    lifecycle.Refused: lambda: Simulation(spec("bare")),
    lifecycle.Rejected: lambda: Simulation(spec("guessed")),
    lifecycle.Held: lambda: with_fault(edited(serving(spec()), spec("better")), "mount", "better"),
    lifecycle.Outdated: with_a_new_site_setting,
    lifecycle.WaitingForRoom: lambda: serving(followed(interval="1m")).push("better 1"),
    lifecycle.Standby: lambda: serving(spec(), spec("better")).breach(),
    lifecycle.AwaitingApproval: lambda: edited(serving(spec()), spec("better", rollout={"approval": "Manual"})),
    lifecycle.InCanary: lambda: edited(serving(spec()), spec("better", rollout={"canary": {}})),
    lifecycle.Approved: lambda: serving(spec(), spec("better", rollout={"approval": "Manual"}), gpus={"a": 4}).ask(
        "promote"
    ),
    lifecycle.Restarting: lambda: serving(spec()).ask("restart"),
    lifecycle.Suspect: lambda: after_probation().breach(),
}


def first_time_in(state):
    return next(found for found in passing_through(STORIES[state](), ticks=400) if type(found[2]) is state)


@pytest.mark.parametrize("state", get_args(Lifecycle), ids=lambda state: state.__name__)
def test_every_state_is_reached_and_has_a_branch(state):
    assert isinstance(next_step(*first_time_in(state)), Step)


def test_every_state_in_the_module_is_part_of_the_lifecycle():
    defined = {each for each in vars(lifecycle).values() if getattr(each, "__module__", None) == lifecycle.__name__}
    bases = {lifecycle.Recorded, lifecycle.Gated, lifecycle.Runnable}
    assert {each for each in defined if isinstance(each, type)} - bases == set(get_args(Lifecycle))


def test_a_state_without_a_branch_fails():
    world, targets, state = first_time_in(lifecycle.Serving)
    with pytest.raises(AssertionError, match="unreachable"):
        next_step(world, targets, lifecycle.Runnable(state.revision, state.place))


@pytest.mark.parametrize(
    ("state", "action"),
    [
        (lifecycle.Checking, actions.CreateJob),
        (lifecycle.Fetching, actions.CreateClaim),
        (lifecycle.AwaitingBaseline, actions.CreateRevision),
        (lifecycle.Starting, actions.CreateReplicaSet),
        (lifecycle.InTrial, actions.CreateJob),
        (lifecycle.Serving, actions.ScaleReplicaSet),
        (lifecycle.Outdated, actions.DeleteReplicaSet),
        (lifecycle.Standby, actions.CreateReplicaSet),
    ],
)
def test_the_first_step_in_a_state(state, action):
    assert [type(each) for each in next_step(*first_time_in(state)).actions] == [action]


@pytest.mark.parametrize("state", [lifecycle.Refused, lifecycle.Rejected, lifecycle.Held])
def test_an_end_state_waits_for_the_user(state):
    assert next_step(*first_time_in(state)) == Step()


def test_a_sound_revision_passes_through_the_states_in_order():
    seen = dict.fromkeys(type(state).__name__ for *_, state in passing_through(Simulation(spec())))
    assert list(seen) == ["Checking", "Fetching", "AwaitingBaseline", "Starting", "InTrial", "Serving"]
