import pickle
import random
from collections import Counter

import pytest

from dflash_operator.guard.canary import CanaryOrder, CanaryWatch, Side
from dflash_operator.guard.canary.sequential import RatioTest
from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample

BOTH = CanaryOrder("stable")
SPEED = CanaryOrder("stable", compares_length=False)
LENGTH = CanaryOrder("stable", compares_speed=False)
NEITHER = CanaryOrder("stable", compares_length=False, compares_speed=False)


class Engine:
    """Only counters. A request has 20 passes after its first token."""

    def __init__(self, length=3.0, step=0.04, requests=2, checks=0, is_timed=True, timed_share=None):
        self.length, self.step, self.requests, self.checks = length, step, requests, checks
        self.is_timed, self.timed_share = is_timed, timed_share
        self.totals, self.started = Counter(), 0

    def serve(self):
        passes, replies = 20 * self.requests, self.requests + self.checks
        self.totals.update(passes=passes, tokens=passes * self.length, seconds=passes * self.step)
        self.totals.update(replies=replies, checks=self.checks)
        totals, share = self.totals, self.timed_share
        activity = Activity(
            running=0,
            generated=totals["tokens"] + totals["replies"],
            started=totals["replies"],
            few_token_replies=totals["checks"],
            decode_seconds=totals["seconds"] * (share or 1) if self.is_timed else None,
            timed_tokens=share and totals["tokens"] * share,
        )
        drafts = totals["passes"] if self.length > 1 else 0
        counters = Counters(totals["replies"], drafts, 7 * drafts, totals["tokens"] - totals["passes"])
        return Sample(counters, self.length > 1, self.started, activity=activity)


class Comparison:
    def __init__(self, canary=None, stable=None, order=BOTH):
        self.canary, self.stable = {"c": canary or Engine()}, {"s": stable or Engine()}
        self.watch, self.order, self.now = CanaryWatch(), order, 0
        self.run(1)

    def run(self, scrapes=100, **instead):
        for _ in range(scrapes):
            self.now += 5
            sides = [{name: engine.serve() for name, engine in side.items()} for side in (self.canary, self.stable)]
            canary, stable = ({name: instead.get(name, sample) for name, sample in side.items()} for side in sides)
            reading = self.watch.record(canary, stable, self.now, self.order)
        return reading


def test_an_equal_canary_passes_with_each_sides_figures():
    reading = Comparison(stable=Engine(requests=1)).run()

    assert (reading.shortfall, reading.is_conclusive) == (None, True)
    assert (reading.canary.requests, reading.stable.requests) == (200, 100)
    assert (reading.canary.acceptance.length, reading.canary.tokens_per_second) == (3, pytest.approx(75))


def test_a_few_requests_prove_nothing_either_way():
    for length in (1.1, 3):
        reading = Comparison(Engine(length)).run(8)
        assert (reading.shortfall, reading.is_conclusive) == (None, False)


def test_a_shorter_length_is_named_with_both_sides_figures():
    shortfall = Comparison(Engine(length=2.25)).run().shortfall

    assert shortfall.reason == "CanaryDraftsWorse"
    assert shortfall.summary == (
        "acceptance length is 25% lower on like traffic"
        " (overall 2.25 in 62 requests, against the stable revision's 3.00 in 62 requests)"
    )


def test_slower_steps_are_named_with_both_sides_figures():
    shortfall = Comparison(Engine(step=0.05)).run().shortfall

    assert shortfall.reason == "CanarySlower"
    assert shortfall.summary == (
        "a stream is 20% slower at equal load (overall 60.0 tokens/s in 78 requests with 1.0 at once,"
        " against the stable revision's 75.0 tokens/s in 78 requests with 1.0 at once)"
    )


@pytest.mark.parametrize(
    ("canary", "stable", "order", "reason"),
    [
        ({"length": 2}, {}, SPEED, "CanarySlower"),
        ({"length": 2, "step": 0.02}, {}, SPEED, None),
        ({"length": 2, "step": 0.02}, {}, BOTH, "CanaryDraftsWorse"),
        ({"length": 4.5, "step": 0.06}, {}, BOTH, None),
        ({"step": 0.08}, {}, LENGTH, None),
        ({"length": 1}, {}, LENGTH, "CanaryDraftsWorse"),
        ({"length": 1.1, "step": 0.08}, {}, NEITHER, None),
        ({}, {"length": 1, "step": 0.02}, SPEED, None),
        ({"length": 1.5}, {"length": 1, "step": 0.02}, SPEED, "CanarySlower"),
        ({}, {"timed_share": 0.4}, SPEED, None),
        ({"step": 0.08, "timed_share": 0.4}, {}, SPEED, "CanarySlower"),
        ({"step": 0.08}, {"is_timed": False}, BOTH, None),
        ({"step": 0.08}, {"is_timed": False}, SPEED, None),
    ],
)
def test_only_what_is_ordered_and_measured_is_compared(canary, stable, order, reason):
    reading = Comparison(Engine(**canary), Engine(**stable), order).run()

    assert (reading.shortfall and reading.shortfall.reason, reading.is_conclusive) == (reason, True)


