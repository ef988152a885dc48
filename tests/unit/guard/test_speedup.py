"""The comparison with a baseline, and the estimate for live traffic."""

from dataclasses import replace

import pytest

from dflash_operator.api.reports import SpeedLevel
from dflash_operator.guard.counters import Activity, Counters, FailedScrape, Sample
from dflash_operator.guard.live_speed import SpeedOrder, SpeedWatch
from dflash_operator.guard.speedup import StepTimes, compare, slowdown_at_the_lowest, slowdown_under_load


def levels(steps, length=1, **more):
    return [SpeedLevel(concurrency=n, step_milliseconds=step, length=length, **more) for n, step in steps.items()]


PLAIN, DRAFTING = levels({1: 60, 4: 90, 16: 120}), levels({1: 90, 4: 180, 16: 600}, 2.4, draft_tokens=7)
ORDER = SpeedOrder(StepTimes.of(DRAFTING, PLAIN))


def test_the_break_even_length_is_the_ratio_of_the_step_times():
    rows = compare(DRAFTING, [*PLAIN, *levels({64: 500})])
    assert [(row.speedup, row.break_even_length) for row in rows] == [(1.6, 1.5), (1.2, 2), (0.48, 5)]
    assert slowdown_at_the_lowest(rows, 1) is None
    assert "at concurrency 16 it decodes 4 tokens/s, 0.48 times" in slowdown_under_load(rows, 1).message
    assert "concurrency 4" not in slowdown_under_load(rows, 1).message


@pytest.mark.parametrize(("step", "noise", "is_slower"), [(104, 0, False), (110, 0, True), (110, 0.03, False)])
def test_only_a_slowdown_beyond_the_noise_counts(step, noise, is_slower):
    rows = compare(levels({1: step}, noise=noise), levels({1: 100}, noise=noise))
    assert bool(slowdown_at_the_lowest(rows, 1)) == is_slower


def test_step_times_are_interpolated_and_never_extrapolated_downwards():
    assert [ORDER.step_times.at(n, 7) for n in (1, 10, 28)] == [(60, 90), (105, 390), (150, 1020)]
    assert StepTimes.of(levels({1: 60, 8: 58}), levels({1: 50, 8: 49})).at(500, 7) == (49, 58)


def test_one_level_says_nothing_about_a_much_higher_one():
    assert [StepTimes.of(DRAFTING[:1], PLAIN).at(n, 7) for n in (1.2, 4)] == [(60, 90), None]
    assert StepTimes.of(DRAFTING[:1], PLAIN[1:]) is None


class Pod:
    """An engine's running totals. It is scraped every five seconds."""

    def __init__(self, order=ORDER, counts_steps=True):
        self.order, self.counts_steps, self.watch, self.now = order, counts_steps, SpeedWatch(), 0
        self.counters, self.generated, self.steps = Counters(), 0, 0
        self.run(0, 0)

    def run(self, streams, length, scrapes=1, drafted=7, steps=50):
        for _ in range(scrapes):
            passes, self.now = streams * steps, self.now + 5
            self.counters += Counters(0, passes * bool(drafted), passes * drafted, passes * (length - 1))
            self.generated += passes * length
            self.steps += steps * bool(streams)
            running = 0 if self.counts_steps else streams
            activity = Activity(running, 0, self.generated, 0, steps=self.steps if self.counts_steps else None)
            speed = self.watch.record({"pod": Sample(self.counters, activity=activity)}, self.now, self.order)
        return speed


@pytest.mark.parametrize("counts_steps", [True, False], ids=["vLLM", "SGLang"])
@pytest.mark.parametrize(("streams", "speedup"), [(1, 2), (4, 1.5), (16, 0.6)])
def test_the_estimate_follows_live_length_and_concurrency(counts_steps, streams, speedup):
    speed = Pod(counts_steps=counts_steps).run(streams, 3, scrapes=3)
    assert (speed.speedup, speed.length, speed.concurrency) == pytest.approx((speedup, 3, streams))


def test_it_needs_some_traffic_follows_a_change_and_forgets_after_ten_idle_minutes():
    pod = Pod()
    assert pod.run(1, 3) is None
    assert pod.run(16, 3, scrapes=100).speedup == pytest.approx(0.6, abs=0.01)
    assert pod.run(1, 3, scrapes=80).speedup == pytest.approx(2, abs=0.05)
    assert pod.run(0, 0, scrapes=119) is not None
    assert pod.run(0, 0, scrapes=2) is None


def test_a_restart_and_a_failed_scrape_change_nothing():
    pod = Pod()
    before = pod.run(4, 3, scrapes=5)
    pod.counters, pod.generated, pod.steps = Counters(), 0, 0
    assert pod.run(1, 1) == pod.watch.record({"pod": FailedScrape("down")}, pod.now, ORDER) == before


def test_requests_past_the_engines_limit_do_not_lower_it():
    assert Pod(replace(ORDER, most_requests=4)).run(16, 3).speedup == pytest.approx(1.5)


def test_a_scheduled_zero_is_as_fast_as_no_speculation():
    scheduled = [*levels({1: 90}, 3, draft_tokens=6), *levels({4: 105}, 2, draft_tokens=3), *levels({16: 121})]
    order = SpeedOrder(StepTimes.of(scheduled, PLAIN, has_schedule=True))
    assert Pod(order).run(32, 1, drafted=0).speedup == 1
    assert Pod(order).run(4, 2, drafted=3).speedup == pytest.approx(2 * 90 / 105)


def test_a_shortfall_has_lasted_only_after_that_much_busy_time():
    pod = Pod(replace(ORDER, least=1, patience_seconds=60))
    assert (pod.run(16, 3, scrapes=11).missed, pod.run(0, 0, scrapes=50).has_lasted) == (1, False)
    assert pod.run(16, 3).has_lasted
    assert pod.run(4, 2.04, scrapes=100).missed == 1, "it is above the minimum, but not clearly"
    assert pod.run(1, 3, scrapes=20).missed is None
    assert not pod.run(16, 3, scrapes=11).has_lasted
