"""On noisy traffic, a monitor blames a rollout that lowered acceptance, and hardly ever one that did not."""

import pytest

from benchmarks.rollout_blame import LENGTH_BEFORE, share_blamed


@pytest.mark.parametrize("per_minute", [6, 120])
def test_only_a_real_fall_is_blamed_on_the_rollout(per_minute):
    assert share_blamed(per_minute, LENGTH_BEFORE, runs=50) <= 0.02
    assert share_blamed(per_minute, 1.16, runs=20) == 1
