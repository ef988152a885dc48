from typing import NamedTuple

import pytest

from testbed.chaos.rig import rigged
from testbed.chaos.story import ACTS
from testbed.harness.bench import stand_in_platform
from testbed.local_cluster import unsupported_reason


class Act(NamedTuple):
    end_state: dict
    writes: int


@pytest.fixture(scope="session")
def benches(tmp_path_factory):
    """The chart is installed for its role, but runs no operator: each test starts its own."""
    if reason := unsupported_reason():
        pytest.fail(reason)
    with stand_in_platform(tmp_path_factory.mktemp("models"), values={"replicas": 0}) as new_bench:
        yield new_bench


@pytest.fixture
def rig(benches):
    with rigged(benches) as rig:
        yield rig


@pytest.fixture(scope="session")
def undisturbed(benches):
    """By act."""
    with rigged(benches) as rig:
        writes, acts = rig.start_operator().proxy.writes, {}
        for act in ACTS:
            writes.clear()
            acts[act] = Act(rig.story.play(act), sum(write.succeeded for write in writes))
    return acts