def test_with_nothing_to_compare_twenty_real_replies_are_enough():
    comparison = Comparison(Engine(requests=1, checks=9), Engine(requests=0), NEITHER)

    assert not comparison.run(19).is_conclusive
    assert comparison.run(1).is_conclusive


@pytest.mark.parametrize("idle", ["canary", "stable"])
@pytest.mark.parametrize("checks", [0, 5])
def test_no_traffic_on_one_side_gives_no_verdict(idle, checks):
    reading = Comparison(**{idle: Engine(requests=0, checks=checks)}).run(1000)

    assert (getattr(reading, idle), reading.shortfall, reading.is_conclusive) == (Side(), None, False)


def test_a_shortfall_stays():
    comparison = Comparison(Engine(length=2))
    shortfall = comparison.run().shortfall
    comparison.canary["c"].length = 6

    assert shortfall
    assert comparison.run(1000).shortfall == shortfall


def test_a_hard_spell_that_gave_the_canary_more_requests_is_not_held_against_it():
    comparison = Comparison(Engine(length=6), Engine(length=6))
    comparison.run(12)
    comparison.canary["c"].length = comparison.stable["s"].length = 1.5
    comparison.canary["c"].requests = 6
    reading = comparison.run(20)

    assert reading.canary.acceptance.length < 0.75 * reading.stable.acceptance.length
    assert (comparison.run().shortfall, comparison.run().is_conclusive) == (None, True)


@pytest.mark.parametrize(
    ("step", "exponent", "requests", "reason"),
    [(0.06, 0, 20, "CanarySlower"), (0.04, 0.4, 80, None), (0.04, 0.4, 10, None), (0.06, 0.4, 12, "CanarySlower")],
)
def test_steps_are_compared_at_equal_load_even_if_no_gauge_shows_it(step, exponent, requests, reason):
    generator, comparison = random.Random(1), Comparison()
    for _ in range(100):
        for engine, alone, usual in ((comparison.canary["c"], step, requests), (comparison.stable["s"], 0.04, 20)):
            engine.requests = round(usual * generator.uniform(0.6, 1.4))
            # The step is that of one request alone times the concurrency to this power, and Little's law gives that.
            engine.step = alone * max(1, 4 * engine.requests * alone) ** (exponent / (1 - exponent))
        reading = comparison.run(1)

    assert (reading.shortfall and reading.shortfall.reason, reading.is_conclusive) == (reason, True)


def test_a_failed_scrape_loses_nothing():
    comparison = Comparison()
    comparison.run(3, c=FailedScrape("timed out"))

    assert comparison.run(1).canary.requests == 8


def test_what_a_pod_did_before_it_came_or_restarted_does_not_count():
    comparison, away = Comparison(), Engine(length=1.1, requests=1000)
    away.serve()
    away.length, away.requests, away.started = 3, 2, 1
    comparison.canary = {"c": away, "d": pickle.loads(pickle.dumps(away))}
    reading = comparison.run(2)

    assert (reading.canary.requests, reading.canary.acceptance.length) == (4, pytest.approx(3))


def test_the_state_does_not_grow_as_pods_come_and_go():
    comparison, sizes = Comparison(), []
    for number in range(100, 300):
        comparison.stable = {f"pod {number}": Engine()}
        comparison.run(8)
        sizes.append(len(pickle.dumps(comparison.watch)))

    assert sizes[-1] <= sizes[10] + 20 < 5000


@pytest.mark.parametrize("seed", range(5))
def test_counters_that_do_not_fit_together_raise_nothing(seed):
    generator, watch, totals = random.Random(seed), CanaryWatch(), [[0] * 9, [0] * 9]

    def scrape(side):
        totals[side] = [total + generator.choice([0, 0, 1, 7, 500, 2**40]) for total in totals[side]]
        running, generated, started, seconds, timed = (generator.choice([None, n, n, n]) for n in totals[side][4:])
        activity = Activity(running and running % 3, 0, generated, started, decode_seconds=seconds, timed_tokens=timed)
        return {"pod": Sample(Counters(*totals[side][:4]), activity=activity)}

    readings = [watch.record(scrape(0), scrape(1), now + generator.choice([0, -1, -9]), BOTH) for now in range(3000)]

    assert readings[-1].is_conclusive


@pytest.mark.parametrize(("ratio", "fails"), [(0.85, True), (0.88, False)])
def test_at_the_edge_the_nearer_ratio_wins_after_a_fixed_number_of_periods(ratio, fails):
    test = RatioTest(good=1, bad=0.75)
    for period in range(120):
        assert (test.has_failed, test.has_passed) == (False, False)
        test.add(ratio * 1.4 ** (-1) ** period, check=ratio)

    assert (test.has_failed, test.has_passed) == (fails, not fails)


@pytest.mark.parametrize(("ratio", "check", "periods"), [(0.7, 1, 150), (1, 0.7, 120)])
def test_two_estimates_that_disagree_put_off_the_verdict_and_in_the_end_pass(ratio, check, periods):
    test = RatioTest(good=1, bad=0.75)
    for _ in range(periods):
        assert (test.has_failed, test.has_passed) == (False, False)
        test.add(ratio, check)

    assert (test.has_failed, test.has_passed) == (False, True)
