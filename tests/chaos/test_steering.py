"""Each request takes effect once, and each gate holds, whatever happens to the operator."""

import signal

import pytest

from testbed.chaos.proxy import ALL_AT_ONCE
from testbed.chaos.rig import rigged
from testbed.chaos.steered_story import SteeredStory

pytestmark = pytest.mark.lengthy


@pytest.fixture
def rig(benches):
    with rigged(benches, SteeredStory) as rig:
        yield rig


@pytest.fixture(scope="module")
def end_states(benches):
    with rigged(benches, SteeredStory) as rig:
        rig.start_operator()
        return {act: rig.story.play(act) for act in SteeredStory.acts}


def test_killed_after_every_write(end_states, rig):
    operator = rig.start_operator()
    operator.kill_after(lambda number: True)
    for act, end_state in end_states.items():
        assert rig.story.play(act) == end_state, act
    assert operator.exits == [-signal.SIGKILL] * sum(write.succeeded for write in operator.proxy.writes)


def test_through_a_faulty_proxy(end_states, rig):
    operator = rig.start_operator("--resync=1s")
    operator.proxy.faults = ALL_AT_ONCE
    for act, end_state in end_states.items():
        rig.story.reach(getattr(rig.story, act)(), end_state)
    assert set(+operator.proxy.injected) == ALL_AT_ONCE.names
    assert operator.exits == []
