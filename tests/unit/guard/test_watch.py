"""What is evidence against a revision, and what is not."""

import pickle

import pytest

from dflash_operator.guard.counters import Counters, FailedScrape, Sample
from tests.unit.guard.engines import COLLAPSED, SAGGED, SOUND, Engine, Fleet


def test_a_collapse_is_a_breach_that_gives_its_figures():
    fleet = Fleet()
    fleet.serve(50, a=SOUND)
    fleet.serve(10, a=COLLAPSED)

    [breach] = fleet.breaches
    assert (breach.reason, breach.requests, breach.at) == ("LowAcceptanceLength", 6, 5 * (1 + 50 + 6))
    assert breach.acceptance.length == pytest.approx(COLLAPSED)
    assert "1.16 is under the minimum of 2.5" in breach.summary
    assert fleet.reading.breach == breach


@pytest.mark.parametrize(("length", "requests"), [(1.0, 6), (1.4, 15), (SAGGED, 40), (2.3, 1200)])
def test_a_smaller_fall_takes_more_requests(length, requests):
    fleet = Fleet()
    fleet.serve(requests, a=length)

    assert [breach.requests for breach in fleet.breaches] == [pytest.approx(requests, rel=0.1)]


@pytest.mark.parametrize(
    ("length", "rate", "reasons"),
    [
        (2.5, 0.01, {"LowAcceptanceLength"}),
        (1.1, 0.1, {"LowAcceptanceRate"}),
        (1, 0.1, {"LowAcceptanceRate"}),
        (1.1, 0.01, set()),
        (1, None, set()),
    ],
)
def test_each_threshold_holds_on_its_own(length, rate, reasons):
    fleet = Fleet(length=length, rate=rate)
    fleet.serve(100, a=1.3)

    assert {breach.reason for breach in fleet.breaches} == reasons


@pytest.mark.parametrize("length", [2.5, 2.52])
def test_a_server_on_its_threshold_does_not_drift_into_a_breach(length):
    fleet = Fleet()
    for _ in range(2000):
        fleet.serve(1, requests=5, a=length - 0.3)
        fleet.serve(1, requests=5, a=length + 0.3)

    assert not fleet.breaches


@pytest.mark.parametrize("requests", [1, 30, 3000])
def test_two_scrapes_never_make_a_breach(requests):
    fleet = Fleet()
    fleet.serve(2, requests, a=1.0)

    assert not fleet.breaches


@pytest.mark.parametrize("scrapes_a_slice", [1, 25])
def test_a_long_odd_request_does_not_condemn_those_that_finish_beside_it(scrapes_a_slice):
    fleet = Fleet(interval=5 / scrapes_a_slice)
    engine = fleet.engines["a"]
    for step in range(400 * scrapes_a_slice):
        engine.draft(143 / scrapes_a_slice, 1.0)
        if step % (2 * scrapes_a_slice) == 0:
            engine.draft(60, SOUND, finished=1)
        fleet.scrape()

    assert fleet.reading.acceptance.length < 1.5
    assert not fleet.breaches


def test_short_poor_requests_do_not_outvote_the_tokens_of_long_sound_ones():
    fleet = Fleet()
    for _ in range(50):
        fleet.serve(5, a=1.6)
        fleet.engines["a"].draft(5000, SOUND, finished=1)
        fleet.scrape()

    assert not fleet.breaches


def test_a_reply_of_a_few_tokens_counts_as_part_of_a_request():
    fleet = Fleet()
    for _ in range(40):
        fleet.engines["a"].draft(1, 1.0, finished=1)
        fleet.scrape()

    assert not fleet.breaches


def test_a_lasting_collapse_breaches_again_but_idle_time_does_not():
    fleet = Fleet()
    fleet.serve(18, a=COLLAPSED)
    fleet.serve(1000)

    assert [breach.at for breach in fleet.breaches] == [35, 65, 95]
    assert (fleet.reading.breach.at, fleet.reading.recovered) == (95, False)


def test_a_breach_stands_until_thirty_sound_requests_have_come():
    fleet = Fleet()
    fleet.serve(6, a=COLLAPSED)
    fleet.serve(29, a=SOUND)
    assert (fleet.reading.breach, fleet.reading.recovered) == (fleet.breaches[0], False)

    fleet.serve(1, a=SOUND)
    assert (fleet.reading.breach, fleet.reading.recovered) == (None, True)
    assert fleet.reading.acceptance.length == pytest.approx(SOUND)


