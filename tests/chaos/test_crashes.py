"""The operator is killed between two writes, and ends where an undisturbed one does."""

import signal

import pytest

from testbed.chaos.story import ACTS

MOST_WRITES_IN_AN_ACT = 48


def test_killed_after_every_write(undisturbed, rig):
    operator = rig.start_operator()
    operator.kill_after(lambda number: True)
    for act in ACTS:
        assert rig.story.play(act) == undisturbed[act].end_state, act
    assert operator.exits == [-signal.SIGKILL] * sum(write.succeeded for write in operator.proxy.writes)


@pytest.mark.lengthy
@pytest.mark.parametrize("fatal", range(1, MOST_WRITES_IN_AN_ACT + 1))
def test_killed_once_in_each_act(undisturbed, rig, fatal):
    assert max(act.writes for act in undisturbed.values()) <= MOST_WRITES_IN_AN_ACT
    if all(act.writes < fatal for act in undisturbed.values()):
        pytest.skip(f"no act takes {fatal} writes")
    operator, due = rig.start_operator(), 0
    for act in ACTS:
        operator.proxy.writes.clear()
        operator.kill_after(lambda number: number == fatal)
        assert rig.story.play(act) == undisturbed[act].end_state, act
        due += sum(write.succeeded for write in operator.proxy.writes) >= fatal
    assert operator.exits == [-signal.SIGKILL] * due
