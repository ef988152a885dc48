import json
from dataclasses import replace

import pytest

from dflash_operator.engines.base import Launch
from dflash_operator.engines.profile import Flags
from dflash_operator.engines.vllm import Vllm

LAUNCH = Launch("/store/target", ("a", "b"), 8000, 2, 30, "dflash", "/store/drafter", 15)


def arguments(**changes):
    return Vllm().arguments(replace(LAUNCH, **changes))


def test_the_method_is_always_given():
    config = json.loads(Flags(arguments()).text("--speculative-config", ""))
    assert config == {"method": "dflash", "model": "/store/drafter", "num_speculative_tokens": 15}


@pytest.mark.parametrize(("method", "more"), [("mtp", {}), ("ngram", {"prompt_lookup_min": 2, "prompt_lookup_max": 4})])
def test_a_method_without_a_drafter_names_no_model(method, more):
    config = Flags(arguments(method=method, drafter_path=None, num_speculative_tokens=3)).text(
        "--speculative-config", ""
    )
    assert json.loads(config) == {"method": method, "num_speculative_tokens": 3, **more}


@pytest.mark.parametrize("tokens", [1, 7, 15, 4000])
@pytest.mark.parametrize("sequences", [None, 1, 1024])
def test_every_sequence_has_room_for_its_drafts(tokens, sequences):
    flags = Flags(arguments(num_speculative_tokens=tokens, max_num_seqs=sequences))
    assert flags.number("--max-num-batched-tokens") >= flags.number("--max-num-seqs") * (tokens + 1)


def test_extra_options_replace_our_defaults_but_nothing_that_we_own():
    options = {"prompt_lookup_max": 8, "tree": {"budget": 32}, "method": "x", "num-speculative-tokens": 1, "model": "y"}
    config = Flags(arguments(method="ngram", drafter_path=None, extra_options=options)).text("--speculative-config", "")
    assert json.loads(config) == {
        "method": "ngram",
        "prompt_lookup_min": 2,
        "prompt_lookup_max": 8,
        "tree": {"budget": 32},
        "num_speculative_tokens": 15,
    }


def test_a_user_s_argument_replaces_our_default():
    assert [a for a in arguments(extra_args=("--dtype", "float32")) if a.startswith("--dtype")] == ["--dtype"]


def test_without_speculation_what_needs_it_is_left_out():
    rendered = arguments(method="none", extra_args=("--per-request-spec-decode-metrics", "summary", "--enforce-eager"))
    assert not [argument for argument in rendered if "spec" in argument or argument == "summary"]
    assert "--enforce-eager" in rendered
