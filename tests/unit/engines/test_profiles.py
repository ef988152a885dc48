from dataclasses import replace

import pytest

from dflash_operator.engines.base import Launch
from dflash_operator.engines.profile import Ability, release_of_image
from dflash_operator.engines.registry import PROFILES

LAUNCH = Launch("target", ("name",), 8000, 2, 30, "dflash", "drafter", 15)


@pytest.mark.parametrize(
    ("image", "release"),
    [
        ("vllm/vllm-openai:v0.35.0", (0, 35, 0)),
        ("registry.example:5000/vllm:0.20.1-cu129@sha256:" + "1" * 64, (0, 20, 1)),
        ("vllm:v0.28.0rc1", (0, 28, 0)),
        ("vllm:v0.28", (0, 28, 0)),
        ("vllm/vllm-openai:latest", None),
        ("10.0.0.1:5000/vllm", None),
        ("vllm@sha256:" + "1" * 64, None),
    ],
)
def test_an_image_s_tag_gives_its_release(image, release):
    assert release_of_image(image) == release


def test_releases_compare_as_numbers_and_an_unknown_one_is_the_newest():
    releases = [(0, 3, 0), (0, 27, 9), (0, 28, 0), (0, 100, 0), None]
    assert [PROFILES["vllm"].can(Ability.DFLASH2, release) for release in releases] == [False, False, True, True, True]


def test_vllm_s_settings_are_those_that_the_operator_renders():
    settings = PROFILES["vllm"].settings(LAUNCH)
    assert (settings.dtype, settings.sequences, settings.batched_tokens) == ("bfloat16", 128, 2048 + 128 * 15)


def test_arguments_are_read_in_each_spelling_and_the_last_counts():
    arguments = ("--dtype=float32", "--dtype", "half", "--max_num_batched_tokens", "8K", "--gpu-memory-utilization=.5")
    settings = PROFILES["vllm"].settings(replace(LAUNCH, extra_args=(*arguments, "--hf-overrides.x=1")))
    assert (settings.dtype, settings.batched_tokens, settings.memory_share) == ("float16", 8192, 0.5)
    assert settings.changes_target_config
