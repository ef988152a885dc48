"""The estimate, against figures computed apart from this code. `facts` is Qwen3.6-27B on two RTX A6000s."""

import random
from dataclasses import replace

import pytest

from benchmarks import founding_pair
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.limits import GIB, KIB, MIB
from dflash_operator.models.reading import read_repo
from dflash_operator.models.repo import Repo
from dflash_operator.models.safetensors import Tensor
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.memory import estimate, memory_mib
from dflash_operator.preflight.setup import PreflightSetup
from dflash_operator.preflight.verdict import judge
from tests.unit.preflight.hybrids import FAMILIES

MTP_HEAD = 786_453_504


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    root = tmp_path_factory.mktemp("pair")
    folders = founding_pair.write_target(root / "t", full_tokenizer=False), founding_pair.write_drafter(root / "d")
    repos = [read_repo(FolderSource(folder), with_tokenizer=True) for folder in folders]
    usual = {"release": (0, 35, 0), "gpu_product": "NVIDIA-RTX-A6000", "gpu_count": 2}
    return lambda **setup: Facts(PreflightSetup(**usual | setup), *repos)


def finding(facts, code):
    return next((each for each in judge(facts).findings if each.code == code), None)


def repo(config, **mib):
    tensors = {name.replace("__", "."): Tensor("BF16", (size * MIB // 2,), 0, size * MIB) for name, size in mib.items()}
    return Repo("model", "0" * 40, {}, config=config, shards={"model.safetensors": tensors})


def served(target, drafter=None, *, method="none", tokens=0, **setup):
    setup = {"gpu_count": 1, "method": method, "num_speculative_tokens": tokens, "insists_on_drafter": True} | setup
    return estimate(Facts(PreflightSetup(gpu_memory_mib=81920, **setup), target, drafter))


def test_about_thirteen_short_requests_fit(facts):
    fit = estimate(facts(release=(0, 33, 0)))
    assert fit.weights == 55_562_855_904 - MTP_HEAD + 3_460_426_240
    assert (round(fit.free / GIB, 1), fit.kv_a_token / KIB, round(fit.state_a_request / GIB, 1)) == (34.1, 64 + 20, 2.5)
    assert fit.requests(0) == 13


def test_the_unused_mtp_head_is_worth_a_request_or_two(facts):
    fits = [estimate(facts(release=(0, 33, 0), method=method)) for method in ("dflash", "mtp", "none")]
    assert [fit.requests(4096) for fit in fits] == [11, 42, 94]
    assert replace(fits[2], weights=55_562_855_904).requests(4096) == 92


def test_a_cut_in_requests_is_a_warning_with_the_alternatives(facts):
    warning = finding(facts(release=(0, 33, 0)), "SpeculationCutsRequests")
    assert warning.severity == "warning"
    assert "dflash at 15 tokens, at most about 11 requests" in warning.message
    assert "against 42 with mtp and 94 with no speculation" in warning.message
    assert "engine.maxNumSeqs" in warning.fix
    assert "against 94 with no" in finding(facts(release=(0, 33, 0), method="mtp"), "SpeculationCutsRequests").message


@pytest.mark.parametrize("setup", [{"max_num_seqs": 11}, {"method": "none"}, {"gpu_product": None}])
def test_no_warning_of_a_cut_that_costs_nothing_or_is_not_known(facts, setup):
    assert finding(facts(**setup), "SpeculationCutsRequests") is None


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("section", [None, "text_config", "llm_config"])
def test_what_a_request_takes_in_each_family(family, section):
    config, *sizes = FAMILIES[family]
    fit = served(repo({section: config} if section else config))
    assert [fit.kv_a_token, fit.state_a_request, fit.in_windows(10**6)] == sizes


def test_any_value_in_a_config_gives_an_estimate():
    draw = random.Random(0)
    for config, *_ in list(FAMILIES.values()) * 20:
        odd = draw.choice([0, -1, 2**31, 1.5, "", "x", [], [None], [[]], [0], ["x"], {}, {"0": 1}, True])
        fit = served(repo(config | {draw.choice(list(config)): odd}))
        assert fit.request_bytes(4096) >= fit.request_bytes(1) >= 0


def test_the_longest_request_fills_the_memory():
    fit = served(repo(FAMILIES["Gemma 4"][0]), extra_args=("--gpu-memory-utilization=0.5",))
    assert fit.longest_request == (40 * GIB - 160 * MIB) // (16 * KIB)


def test_each_gpu_holds_the_whole_latent_cache():
    assert served(repo(FAMILIES["DeepSeek V3"][0]), gpu_count=8).kv_a_token == 8 * 61 * 1152


@pytest.mark.parametrize(("dtype", "kib"), [("auto", 8), ("bfloat16", 16), ("fp8_e4m3", 8), ("nvfp4", 4)])
def test_a_target_may_ask_for_an_8_bit_cache(dtype, kib):
    config = FAMILIES["dense"][0] | {"quantization_config": {"kv_cache_scheme": {"num_bits": 8, "type": "float"}}}
    assert served(repo(config), extra_args=(f"--kv-cache-dtype={dtype}",)).kv_a_token == kib * KIB


@pytest.mark.parametrize(
    ("method", "drafter", "weights", "kv", "states"),
    [
        ("suffix", None, 100, 16, 0),
        ("mtp", None, 106, 16 + 8, 0),
        ("dspark", None, 106, 16 + 8, 0),
        ("mtp", "Gemma 4", 111, 16, 0),
        ("eagle", "dense", 111, 16 + 16, 0),
        ("dspark", "Mistral", 111, 16 + 16, 0),
        ("draft_model", "LFM2", 110, 16 + 2, 2 * 4 * 1024 * 5 * 2),
    ],
)
def test_each_method_adds_what_it_loads_and_caches(method, drafter, weights, kv, states):
    config = FAMILIES["dense"][0] | {"num_nextn_predict_layers": 2, "tie_word_embeddings": True}
    target = repo(config, layers__3__w=100, layers__4__w=3, layers__5__w=3, lm_head__weight=50)
    named = {"architectures": ["SmallForCausalLM"]} if method == "draft_model" else {}
    fit = served(
        target, drafter and repo(FAMILIES[drafter][0] | named, layers__0__w=10, mtp__w=1), method=method, tokens=3
    )
    assert (fit.weights / MIB, fit.kv_a_token / KIB, fit.state_a_request) == (weights, kv, states)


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
