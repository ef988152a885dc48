"""The estimate for Qwen3.6-27B and its drafter on two RTX A6000s, against figures computed apart from this code."""

import pytest

from benchmarks import founding_pair
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.limits import GIB, KIB
from dflash_operator.models.reading import read_repo
from dflash_operator.preflight.facts import Facts, PreflightSetup
from dflash_operator.preflight.memory import estimate, memory_mib
from dflash_operator.preflight.verdict import judge


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    root = tmp_path_factory.mktemp("pair")
    folders = founding_pair.write_target(root / "t", full_tokenizer=False), founding_pair.write_drafter(root / "d")
    repos = [read_repo(FolderSource(folder), with_tokenizer=True) for folder in folders]
    usual = {"release": (0, 35, 0), "gpu_product": "NVIDIA-RTX-A6000", "gpu_count": 2}
    return lambda **setup: Facts(PreflightSetup(**usual | setup), *repos)


def test_about_thirteen_requests_fit(facts):
    fit = estimate(facts(release=(0, 33, 0)))
    assert fit.weights == 55_562_855_904 + 3_460_426_240
    assert (round(fit.free / GIB, 1), fit.kv_a_token / KIB, round(fit.state_a_request / GIB, 1)) == (33.3, 64 + 20, 2.5)
    assert fit.requests(0) == 13
    assert [finding.code for finding in judge(facts()).findings] == ["ParserMissing", "MemoryEstimate"]


@pytest.mark.parametrize(
    ("setup", "share"),
    [
        ({"release": (0, 33, 0)}, 0.92),
        ({"release": (0, 34, 0)}, 1),
        ({"extra_args": ("--gpu-memory-utilization=0.8",)}, 0.8),
        ({"engine": "sglang", "release": (1, 0, 1)}, 0.79),
    ],
)
def test_each_engine_takes_its_own_share_of_the_memory(facts, setup, share):
    assert estimate(facts(**setup)).usable / (2 * 49140 * 2**20) == pytest.approx(share)


def test_fewer_tokens_take_less_state_and_an_8_bit_cache_half_the_room(facts):
    fit = estimate(facts(num_speculative_tokens=7, extra_args=("--kv-cache-dtype=fp8",)))
    assert (round(fit.state_a_request / GIB, 1), fit.kv_a_token / KIB) == (1.2, 42)


def test_one_card_is_too_small(facts):
    assert [finding.code for finding in judge(facts(gpu_count=1)).findings] == ["WeightsDoNotFit", "ParserMissing"]


@pytest.mark.parametrize(
    ("label", "mib"),
    [
        ("NVIDIA-RTX-A6000-SHARED", 49140),
        ("NVIDIA-H100-80GB-HBM3", 81920),
        ("A100-SXM4-40GB-MIG-1g.5gb", 5120),
        ("", None),
    ],
)
def test_a_label_gives_the_memory(label, mib):
    assert memory_mib(label) == mib
