"""The API server misbehaves, and the operator ends where an undisturbed one does."""

import random

import pytest

from testbed.chaos.proxy import ALL_AT_ONCE, Faults
from testbed.chaos.rig import SEED
from testbed.chaos.story import ACTS
from testbed.local_cluster.polling import eventually

ONE_BY_ONE = {
    "late_events": 0.3,
    "dropped_events": 0.7,
    "expired_watches": 0.3,
    "conflicts": 0.5,
    "throttling": 0.1,
    "server_errors": 0.25,
    "lost_replies": 0.5,
}
EACH = [pytest.param(Faults(**{name: rate}), id=name, marks=pytest.mark.lengthy) for name, rate in ONE_BY_ONE.items()]


@pytest.mark.parametrize("faults", [pytest.param(ALL_AT_ONCE, id="all_at_once"), *EACH])
def test_through_a_faulty_proxy(undisturbed, rig, faults):
    operator = rig.start_operator("--resync=1s")
    operator.proxy.faults = faults
    for act in ACTS:
        rig.story.reach(getattr(rig.story, act)(), undisturbed[act].end_state)
    assert set(+operator.proxy.injected) == faults.names
    assert operator.exits == []


@pytest.mark.lengthy
def test_the_api_server_restarts_in_each_act(undisturbed, rig):
    operator, chance = rig.start_operator("--resync=5s"), random.Random(SEED)
    for act in ACTS:
        due = len(operator.proxy.writes) + chance.randint(1, undisturbed[act].writes // 2)
        phase = getattr(rig.story, act)()
        eventually(lambda due=due: len(operator.proxy.writes) >= due)
        rig.cluster.restart_api_server()
        rig.story.reach(phase, undisturbed[act].end_state)
    assert operator.exits == []


def test_a_deletion_that_no_watch_tells_is_found(rig):
    operator = rig.start_operator("--resync=1s")
    state = rig.story.play("first_deployment")
    operator.proxy.faults = Faults(dropped_events=1)
    rig.resource.kubectl("delete", "service", "qwen")
    eventually(lambda: rig.resource.children("services"))
    assert rig.story.end_state() == state
