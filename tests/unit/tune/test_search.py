"""The search, on made-up engines whose best count is known."""

import itertools
import random
import statistics

import pytest

from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.floors import floors_of
from dflash_operator.tune.lengths import length_at
from dflash_operator.tune.report import report_of
from dflash_operator.tune.search import CountSearch, Run
from tests.unit.tune.curves import COSTS, Curve

SOUND = [0.8**position for position in range(1, 16)]


def share_of_the_best(curve, search):
    return curve.speed(search.fastest) / curve.best_speed


def report(search, floors=()):
    return report_of(search, method="dflash", current=search.most, concurrency=1, prompts=1, floors=floors)


@pytest.mark.parametrize("cost_shape", COSTS)
@pytest.mark.parametrize("settings", [{}, {"noise": 0.03}, {"by_position": False}], ids=["exact", "noisy", "no shares"])
def test_it_comes_within_a_tenth_of_the_best_in_about_four_starts(cost_shape, settings):
    curves = [Curve.drawn(seed, cost_shape, **settings) for seed in range(200)]
    searches = [curve.searched() for curve in curves]
    misses = sum(share_of_the_best(*pair) < 0.9 for pair in zip(curves, searches, strict=True))
    assert misses <= (2 if settings else 0)
    assert statistics.mean(search.starts for search in searches) < 4
    assert max(search.starts for search in searches) <= 7


def test_two_starts_do_when_more_tokens_cost_almost_nothing():
    search = Curve([0.95**position for position in range(1, 8)], [1, *[1.1] * 7]).searched()
    assert (list(search.runs), search.fastest) == ([0, 7], 7)


def test_a_small_count_is_found_though_the_whole_block_is_slower_than_none():
    curve = Curve(SOUND, [1, *(1.05 + 0.05 * tokens**2 for tokens in range(1, 16))])
    assert curve.speed(15) < curve.speed(0)
    assert share_of_the_best(curve, curve.searched()) > 0.95


def test_no_speculation_wins_over_a_drafter_that_is_never_right():
    search = Curve([0.01, *[0] * 14], [1, *(1.2 + 0.05 * tokens for tokens in range(1, 16))]).searched()
    assert (search.fastest, search.starts) == (0, 2)
    assert report(search).patch == {"spec": {"speculation": {"method": "none"}}}


@pytest.mark.parametrize("highest_that_fits", range(15))
def test_it_finds_the_highest_count_that_starts(highest_that_fits):
    curve = Curve([1.0] * 15, [1] * 16)
    search = curve.searched(fails=lambda tokens: tokens > highest_that_fits)
    assert (search.fastest, search.starts) == (highest_that_fits, pytest.approx(5, abs=1))
    assert {row.source for row in report(search).rows[highest_that_fits + 1 :]} <= {"failed", "untried"}


def acceptance_on(is_easy, tokens):
    """Of a drafter that is right at the text's easy tokens, however far ahead they are."""
    position, accepted = 0, []
    while position < len(is_easy):
        accepted.append(len(list(itertools.takewhile(bool, is_easy[position : position + tokens]))))
        position += accepted[-1] + 1
    shares = [sum(count >= depth for count in accepted) / len(accepted) for depth in range(1, tokens + 1)]
    return Acceptance(rate=sum(shares) / tokens, length=1 + sum(shares), per_position=shares)


@pytest.mark.parametrize("chances", [[0.7], [0.9], [0.5, 0.95], [0.05, 1]], ids=str)
def test_one_run_predicts_the_length_at_every_smaller_count_on_even_and_mixed_text(chances):
    draw = random.Random(1)
    is_easy = [draw.random() < chance for chance in chances for _ in range(5000)]
    whole_block = acceptance_on(is_easy, 15)
    for tokens in range(1, 15):
        assert length_at(tokens, whole_block, 15) == pytest.approx(acceptance_on(is_easy, tokens).length, rel=0.03)


def test_a_drafter_that_sees_only_three_tokens_ahead_loses_nothing_at_three():
    assert length_at(3, Acceptance(rate=0.4, length=4, per_position=[1, 1, 1, 0, 0, 0, 0]), 7) == 4


def test_without_shares_the_length_alone_predicts():
    assert length_at(2, Acceptance(rate=0.26, length=1 + sum(SOUND)), 15) == pytest.approx(2.44, rel=0.01)


def test_the_report_tells_of_noise_and_of_a_threshold_that_the_choice_misses():
    weak = Acceptance(rate=0.4, length=1.4, per_position=[0.4])
    search = CountSearch(1, {0: Run((100, 101, 125)), 1: Run((110, 111, 112), weak)})
    close, noisy, floor = report(search, floors_of(1.5, None)).notes
    assert close == "Within the noise of the fastest: no speculation."
    assert "differ by up to 25%" in noisy
    assert "1.40 is under the minimum of 1.5" in floor
    assert not report(CountSearch(1, {0: Run((100, 101)), 1: Run((110, 111), weak)}), floors_of(1.2, None)).notes
