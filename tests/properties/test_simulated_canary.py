"""The canary on noisy traffic: a small, seeded share of what the benchmark runs."""

import math

import pytest

from benchmarks.canary.cases import FIXED_CLIENTS, MAIN, OTHERS, Goal
from benchmarks.canary.run import run_canary


def assert_goal_is_met(case, per_minute, pods, runs):
    verdicts = [run_canary(case.conditions, per_minute, pods, [0, run]) for run in range(runs)]

    assert max(verdict.seconds for verdict in verdicts) < math.inf
    if case.goal is not Goal.EITHER:
        assert {bool(verdict.reason) for verdict in verdicts} == {case.goal is Goal.REJECT}


@pytest.mark.parametrize("case", MAIN, ids=lambda case: case.name)
@pytest.mark.parametrize("per_minute", [6, 120])
@pytest.mark.parametrize("pods", [1, 3])
def test_the_goals_are_met(case, per_minute, pods):
    assert_goal_is_met(case, per_minute, pods, runs=10)


@pytest.mark.parametrize("case", OTHERS + FIXED_CLIENTS, ids=lambda case: case.name)
def test_other_canaries_and_unusual_traffic_get_the_right_verdict(case):
    assert_goal_is_met(case, 120, 1, runs=2)
    if case in OTHERS:
        assert_goal_is_met(case, 6, 1, runs=2)
