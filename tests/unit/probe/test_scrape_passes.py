"""Reading an engine that counts passes of the target, as SGLang does."""

import pytest

from dflash_operator.engines.sglang import Sglang
from dflash_operator.engines.vllm import Vllm
from dflash_operator.guard.counters import Counters
from dflash_operator.probe.http import Unreadable
from dflash_operator.probe.scrape import parse_metrics

IDLE = b'sglang:max_total_num_tokens{tp_rank="0"} 65536.0\n'


def sample(requests, passes, tokens, size=4, ranks=1):
    lines = [f'num_requests_total{{is_streaming="{each}"}} {requests / 2}' for each in ("true", "false")]
    for rank in range(ranks):
        lines += [f'realtime_spec_verify_calls_total{{tp_rank="{rank}"}} {passes}'] * bool(passes)
        lines += [
            f'realtime_tokens_total{{mode="decode",tp_rank="{rank}"}} {tokens}',
            f'realtime_tokens_total{{mode="prefill_compute",tp_rank="{rank}"}} {tokens * 50}',
            f'spec_num_draft_tokens{{tp_rank="{rank}"}} {size}',
            f'spec_accept_length{{tp_rank="{rank}"}} 3.9',
        ]
    return parse_metrics(IDLE + "".join(f"sglang:{line}\n" for line in lines).encode(), Sglang.counters)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_collapse_shows_whatever_the_gauges_still_say(ranks):
    gained = sample(12, 300, 620, ranks=ranks).since(sample(10, 200, 510, ranks=ranks))
    assert (gained.requests, gained.length, gained.rate) == (2, 1.1, pytest.approx(0.1 / 3))


def test_an_engine_that_has_had_no_request_gives_a_baseline():
    idle = parse_metrics(IDLE, Sglang.counters)
    assert idle.speculating
    assert sample(2, 100, 250).since(idle) == Counters(2, 100, 300, 150)


def test_tokens_without_drafts_mean_no_speculation():
    plain = sample(2, 0, 250, size=0)
    assert (plain.speculating, plain.counters) == (False, Counters(2))


@pytest.mark.parametrize("earlier_size", [0, 2, 8])
def test_a_change_in_the_size_of_drafts_does_not_reach_back(earlier_size):
    assert sample(4, 1100, 2250).since(sample(2, 1000, 2000, size=earlier_size)) == Counters(2, 100, 300, 150)


def test_drafts_of_an_unknown_size_and_a_restart_are_no_evidence():
    assert sample(4, 30, 60, size=0).since(sample(2, 10, 20, size=0)) is None
    assert sample(2, 50, 100).since(sample(10, 200, 510)) is None


def test_one_engines_page_is_not_taken_for_an_idle_other():
    with pytest.raises(Unreadable, match="no sglang:num_requests_total"):
        parse_metrics(b"vllm:request_success_total 3\n", Sglang.counters)
    with pytest.raises(Unreadable, match="no vllm:request_success_total"):
        parse_metrics(IDLE, Vllm.counters)
