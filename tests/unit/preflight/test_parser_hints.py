from dataclasses import replace

import pytest

from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.parsers import REASONING_FLAG, TOOL_CALL_FLAG, ModelFamily
from dflash_operator.engines.registry import PROFILES
from dflash_operator.models.repo import Repo
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rules.parsers import parser_missing, parser_unknown
from dflash_operator.preflight.setup import PreflightSetup

QWEN = Repo("Qwen/Qwen3.6-27B", "0" * 40, {}, config={"model_type": "qwen3_5"}, has_chat_template=True)
BOTH = "Write engine.reasoningParser: qwen3 and engine.toolCallParser: qwen3_coder."


def hint(target=QWEN, **setup):
    return " ".join(finding.fix for finding in parser_missing.findings(Facts(PreflightSetup(**setup), target)))


@pytest.mark.parametrize(
    ("name", "model_type", "engine", "parsers"),
    [
        ("Qwen/Qwen3.6-35B-A3B", "qwen3_5_moe", "sglang", ["qwen3", "qwen3_coder"]),
        ("Qwen/Qwen3-8B", "qwen3", "vllm", ["qwen3", "hermes"]),
        ("/models/coder/Qwen3-8B/", "qwen3", "sglang", ["qwen3", "qwen"]),
        ("Qwen/Qwen3-Coder-30B-A3B-Instruct", "qwen3_moe", "vllm", ["qwen3_coder"]),
        ("Qwen/Qwen3-4B-Instruct-2507", "qwen3", "vllm", ["hermes"]),
        ("deepseek-ai/DeepSeek-R1-0528-Qwen3-8B", "qwen3", "sglang", ["deepseek-r1"]),
        ("openai/gpt-oss-20b", "gpt_oss", "vllm", ["openai"]),
        ("openai/gpt-oss-20b", "gpt_oss", "sglang", ["gpt-oss", "gpt-oss"]),
        ("zai-org/GLM-4.7", "glm4_moe", "sglang", ["glm45", "glm47"]),
        ("meta-llama/Llama-3.1-8B-Instruct", "llama", "vllm", ["llama3_json"]),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", "vllm", []),
    ],
)
def test_the_hint_names_the_parsers_of_the_family_in_the_engine_s_words(name, model_type, engine, parsers):
    fix = hint(replace(QWEN, name=name, config={"model_type": model_type}), engine=engine)
    assert [part.split()[0].rstrip(".") for part in fix.split(": ")[1:]] == parsers


@pytest.mark.parametrize("engine", PROFILES)
def test_the_fields_silence_it(engine):
    assert hint(engine=engine) == BOTH
    assert hint(engine=engine, reasoning_parser="qwen3") == "Write engine.toolCallParser: qwen3_coder."
    assert hint(engine=engine, reasoning_parser="qwen3", tool_call_parser="qwen3_coder") == ""


def test_so_do_the_same_flags_in_extra_args():
    flags = ("--reasoning-parser", "qwen3", "--tool-call-parser=qwen3_xml")
    assert hint(engine="sglang", extra_args=flags) == hint(extra_args=(*flags, "--enable-auto-tool-choice")) == ""
    assert hint(extra_args=flags) == "Write engine.toolCallParser: qwen3_coder."


def test_a_model_that_cannot_chat_needs_no_parser():
    assert hint(replace(QWEN, has_chat_template=False)) == ""


@pytest.mark.parametrize("engine", PROFILES)
def test_every_family_has_a_hint_and_each_hint_is_a_parser_of_every_release(engine):
    profile, table = PROFILES[engine], table_of(engine)
    catalogs = {REASONING_FLAG: profile.reasoning_parsers, TOOL_CALL_FLAG: profile.tool_call_parsers}
    assert {family for each in catalogs.values() for family in each.needed_by} == set(ModelFamily)
    for flag, catalog in catalogs.items():
        assert all(set(catalog.needed_by.values()) <= set(table.choices(flag, each)) for each in table.releases)


@pytest.mark.parametrize(
    ("parser", "release", "is_known"),
    [
        ("glm47", (0, 23, 0), False),
        ("glm47", (0, 24, 0), True),
        ("beam", (0, 32, 0), False),
        ("beam", (0, 33, 0), True),
    ],
)
def test_a_parser_is_known_from_the_release_that_added_it(parser, release, is_known):
    facts = Facts(PreflightSetup(release=release, reasoning_parser=parser), QWEN)
    assert bool(list(parser_unknown.findings(facts))) != is_known
