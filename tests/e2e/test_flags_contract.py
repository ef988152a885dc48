"""Holds the flag tables, and our reading of arguments, to the real parsers of the test bed's engines."""

import json
import random

import pytest

from dflash_operator.engines.flags.registry import GRAMMARS, arguments_of
from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.registry import PROFILES
from testbed.real_parsers.ask import ask_parser

RELEASES = {"vllm": (0, 32, 0), "sglang": PROFILES["sglang"].newest_known}
# The parser lets these take more than the engine does, or checks more than a table can say.
CHECKED_LATER = (
    "--attention-backend",
    "--kv-cache-dtype",
    "--quantization",
    "--reasoning-parser",
    "--tool-call-parser",
)
CHECKED_BY_CODE = """
    --additional-config --config --cuda-graph-config --device-ids --enable-strict-thinking --hf-overrides --lora-modules
    --max-model-len --model --model-loader-extra-config --model-path --paged-experts-num-resident
"""
# SGLang checks these with dependencies that are mocked here.
MOCKED = """
    --decoupled-spec-connect-endpoints --forward-hooks --kv-canary-real-data --sidecar-args
    --remote-instance-weight-loader-send-weights-group-ports
"""
# Each of these is refused unless its JSON has certain keys.
NEED_KEYS = ("--kv-transfer-config", "--ec-transfer-config", "--mm-tensor-refs-config")
DOTTED = [
    ["--compilation-config.cudagraph_mode=PIECEWISE", "-cc.mode", "3"],
    ["--compilation_config.pass_config.fuse_norm_quant", "true", "--enforce-eager"],
    ["--compilation-config.custom_ops+=+rms_norm,-silu", "--compilation-config.custom_ops+", "none"],
    ["--compilation-config.pass_config.enable_fusion=true"],
    ["--compilation-config", '{"level": 3}'],
    ["--compilation-config", '{"max_cudagraph_capture_size": 1K, "cache_dir": "/1k"}'],
    ["--compilation-config.cudagraph_num_of_warmups=1k"],
    ["--compilation-config.cudagraph_num_of_warmups=many"],
    ["--compilation-config.cudagraph_copy_inputs=perhaps"],
    ["--compilation-config=3"],
    ["-ac.backend=flashinfer", "-ac.flash_attn_version=2"],
    ["-ac.flash_attn_version=5"],
    ["-ac.backend=FLASH"],
    ["--attention-conf.backend", "auto"],
    ["--limit-mm-per-prompt.image", "0", "--limit-mm-per-prompt.video=0"],
    ["--seed.x=1"],
    ["--made-up.x=1"],
    ["--hf-overrides.a"],
    *(["-O3"], ["-O=2"], ["-O", "1"], ["-qfp8"], ["-q", "fp8"], ["-pp=2"], ["-pp2"], ["-"], [""]),
]


def sound_values(flag, units):
    bounds = flag.bounds
    number = bounds.get(">=", bounds.get(">", 0) + 1)
    by_type = {
        "int": [str(int(number)), *(["-1", " 7", "1_0"] if not bounds else [])],
        "float": ["0.5", "5e-1", ".5"] if number <= 1 else [str(number)],
        "count": ["4096", "1.5k", *(f"2{unit}" for unit in units)],
        "json": ["{}"],
        "object": ["{}", " { } "],
    }
    return [*(flag.choices or by_type.get(flag.type, ["word", "two words", "a=b"])), *["None"] * flag.nullable]


def spellings(name, draw):
    short = name[: draw.randint(min(5, len(name)), len(name))]
    return [*[name] * 6, name[:2] + name[2:].replace("-", "_"), name if short in CHECKED_LATER else short]


def written(flag, draw, units):
    """Write a flag in one of its ways, with a value that is usually sound."""
    name = draw.choice(spellings(draw.choice([*flag.names, *flag.off]), draw))
    value = draw.choice(sound_values(flag, units))
    if flag.takes == "0":
        return draw.choice([[name]] * 6 + [[name, "true"], [f"{name}=false"]])
    wrong = draw.choice(["2.5", "1.5Ki", "8K", "x", "{'a': 1}", ""])
    is_checked = (flag.choices or flag.type != "text") and not flag.bounds and flag.name not in CHECKED_LATER
    sound = [[name, value], [f"{name}={value}"]] * 3
    faulty = [[name], [name, value, value], [f"{name}={value}", value], [f"{flag.name}x={value}"]]
    return draw.choice(sound + faulty + [[name, wrong]] * 2 * bool(is_checked))


def cases_of(engine):
    draw, grammar = random.Random(16), GRAMMARS[engine]
    left_out = {*CHECKED_BY_CODE.split(), *MOCKED.split(), *NEED_KEYS, *grammar.corrections}
    flags = {flag.name: flag for flag in table_of(engine).nearest(RELEASES[engine]).flags.values()}
    flags = [flag for name, flag in flags.items() if name not in left_out]
    lists = [[flag] for flag in flags] * 4 + [draw.sample(flags, 3) for _ in range(1000)]
    return [*DOTTED, *([word for flag in each for word in written(flag, draw, grammar.count_units)] for each in lists)]


@pytest.fixture(scope="module", params=list(RELEASES))
def real(request):
    cases = cases_of(request.param)
    answers = ask_parser(request.param, cases)
    readings = [arguments_of(request.param, RELEASES[request.param], tuple(case)) for case in cases]
    return request.param, answers["flags"], list(zip(cases, readings, answers["parsed"], strict=True))


def test_the_table_is_what_the_parser_gives(real):
    engine, flags, _ = real
    stored = table_of(engine).rows(RELEASES[engine])
    assert {row["names"][0]: row for row in stored} == {row["names"][0]: row for row in flags}


def test_we_refuse_just_what_the_parser_refuses(real):
    *_, cases = real
    assert [case for case, ours, parsed in cases if ours.faults and parsed is not None] == []
    assert [case for case, ours, parsed in cases if not ours.faults and parsed is None] == []
    assert 0.3 < sum(parsed is None for *_, parsed in cases) / len(cases) < 0.7


def test_we_read_the_same_numbers_and_switches(real):
    *_, cases = real
    both = [
        (case, value, parsed[key])
        for case, ours, parsed in cases
        for name, value in ours.values.items()
        if isinstance(value, int | float) and (key := name[2:].replace("-", "_")) in (parsed or {})
    ]
    assert len(both) > 300
    assert [each for each in both if json.dumps(each[1]) != json.dumps(each[2])] == []
