"""The rules on the engine's arguments. tests/e2e/test_flags_contract.py holds the reading to the real parsers."""

import random

import pytest

from dflash_operator.engines.flags.registry import GRAMMARS
from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.profile import Ability
from tests.unit.preflight.pairs import Pair

SGLANG = {"engine": "sglang", "release": (1, 0, 1)}
SECRET = "hunter2hunter2"


@pytest.fixture
def check(tmp_path):
    pair = Pair(tmp_path)
    usual = dict(pair.setup)

    def complaints(*arguments, **setup):
        pair.setup = usual | {"extra_args": arguments} | setup
        return pair.complaints()

    return complaints


def only(findings):
    [finding] = findings
    return finding.code, f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    ("arguments", "setup"),
    [
        (["--gpu_memory_utilization", ".9", "--enforce-eag", "--no-enable-prefix-caching"], {}),
        (["--max-logprobs", "-1", "--kv-cache-memory-bytes=2G", "--max-num-batched-tokens", "25.6k"], {}),
        (["-O3", "-qfp8", "-cc.cudagraph_mode=PIECEWISE", "--compilation-config.custom_ops+", "-a,+b"], {}),
        (["--cudagraph-capture-sizes", "1", "2", "--kv-offloading-size=None", "--attention-backend=flashinfer"], {}),
        (["--chat-template", "{{ 'a --seed' }}", "--tokenizer=/models/tokenizer", "--generation-config=vllm"], {}),
        (["--lora-modules", "a=/lora/a", '{"name": "b", "path": "./b", "base_model_name": "lab/base"}'], {}),
        (["--tool-parser-plugin=/own.py", "--tool-call-parser=own", "--enable-auto-tool-choice"], {}),
        (["--reasoning-parser=own", "--reasoning-parser-plugin", "/own.py"], {}),
        (["--enable-auto-tool-choice"], {"tool_call_parser": "hermes"}),
        (["--tokenizer=lab/model"], {"environment": {"HF_HUB_OFFLINE": "0"}}),
        (["--tokenizer=lab/model"], {"environment": {"HF_HOME": "/cache"}}),
        (["--disable-cascade-attn"], {"release": (0, 34, 0)}),
        ([], {"extra_options": {"draft-tensor-parallel-size": "1", "enforce_eager": True, "quantization": None}}),
        (["--mem-fraction", "0.8", "--max-total-tokens=8Ki", "--chunked-prefill-size", "-1"], SGLANG),
        (["--model-type", "llm", "--cuda-graph-bs-decode", "1", "2"], SGLANG),
        ([], SGLANG | {"extra_options": {"draft-window-size": 512, "adaptive": True, "made_up": False}}),
    ],
)
def test_what_the_engine_takes_passes(check, arguments, setup):
    assert check(*arguments, **setup) == []


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--gpu-memory-utilisation", "0.9"], "Unknown", "Did you mean --gpu-memory-utilization?"),
        (["-enforce-eager"], "Unknown", "Did you mean --enforce-eager?"),
        (["-reasoning-parser", "qwen3"], "Unknown", "Did you mean --reasoning-parser?"),
        (["--max-model-length=9"], "Unknown", "use engine.maxModelLen"),
        (["--disable-cascade-attn"], "Unknown", "use vLLM 0.20.0 to 0.34.0"),
        (["--schedule-conservativeness=1"], "Unknown", "It is a flag of SGLang"),
        (["--kv-cache", "fp8"], "Unknown", "short for several"),
        (["--help"], "Unknown", "prints the help"),
        (["-cc.cudagraph_mod=NONE"], "Unknown", "Did you mean cudagraph_mode?"),
        (["-cc", '{"pass_config": {"fuse_minimax_qk_norm": true}}'], "Unknown", "use vLLM 0.20.0 to 0.23.0"),
        (["--gpu-memory-utilization=90"], "Invalid", "is 90, but it must be above 0 and at most 1. Write 0.9 "),
        (["--gpu-memory-utilization", "85%"], "Invalid", "Write 0.85 "),
        (["--gpu-memory-utilization=0"], "Invalid", "above 0"),
        (["--gpu-memory-utilization=nan"], "Invalid", "above 0"),
        (["--video-pruning-rate=50"], "Invalid", "Write 0.5 "),
        (["--max-num-batched-tokens=0"], "Invalid", "at least 1"),
        (["--kv-cache-memory-bytes=2Gi"], "Invalid", "may end in k, m"),
        (["--seed=$(SEED)"], "Invalid", "not expanded"),
        (["--kv-cache-dtype=fp8_e4m3fn"], "Invalid", "Did you mean fp8_e4m3?"),
        (["--attention-backend=FLASH_ATTENTION"], "Invalid", "Did you mean"),
        (["--quantization=int4"], "Invalid", "one of auto_awq"),
        (["--tool-call-parser=qwen3-coder", "--enable-auto-tool-choice"], "Invalid", "Did you mean qwen3_coder?"),
        (["--enable-auto-tool-choice"], "Invalid", "Add --tool-call-parser"),
        (["--dtype", "--enforce-eager"], "Invalid", "--dtype lacks its value"),
        (["--compilation-config.mode"], "Invalid", "lacks its value"),
        (["--enforce-eager=true"], "Invalid", "Write --enforce-eager alone"),
        (["--enable-prefix-caching", "False"], "Invalid", "Write --no-enable-prefix-caching instead"),
        (["--hf-overrides", "{'a':", "1}"], "Invalid", "not valid JSON (Expecting property name"),
        (["--limit-mm-per-prompt", "image=2"], "Invalid", "not valid JSON"),
        (["--hf-overrides", "[" * 4000], "Invalid", "not valid JSON"),
        (["--gpu-memory-utilization 0.9"], "Malformed", "Write --gpu-memory-utilization=VALUE"),
        (["--cudagraph-capture-sizes", "1", "--seed 1"], "Malformed", "Item 3 of engine.extraArgs holds --seed"),
        (['--hf-overrides {"a": "b=c"}'], "Malformed", "Write --hf-overrides=VALUE"),
        (["--chat-template=/a.jinja --enforce-eager"], "Malformed", "in one list item"),
        (["--enforce-eager \\"], "Malformed", "Write --enforce-eager with"),
        (["--enforce-eager", "\\"], "Malformed", "Item 2"),
        (["--dtype=auto \\"], "Malformed", "backslash"),
        (["--hf-overrides='{\"a\": 1}'"], "Malformed", "quotes"),
        (['"--seed=1"'], "Malformed", "Write --seed with"),
        (["\u2014seed", "1"], "Malformed", "Write --seed with"),
        (["--enforce\u2011eager"], "Malformed", "Write --enforce-eager with"),
        (["\ufeff--enforce-eager"], "Malformed", "Write --enforce-eager with"),
        (["enforce-eager"], "Malformed", "Write --enforce-eager with"),
        (["lab/model", "now", "--seed=1"], "Malformed", "Item 1 of engine.extraArgs is neither"),
        (["--cudagraph-capture-sizes=1", "2"], "Malformed", "Item 2"),
        (["--tokeniz=lab/model"], "Unknown", "short for several"),
        (["--tokenizer", "lab/model"], "NeedsHub", "--tokenizer names the repo lab/model"),
        (["--hf_config_path=lab/model"], "NeedsHub", "lab/model"),
        (["--generation-config=lab/model"], "NeedsHub", "lab/model"),
        (["--lora-modules", "a=/a", "b=lab/lora"], "NeedsHub", "lab/lora"),
        (["--lora-modules", '{"name": "b", "path": "lab/lora"}'], "NeedsHub", "lab/lora"),
        (["--default-mm-loras.audio=lab/lora"], "NeedsHub", "lab/lora"),
        (["--tensor-parallel", "2"], "Owned", "engine.tensorParallelSize"),
        (["--max-model-len 8192"], "Owned", "engine.maxModelLen"),
        (["--context-length", "8192"], "Owned", "engine.maxModelLen"),
        (["--mem_fraction_static", "0.8"], "Foreign", "--gpu-memory-utilization"),
    ],
)
def test_a_fault_in_vllms_arguments_gives_one_finding(check, arguments, code, said):
    found, text = only(check(*arguments))
    assert (found, said in text) == (f"Argument{code}", True), text


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--mem-fraction-static=85"], "Invalid", "Write 0.85 "),
        (["--mem_fraction_static=.8"], "Unknown", "Did you mean --mem-fraction-static?"),
        (["--enable-dp-attention"], "Unknown", "--attn-dp-size"),
        (["--kv-cache-dtype=fp8"], "Invalid", "fp8_e4m3"),
        (["--max-total-tokens=8K"], "Invalid", "Ki"),
        (["--json-model-override-args={a: 1}"], "Invalid", "not valid JSON"),
        (["--tokenizer-p=lab/model"], "NeedsHub", "--tokenizer-path"),
        (["--lora-paths", '{"lora_name": "a", "lora_path": "lab/lora"}'], "NeedsHub", "lab/lora"),
        (["--context-len=9"], "Owned", "engine.maxModelLen"),
        (["--enforce-eager"], "Foreign", "cuda-graph"),
    ],
)
def test_and_in_sglangs(check, arguments, code, said):
    found, text = only(check(*arguments, **SGLANG))
    assert (found, said in text) == (f"Argument{code}", True), text


