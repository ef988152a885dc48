"""Whether a pod or its revision is to blame."""

import pytest

from tests.unit.guard.engines import COLLAPSED, SAGGED, SOUND, Fleet


@pytest.mark.parametrize("length", [COLLAPSED, SAGGED])
@pytest.mark.parametrize("others", ["b", "bc", "bcdefgh"])
def test_one_bad_pod_among_sound_ones_is_named(others, length):
    fleet = Fleet("a", *others)
    fleet.serve(300, a=length, **dict.fromkeys(others, SOUND))

    assert (list(fleet.reading.bad_pods), fleet.breaches) == (["a"], [])
    assert fleet.reading.bad_pods["a"].acceptance.length == pytest.approx(length)


@pytest.mark.parametrize("length", [COLLAPSED, SAGGED])
@pytest.mark.parametrize("sound", ["", "c"])
def test_the_revision_is_blamed_when_bad_pods_outnumber_sound_ones(sound, length):
    fleet = Fleet("a", "b", *sound)
    fleet.serve(50, a=length, b=length, **dict.fromkeys(sound, SOUND))

    assert fleet.breaches
    assert not fleet.reading.bad_pods


def test_a_pod_that_was_sound_earlier_cannot_vouch_for_the_revision():
    fleet = Fleet("a", "b")
    fleet.serve(50, a=SOUND, b=SOUND)
    fleet.serve(7, a=COLLAPSED)

    assert (len(fleet.breaches), fleet.reading.bad_pods) == (1, {})


def test_a_pod_with_less_traffic_that_falls_too_does_not_look_sound():
    fleet = Fleet("a", "b")
    fleet.serve(50, a=SOUND, b=SOUND)
    fleet.serve(1, a=COLLAPSED, b=COLLAPSED)
    fleet.serve(6, a=COLLAPSED)

    assert (len(fleet.breaches), fleet.reading.bad_pods) == (1, {})


@pytest.fixture
def fleet():
    fleet = Fleet("a", "b")
    fleet.serve(10, a=COLLAPSED, b=SOUND)
    assert list(fleet.reading.bad_pods) == ["a"]
    return fleet


def test_a_named_pod_stays_named_while_the_other_is_idle(fleet):
    named = fleet.reading.bad_pods
    fleet.serve(100, a=COLLAPSED)
    fleet.serve(100)

    assert (fleet.reading.bad_pods, fleet.breaches) == (named, [])


def test_a_named_pod_is_forgotten_when_it_leaves(fleet):
    fleet.replace("a", "c")
    fleet.serve(50, b=SOUND, c=SOUND)

    assert (fleet.reading.bad_pods, fleet.breaches) == ({}, [])


def test_a_named_pod_can_recover(fleet):
    fleet.serve(20, a=SOUND, b=SOUND)
    assert list(fleet.reading.bad_pods) == ["a"]

    fleet.serve(20, a=SOUND, b=SOUND)
    assert not fleet.reading.bad_pods


def test_the_revision_is_blamed_when_the_sound_pod_falls_too(fleet):
    fleet.serve(7, a=COLLAPSED, b=COLLAPSED)

    assert len(fleet.breaches) == 1


def test_the_revision_is_blamed_when_only_the_named_pod_is_left(fleet):
    del fleet.engines["b"]
    fleet.serve(7, a=COLLAPSED)

    assert len(fleet.breaches) == 1


@pytest.mark.parametrize(("idle_rounds", "named", "breaches"), [(0, [], 1), (720, ["d"], 0)])
def test_a_third_bad_pod_within_an_hour_is_the_revisions_fault(fleet, idle_rounds, named, breaches):
    fleet.replace("a", "c")
    fleet.serve(10, b=SOUND, c=COLLAPSED)
    assert (list(fleet.reading.bad_pods), fleet.breaches) == (["c"], [])

    fleet.serve(idle_rounds)
    fleet.replace("c", "d")
    fleet.serve(10, b=SOUND, d=COLLAPSED)
    assert (list(fleet.reading.bad_pods), len(fleet.breaches)) == (named, breaches)


def test_three_bad_pods_at_once_among_many_are_not_failed_replacements():
    fleet = Fleet(*"abcdefgh")
    fleet.serve(20, **dict.fromkeys("abc", COLLAPSED), **dict.fromkeys("defgh", SOUND))

    assert (list(fleet.reading.bad_pods), fleet.breaches) == (["a", "b", "c"], [])