def test_traffic_just_under_the_threshold_is_no_recovery():
    fleet = Fleet()
    fleet.serve(6, a=COLLAPSED)
    fleet.serve(200, a=2.45)

    assert (fleet.reading.breach, fleet.reading.recovered) == (fleet.breaches[0], False)


def test_the_totals_of_a_first_scrape_are_no_evidence():
    fleet = Fleet()
    for number in range(20):
        engine = fleet.engines[f"old-{number}"] = Engine()
        engine.serve(1000, COLLAPSED)
        fleet.scrape()

    assert (fleet.breaches, fleet.reading.acceptance, fleet.reading.has_baseline) == ([], None, True)


def test_a_pod_that_was_left_out_takes_a_new_baseline():
    fleet = Fleet()
    for _ in range(20):
        engine = fleet.engines.pop("a")
        fleet.scrape()
        assert not fleet.reading.has_baseline
        engine.serve(10, COLLAPSED)
        fleet.engines["a"] = engine
        fleet.scrape()

    assert (fleet.breaches, fleet.reading.acceptance) == ([], None)


@pytest.mark.parametrize(
    "after_restart",
    [
        lambda n: Sample(Counters(1000 - n, 100 * n, 1500 * n, 0)),
        lambda n: Sample(Counters(n, 100 * n, 1500 * n, 1000 - n)),
        lambda n: Sample(Counters(n, 100 * n, 1500 * n, 0), process_started=n),
    ],
    ids=["requests go back", "accepted tokens go back", "it passes its old totals"],
)
def test_a_reset_is_no_evidence(after_restart):
    fleet = Fleet()
    fleet.scrape(a=FailedScrape("down"))
    for number in range(1, 50):
        fleet.scrape(a=after_restart(number))

    assert not fleet.breaches


def test_evidence_outlasts_a_missed_scrape_and_a_restart():
    fleet = Fleet()
    fleet.serve(4, a=COLLAPSED)
    fleet.scrape(a=FailedScrape("down"))
    fleet.engines["a"] = Engine(started=30)
    fleet.scrape()
    fleet.serve(2, a=COLLAPSED)

    assert [breach.requests for breach in fleet.breaches] == [6]


@pytest.mark.parametrize(
    ("scrape", "cause"),
    [
        (FailedScrape("it answered HTTP 500"), "b: it answered HTTP 500"),
        (Sample(Counters(), speculating=False), "b: it has no speculation counters"),
    ],
)
def test_scrapes_that_keep_failing_blind_the_guard_until_one_works(scrape, cause):
    fleet, seen = Fleet("a", "b"), []
    for _ in range(5):
        fleet.scrape(b=scrape)
        seen.append(fleet.reading.blind)
    fleet.scrape()

    assert seen == [None, None, None, cause, cause]
    assert (fleet.reading.blind, fleet.breaches) == (None, [])


def test_memory_does_not_grow_with_time_or_with_pods_that_have_left():
    fleet, sizes = Fleet("a", "pod-0"), []
    for number in range(1, 101):
        fleet.replace(f"pod-{number - 1}", f"pod-{number}")
        fleet.serve(40, a=SOUND, **{f"pod-{number}": 2.4})
        sizes.append(len(pickle.dumps(fleet.watch)))

    assert sizes[-1] < 1.1 * sizes[10]


def test_counts_by_position_are_reported_and_kept_for_the_last_30_requests_alone():
    def after_ten_requests_a_scrape(positions):
        fleet = Fleet()
        for share in [0.9] * 40 + [0.6, 0.7, 0.8]:
            by_position = (1000 * share,) * positions
            fleet.engines["a"].counters += Counters(10, 1000, 15_000, 15_000 * share, by_position)
            fleet.scrape()
        return fleet.reading.acceptance, len(pickle.dumps(fleet.watch))

    (acceptance, size), (_, size_without) = after_ten_requests_a_scrape(15), after_ten_requests_a_scrape(0)

    assert acceptance.per_position == pytest.approx([0.7] * 15)
    # Three batches and the last sample hold 15 numbers each, of 9 bytes.
    assert size - size_without < 5 * 15 * 9
