"""Step times, from the moments at which chunks arrived."""

import pytest

from dflash_operator.guard.counters import Counters
from dflash_operator.probe.passes import Answer, Pass, Question
from dflash_operator.probe.speed import level_of
from dflash_operator.probe.stream import Reply

PASSES, LENGTH = 20, 3


def reply(first_token=0.0, step=0.05, passes_a_chunk=1):
    times = [first_token + step * number for number in range(0, PASSES + 1, passes_a_chunk)]
    return Reply(1 + PASSES * LENGTH, len(times), times[-1], step_times=times)


def level(*waves):
    answers = [Answer(Question("", "", 1), each) for wave in waves for each in wave]
    drafts = PASSES * len(answers)
    return level_of(len(waves[0]), waves, Pass(answers, {}, Counters(len(answers), drafts, 7 * drafts, 2 * drafts)))


def test_reading_the_prompt_and_one_slow_start_are_left_out():
    found = level([reply(9, step=0.5)], *([reply(seconds)] for seconds in (0, 1, 30, 2, 3, 4)))
    assert (found.step_milliseconds, found.length, found.draft_tokens, found.noise) == (50, 3, 7, 0)
    assert found.tokens_per_second == 60


def test_joined_chunks_do_not_lengthen_the_step():
    assert level(*[[reply(passes_a_chunk=4)]] * 3).step_milliseconds == 50


def test_only_steps_with_every_stream_in_the_batch_count():
    alone = [0.01 * number for number in range(11)]
    early = Reply(1 + PASSES * LENGTH, 21, 1, step_times=[*alone, *(0.1 + 0.05 * number for number in range(1, 11))])
    assert level(*[[early, reply(0.1)]] * 3).step_milliseconds == 50


def test_streams_that_wait_for_room_share_the_steps():
    assert level(*[[reply(), reply(), reply(2), reply(2)]] * 3).step_milliseconds == 100


def test_noise_is_the_spread_of_the_waves():
    assert level(*([reply(step=step)] * 2 for step in (0.04, 0.05, 0.06))).noise == pytest.approx(0.2)


def test_replies_that_arrive_whole_give_no_figure():
    assert level(*[[reply(step=0)]] * 3) is None
    assert level(*[[Reply(1, 1, 0.1, step_times=[0.1])]] * 3) is None
