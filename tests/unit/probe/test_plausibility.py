"""Replies that are sampled here, from known probabilities, and then scored as an engine would."""

import math
import random

import pytest

from dflash_operator.probe.replies.gibberish import count_gibberish
from dflash_operator.probe.replies.plausibility import (
    ALTERNATIVES,
    Position,
    Rival,
    Sampler,
    count_unexplained,
    odds_of,
)
from dflash_operator.probe.replies.rescoring import read_positions

VOCABULARY, REPLY_TOKENS = 2000, 128


def logprobs_of(steepness):
    total = sum(rank**-steepness for rank in range(1, VOCABULARY + 1))
    return [-steepness * math.log(rank) - math.log(total) for rank in range(1, VOCABULARY + 1)]


# From a position at which almost anything may follow, to one at which the next token is all but certain.
SHAPES = [logprobs_of(steepness) for steepness in (1.1, 1.5, 2, 4, 8, 12)]


def position(logprobs, rank, repeats=()):
    rivals = [Rival(logprobs[other], other in repeats) for other in range(ALTERNATIVES) if other != rank - 1]
    return Position(logprobs[rank - 1], rank, rivals)


def reply(chance, temperature, penalty=0, shapes=SHAPES, top_k=VOCABULARY):
    repeats, ranks = {0, 2}, range(1, top_k + 1)
    weights = [[math.exp((each[n] - penalty * (n in repeats)) / temperature) for n in range(top_k)] for each in shapes]
    drawn = chance.choices(range(len(shapes)), k=REPLY_TOKENS)
    return [position(shapes[n], chance.choices(ranks, weights[n])[0], repeats) for n in drawn]


def gibberish(positions, *sampler):
    return count_gibberish([odds_of(each, Sampler(*sampler)) for each in positions])


def unexplained(positions, *sampler):
    return count_unexplained([odds_of(each, Sampler(*sampler)) for each in positions])


@pytest.mark.parametrize(("temperature", "penalty"), [(0.1, 0), (0.7, 0), (1, 0), (2, 0), (0.1, 9), (1, 4)])
def test_sound_sampling_is_plausible_alone_and_together(temperature, penalty):
    chance = random.Random(1)
    replies = [reply(chance, temperature, penalty) for _ in range(12)]
    for positions in (*replies, [each for one in replies for each in one]):
        assert not unexplained(positions, temperature, bool(penalty))
        assert not gibberish(positions, temperature, bool(penalty))


@pytest.mark.parametrize(("temperature", "penalty"), [(3, 0), (0.1, 9)])
def test_the_same_replies_are_implausible_under_other_settings(temperature, penalty):
    assert unexplained(reply(random.Random(1), temperature, penalty), min(temperature, 1))


@pytest.mark.parametrize("temperature", [0, 0.7, 1])
def test_one_random_token_in_five_is_found(temperature):
    chance = random.Random(2)
    positions = reply(chance, temperature or 0.01)
    positions[::5] = [position(chance.choice(SHAPES), chance.randint(1, VOCABULARY)) for _ in positions[::5]]
    assert unexplained(positions, temperature) >= 20


def logprobs_after_gibberish():
    """As real ones are: most of the probability is outside the likeliest tokens, and the last have almost none."""
    weights = [1 / (rank + 5) * math.exp(-rank / 400) for rank in range(1, VOCABULARY + 1)]
    total = sum(weights)
    return [math.log(weight / total) for weight in weights]


@pytest.mark.parametrize("top_k", [1, 20, 100, VOCABULARY])
@pytest.mark.parametrize(("temperature", "assumed"), [(0.3, 0.3), (0.7, 1), (1, 1), (1.5, 1.5)])
def test_sound_sampling_is_no_gibberish_where_anything_may_follow(temperature, assumed, top_k):
    chance, shapes = random.Random(3), [logprobs_after_gibberish()]
    positions = [each for _ in range(12) for each in reply(chance, temperature, shapes=shapes, top_k=top_k)]
    assert not gibberish(positions, assumed)


def test_a_stretch_of_gibberish_is_found_though_no_token_of_it_is_implausible():
    chance, flat = random.Random(4), logprobs_after_gibberish()
    stretch = [position(flat, chance.randint(21, VOCABULARY)) for _ in range(40)]
    positions = [*reply(chance, 1), *stretch, *reply(chance, 1)]
    assert (unexplained(positions, 1), gibberish(positions, 1) >= len(stretch)) == (0, True)


@pytest.mark.parametrize("logprob", [-30, -9999, -math.inf])
@pytest.mark.parametrize("temperature", [0, 1, 2])
def test_a_few_forced_tokens_are_no_gibberish(temperature, logprob):
    forced = Position(logprob, 1500, position(SHAPES[-1], 1500).rivals)
    assert [bool(gibberish([forced] * count, temperature)) for count in (5, 12)] == [False, True]


def test_greedy_allows_a_close_second_but_not_a_clear_one():
    def second(gap):
        return [Position(-0.9 - gap, 2, [Rival(-0.9, False)])] * 50

    assert not unexplained([position([-0.65, -0.8, *[-9] * 30], 2)] * 50, 0)
    assert unexplained([position([-0.13, -2.2, *[-9] * 30], 2)] * 50, 0) == 50
    assert not unexplained(second(0), 0)


@pytest.mark.parametrize(
    "entry",
    [None, [], {}, {"5": None}, {"5": {"logprob": -1}}, {"5": {"logprob": 12.5, "rank": 1}}, {"5": {"logprob": "x"}}],
)
def test_an_answer_that_is_not_log_probabilities_gives_no_scores(entry):
    assert read_positions([None, entry], [4, 5], 1) is None
    assert read_positions([None, {"5": {"logprob": -1, "rank": 1}}], [4, 5], 1) == [Position(-1, 1, [])]