@pytest.mark.parametrize(
    ("options", "setup", "code", "said"),
    [
        ({"prompt_lookup_maximum": 4}, {}, "ArgumentUnknown", "Did you mean prompt_lookup_max?"),
        ({"prompt-lookup-max": 4}, {"release": (0, 25, 1)}, "ArgumentUnknown", "Did you mean prompt_lookup_max?"),
        ({"disable_padded_drafter_batch": True}, {}, "ArgumentUnknown", "use vLLM 0.20.0 to 0.33.0"),
        ({"tensor_parallel_size": 1}, {}, "ArgumentUnknown", "use draft_tensor_parallel_size"),
        ({"prompt_lookup_max": 0}, {}, "ArgumentInvalid", "extraOptions.prompt_lookup_max is 0"),
        ({"draft_sample_method": "gready"}, {}, "ArgumentInvalid", "Did you mean greedy?"),
        ({"ddtree_budget": 32}, SGLANG, "ArgumentUnknown", "extraOptions.ddtree_budget is unknown"),
        ({"adaptive": "true"}, SGLANG, "ArgumentInvalid", "is a switch"),
        ({"draft_window_size": True}, SGLANG, "ArgumentInvalid", "is not a switch"),
        ({"token_map": "lab/maps/hot.pt"}, SGLANG, "ArgumentNeedsHub", "extraOptions.token_map names"),
        ({"accept_threshold_s": 0.5}, SGLANG, "AcceptanceFaked", "accept_threshold_single"),
        ({"accept-threshold-acc": 0.5}, SGLANG, "AcceptanceFaked", "accept_threshold_acc"),
    ],
)
def test_a_fault_in_the_speculative_options_gives_one_finding(check, options, setup, code, said):
    found, text = only(check(extra_options=options, **setup))
    assert (found, said in text) == (code, True), text


