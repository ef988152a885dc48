"""What a monitor says about breaches and rollouts."""

import pytest

from tests.unit.guard.engines import COLLAPSED, SAGGED, SOUND
from tests.unit.monitor.rig import Rig


@pytest.fixture
def rig():
    rig = Rig()
    rig.add("old")
    rig.serve(31, old=SOUND)
    return rig


def roll_out(rig, old, new, template, length, rounds=31):
    rig.remove(old)
    rig.add(new, template)
    rig.serve(rounds, **{new: length})


def test_a_collapse_that_came_with_a_rollout_is_blamed_on_it_after_the_old_pods_are_gone(rig):
    roll_out(rig, "old", "new", "two", COLLAPSED)
    message = rig.says("Degraded", "True", "LowAcceptanceLength")
    assert "from length 3.50 (rate 16.7%) with template one to 1.16 (rate 1.1%) with two." in message
    assert rig.warnings == ["AcceptanceFell", "LowAcceptanceLength"]
    assert (rig.status.template, rig.status.acceptance.length) == ("two", COLLAPSED)
    rig.says("Ready", "True", "Watching")


def test_a_fall_that_stays_over_the_threshold_is_told_but_is_no_breach(rig):
    roll_out(rig, "old", "new", "two", SAGGED)
    rig.says("Degraded", "False", "NoBreach")
    assert "Acceptance fell when this rollout began, at 2026-01-01 00:02 UTC" in rig.says("Ready", "True", "Watching")
    assert rig.warnings == ["AcceptanceFell"]


def test_a_small_fall_counts_once_it_has_led_to_a_breach(rig):
    rig.edit(guard={"minAcceptanceLength": 3.2})
    roll_out(rig, "old", "new", "two", 2.6)
    assert rig.warnings == []
    rig.serve(500, new=2.6)
    assert rig.warnings == ["AcceptanceFell", "LowAcceptanceLength"]


def test_a_later_collapse_is_not_blamed_on_the_rollout(rig):
    roll_out(rig, "old", "new", "two", SOUND)
    rig.serve(31, new=COLLAPSED)
    assert "Look for a change in the traffic" in rig.says("Degraded", "True", "LowAcceptanceLength")
    assert rig.warnings == ["LowAcceptanceLength"]


def test_traffic_that_is_hard_for_both_templates_is_not_blamed_on_the_rollout(rig):
    rig.serve(31, old=COLLAPSED)
    rig.add("new", "two")
    rig.serve(31, old=COLLAPSED, new=COLLAPSED)
    assert [each.breach.reason for each in rig.status.templates] == ["LowAcceptanceLength"] * 2
    assert "AcceptanceFell" not in rig.warnings


def test_a_few_requests_are_not_compared():
    rig = Rig()
    rig.add("old")
    rig.serve(3, old=8)
    roll_out(rig, "old", "new", "two", SOUND)
    assert rig.status.templates[0].rollout is None


def test_two_workloads_are_not_a_rollout(rig):
    rig.add("other", "two", "Deployment/llama")
    rig.serve(31, old=SOUND, other=SAGGED)
    assert [each.rollout for each in rig.status.templates] == [None, None]


def test_a_template_that_never_served_is_passed_over(rig):
    rig.remove("old")
    rig.add("broken", "two", ready=False)
    roll_out(rig, "broken", "new", "three", COLLAPSED)
    assert rig.status.templates[0].rollout.previous == "one"


def test_a_rollout_that_was_aborted_is_passed_over(rig):
    rig.add("canary", "two")
    rig.serve(31, old=SOUND, canary=COLLAPSED)
    rig.remove("canary")
    roll_out(rig, "old", "new", "three", COLLAPSED)
    assert (rig.status.templates[0].rollout.previous, rig.status.templates[0].rollout.fell) == ("one", True)


def test_an_undo_is_a_new_rollout_and_ends_the_breach(rig):
    roll_out(rig, "old", "new", "two", COLLAPSED)
    roll_out(rig, "new", "again", "one", SOUND)
    newest = rig.status.templates[0]
    assert (newest.hash, newest.rollout.previous, newest.rollout.fell) == ("one", "two", False)
    rig.says("Degraded", "False", "NoBreach")


def test_a_restart_changes_no_status_and_a_breach_stands_until_it_is_disproved(rig):
    roll_out(rig, "old", "new", "two", COLLAPSED)
    before, events = rig.status, len(rig.events)
    rig.restart()
    rig.serve(5)
    assert (rig.status, len(rig.events)) == (before, events)
    rig.serve(10, new=SOUND)
    rig.says("Degraded", "True", "LowAcceptanceLength")
    rig.serve(21, new=SOUND)
    assert rig.events[-1].reason == "BreachEnded"


def test_new_thresholds_end_a_breach_and_a_new_selector_ends_the_history(rig):
    roll_out(rig, "old", "new", "two", COLLAPSED)
    rig.edit(guard={"minAcceptanceLength": 1.1})
    rig.serve(31, new=COLLAPSED)
    rig.says("Degraded", "False", "NoBreach")
    assert len(rig.status.templates) == 2
    rig.edit(selector={"matchLabels": {"app": "other"}})
    assert [each.rollout for each in rig.status.templates] == [None]


def test_the_history_is_bounded(rig):
    roll_out(rig, "old", "pod-0", "hash-0", SOUND)
    for number in range(1, 20):
        roll_out(rig, f"pod-{number - 1}", f"pod-{number}", f"hash-{number}", SOUND)
    assert [each.hash for each in rig.status.templates] == ["hash-19", "hash-18"]
    for number in range(20):
        rig.add("bare", f"uid-{number}", f"Pod/bare-{number}")
    assert len(rig.status.templates) == 2 + 8


def test_figures_alone_are_no_transition(rig):
    before = rig.status
    rig.serve(10, old=SOUND + 1)
    assert rig.status != before
    assert rig.status.without_figures() == before.without_figures()
