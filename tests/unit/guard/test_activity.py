"""What the guard makes of requests that hang, draft nothing, or never finish."""

from collections import Counter

import pytest

from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample
from dflash_operator.guard.floors import floors_of
from dflash_operator.guard.watch import Watch
from tests.unit.guard.engines import COLLAPSED, SOUND, Fleet

TOTALS = ("generated", "started", "one_token_replies", "few_token_replies", "work")


class Pod:
    """One watched pod, which also reports what it is doing."""

    def __init__(self, **options):
        self.watch, self.now, self.breaches = Watch(floors_of(2.5, None), **options), 0, []
        self.counters, self.totals = Counters(), Counter(dict.fromkeys(TOTALS, 0))
        self.run(5)

    def run(self, seconds, running=0, waiting=0, finished=0, drafts=0, length=1.0, **gains):
        """Gain this much in each scrape."""
        for _ in range(seconds // 5):
            self.counters += Counters(finished, drafts, 15 * drafts, drafts * (length - 1))
            self.totals.update(gains)
            self.totals["generated"] += drafts * length
            self.record(Sample(self.counters, activity=Activity(running, waiting, **self.totals)))
        return self

    def record(self, scrape):
        self.now += 5
        self.breaches += filter(None, [self.watch.record({"a": scrape}, self.now)])

    @property
    def is_hung(self):
        return "a" in self.watch.reading.hung_pods


@pytest.mark.parametrize("requests", [{"running": 1}, {"waiting": 3}])
def test_two_minutes_with_requests_and_no_progress_are_a_hang_until_something_moves(requests):
    pod = Pod()
    assert not pod.run(120, **requests).is_hung
    assert pod.run(5, **requests).is_hung
    assert not pod.run(5, generated=1, **requests).is_hung


def test_a_queue_that_grows_is_no_progress():
    pod = Pod()
    for waiting in range(30):
        pod.run(5, running=1, waiting=waiting)
    assert pod.is_hung


@pytest.mark.parametrize("doing", [{}, {"running": 1, "work": 0.001}], ids=["idle", "reading a long prompt"])
def test_these_are_no_hang(doing):
    assert not Pod().run(1800, **doing).is_hung


def test_failed_scrapes_prove_no_hang():
    pod = Pod().run(5, running=1)
    for _ in range(100):
        pod.record(FailedScrape("timeout"))
    assert not pod.is_hung


@pytest.mark.parametrize(("always_drafts", "reasons"), [(True, ["NotSpeculating"]), (False, [])])
def test_tokens_with_no_drafts_are_a_breach_for_a_method_that_always_drafts(always_drafts, reasons):
    pod = Pod(always_drafts=always_drafts).run(60, finished=1, started=1, drafts=100, length=SOUND)
    pod.run(20, running=1, started=1, generated=140)
    assert [breach.reason for breach in pod.breaches] == reasons


CHECKS = {"generated": 6, "one_token_replies": 6, "few_token_replies": 6}


def test_health_checks_alone_are_no_evidence():
    assert not Pod().run(3600, finished=6, started=6, **CHECKS).breaches


def test_health_checks_do_not_make_one_odd_request_look_like_many():
    assert not Pod().run(5, started=1).run(60, running=1, finished=6, started=6, drafts=143, **CHECKS).breaches
    assert Pod().run(5, started=1).run(60, running=1, finished=6, started=6, drafts=143).breaches


@pytest.mark.parametrize(("running", "seconds"), [(1, 360), (4, 270), (100, 120)])
def test_requests_that_never_end_prove_a_collapse_once_and_sooner_the_more_they_are(running, seconds):
    pod = Pod().run(3600, running=running, drafts=143 * running, length=COLLAPSED)
    assert [breach.at - 5 for breach in pod.breaches] == [seconds]
    assert "minutes of running requests" in pod.breaches[0].basis


def test_requests_that_never_end_and_draft_well_are_no_evidence():
    assert not Pod().run(3600, running=2, drafts=286, length=SOUND).breaches


def test_aborted_requests_count_when_the_drafting_stops():
    pod = Pod()
    for _ in range(10):
        pod.run(5, started=1, drafts=60, length=COLLAPSED).run(20)
    assert [breach.requests for breach in pod.breaches] == [6]


def test_one_collapsed_engine_of_four_is_named_although_their_sum_is_sound():
    fleet, watch = Fleet(*"0123"), Watch(floors_of(2.5, None))
    for _ in range(10):
        fleet.serve(1, **{"0": SOUND, "1": SOUND, "2": COLLAPSED, "3": SOUND})
        engines = {label: engine.sample for label, engine in fleet.engines.items()}
        whole = sum((each.counters for each in engines.values()), Counters())
        assert watch.record({"a": Sample(whole, engines=engines)}, fleet.now) is None

    assert whole.length > 2.5
    assert (watch.bad_pods["a"].engine, "in engine 2" in watch.bad_pods["a"].summary) == ("2", True)