@pytest.mark.parametrize(
    ("setup", "why"),
    [
        ({"release": (0, 35, 1)}, "version are not known"),
        ({"release": None}, "version are not known"),
        ({"abilities": frozenset({Ability.DFLASH})}, "engine.abilities"),
        ({"environment": {"VLLM_PLUGINS": "own"}}, "VLLM_PLUGINS"),
        ({"image": "vllm/vllm-openai:v0.35.0-patched"}, "not an official release"),
        ({"image": "vllm/vllm-openai:nightly"}, "not an official release"),
        ({"image": "vllm/vllm-openai:v0.34.0"}, "not an official release"),
        ({"image": "lab/vllm:v0.35.0"}, "not an official release"),
        ({"engine": "sglang", "release": (1, 0, 0)}, "version are not known"),
    ],
)
def test_another_image_may_have_more_flags_and_choices_but_no_other_fractions(check, setup, why):
    def codes(*arguments):
        return [each.code for each in check(*arguments, **setup) if each.code.startswith("Argument")]

    assert why in check("--own-flag", "1", **setup)[-1].message
    assert codes("--own-flag", "1") == codes("--dtype=own") == ["ArgumentUnverified"]
    assert codes("--mem-fraction-static=90" if "engine" in setup else "--gpu-memory-utilization=90") == [
        "ArgumentInvalid"
    ]
    assert codes("--dtype auto") == ["ArgumentMalformed"]


@pytest.mark.parametrize(
    "image", ["vllm/vllm-openai:v0.35.0", "mirror:5000/vllm/vllm-openai:v0.35.0-cu129-ubuntu2404@sha256:00"]
)
def test_an_official_image_is_held_to_its_release(check, image):
    assert only(check("--own-flag", image=image))[0] == "ArgumentUnknown"


def test_only_another_release_may_take_another_type(check):
    assert only(check("--block-size=auto", image="lab/vllm:v0.35.0"))[0] == "ArgumentInvalid"
    assert check("--block-size=auto", release=(0, 35, 1))[-1].code == "ArgumentUnverified"


@pytest.mark.parametrize("arguments", [["--pipeline-par", "2"], ["-pp=2"], ["-pp", "1", "--pipeline_parallel_size=2"]])
def test_the_other_rules_see_a_flag_however_it_is_written(check, arguments):
    assert "TooFewGpus" in [each.code for each in check(*arguments)]


def test_a_variable_that_the_engine_ignores_is_not_judged_as_its_flag(check):
    found = check("--kv-cache-dtype=fp8", environment={"VLLM_ATTENTION_BACKEND": "FLASH_ATTN"})
    assert only(found)[0] == "VariableIgnored"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-kee", SECRET],
        ["--api-kee", f"-{SECRET}"],
        [f"--api-kee={SECRET}"],
        [f"--api-kee {SECRET}"],
        [f"--api-key {SECRET}"],
        [f"\u2014api-key={SECRET}"],
        ["--ssl-keyfile", f"-{SECRET}"],
        [SECRET],
        [f"--seed={SECRET}"],
        [f"--dtype={SECRET}"],
        [f"--enforce-eager={SECRET}"],
        [f'--kv-transfer-config={{"password": {SECRET}}}'],
        [f"--compilation-config.password={SECRET}"],
        [f"--root-path=/a --api-key {SECRET}"],
    ],
)
def test_no_value_that_may_be_a_secret_is_shown(check, arguments):
    assert SECRET not in only(check(*arguments))[1]


@pytest.mark.parametrize("engine", GRAMMARS)
def test_no_list_of_words_raises(check, engine):
    draw, names = random.Random(16), list(table_of(engine).nearest(None).flags)
    ends = ["", "", "=", ".", ".a.b=1", "+=,", " ", "=1e999", "=" + "9" * 4000, "={", '={"a": 1.5K}', "=[]", "=\ud800"]
    for _ in range(20):
        words = [draw.choice([*draw.sample(names, 6), "", "-", "--", "-O", "x"]) + draw.choice(ends) for _ in range(24)]
        options = {
            word: draw.choice([1, "", [], {"a": 1}, True]) for word in ("", "max_model_len", "adaptive", words[0])
        }
        assert check(*words, engine=engine, release=None, extra_options=options)
