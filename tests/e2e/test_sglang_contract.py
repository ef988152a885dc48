"""Holds the rendered command, the reading of metrics and the stand-in to SGLang's released package.

Its own entry point, parser, collectors and check of keys run, with PyTorch and all other dependencies mocked.
No model is loaded, so what SGLang does with sound arguments is not shown.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dflash_operator.engines import vllm
from dflash_operator.engines.base import Launch
from dflash_operator.engines.sglang import PROFILE, QUERIES, Sglang
from dflash_operator.guard.counters import Counters
from dflash_operator.probe.http import Arrival
from dflash_operator.probe.scrape import parse_metrics
from dflash_operator.probe.stream import read_stream
from testbed.harness.deployment import open_chat
from testbed.harness.platform import ROOT
from testbed.real_sglang.ask import TP_RANKS
from testbed.real_sglang.install import ensure_sglang
from testbed.standins.fake_sglang.command import METHODS, parser
from testbed.standins.fake_sglang.metrics import PASSES_BETWEEN_GAUGES
from testbed.standins.in_process import engine_in_process

KEY = "-a key with 'signs'"
PASSES = [4, 1, 2, 1]
OPEN_PATHS = [Sglang.health_path, Sglang.ready_path, "/metrics"]
PLAIN = Launch("/models/target", ("Qwen/Qwen3.6-27B", "qwen"), 8000, 2, 120, max_model_len=32768, max_num_seqs=8)
LAUNCHES = {
    "none": PLAIN,
    "dflash": replace(PLAIN, method="dflash", drafter_path="/models/draft", num_speculative_tokens=15),
    "eagle3": replace(PLAIN, method="eagle3", drafter_path="/models/draft", num_speculative_tokens=3),
    "dspark": replace(PLAIN, method="dspark", drafter_path="/models/draft", num_speculative_tokens=5),
    "eagle": replace(PLAIN, method="eagle", drafter_path="/models/draft", num_speculative_tokens=3),
    "draft_model": replace(PLAIN, method="draft_model", drafter_path="/models/draft", num_speculative_tokens=4),
    "mtp": replace(PLAIN, method="mtp", num_speculative_tokens=3),
    "ngram": replace(PLAIN, method="ngram", num_speculative_tokens=4),
}
OPTIONS = {"ngram_max_bfs_breadth": 2, "ngram-match-type": "PROB", "adaptive": True, "num-draft-tokens": 99}
OWN_FLAGS = [flag for flag in (*PROFILE.foreign_flags.values(), *vllm.PROFILE.foreign_flags) if flag]


def command(launch, **how):
    return [*Sglang().command(**how), *Sglang().arguments(launch)]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    commands = {name: command(launch) for name, launch in LAUNCHES.items()}
    commands["key"] = command(PLAIN, with_api_key=True)
    commands["options"] = command(replace(LAUNCHES["ngram"], extra_options=OPTIONS))
    commands["ddtree"] = command(replace(LAUNCHES["dflash"], extra_options={"ddtree_budget": 32}))
    commands["parsers"] = command(replace(PLAIN, reasoning_parser="qwen3", tool_call_parser="qwen3_coder"))
    commands["foreign"] = command(replace(PLAIN, extra_args=tuple(PROFILE.foreign_flags)))
    home = tmp_path_factory.mktemp("home")
    questions = {"commands": commands, "paths": [*OPEN_PATHS, "/v1/models"], "passes": PASSES, "pass_size": 4}
    in_a_pod = Sglang().environment() | {"HOME": str(home), Sglang.api_key_variable: KEY}
    subprocess.run(
        [sys.executable, "-m", "testbed.real_sglang.ask", json.dumps(questions), home / "answers.json"],
        cwd=ROOT,
        env=os.environ | in_a_pod | {"PYTHONPATH": str(ensure_sglang())},
        check=True,
    )
    return json.loads((home / "answers.json").read_text())


def values_of(real, case, *names):
    assert real["commands"][case].get("error") is None
    return tuple(real["commands"][case]["values"][name] for name in names)


def series_on(page):
    families = text_string_to_metric_families(page)
    return {(each.name, frozenset(each.labels)) for family in families for each in family.samples}


@pytest.mark.parametrize("method", LAUNCHES)
def test_it_takes_the_arguments_for_two_a6000s(real, method):
    expected = {
        "model_path": "/models/target",
        "served_model_name": "Qwen/Qwen3.6-27B",
        "host": "0.0.0.0",
        "port": 8000,
        "tp_size": 2,
        "dtype": "bfloat16",
        "context_length": 32768,
        "max_running_requests": 8,
        "enable_metrics": True,
        "api_key": None,
    }
    assert values_of(real, method, *expected) == tuple(expected.values())


def test_it_takes_the_parsers(real):
    assert values_of(real, "parsers", "reasoning_parser", "tool_call_parser") == ("qwen3", "qwen3_coder")


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("none", (None, None, None, None, None)),
        ("dflash", ("DFLASH", "/models/draft", 16, None, None)),
        ("eagle3", ("EAGLE3", "/models/draft", 4, 3, 1)),
        ("dspark", ("DSPARK", "/models/draft", 6, None, None)),
        ("eagle", ("EAGLE", "/models/draft", 4, 3, 1)),
        ("draft_model", ("STANDALONE", "/models/draft", 5, 4, 1)),
        ("mtp", ("NEXTN", None, 4, 3, 1)),
        ("ngram", ("NGRAM", None, 5, None, None)),
    ],
)
def test_it_takes_each_method(real, method, expected):
    names = ("algorithm", "draft_model_path", "num_draft_tokens", "num_steps", "eagle_topk")
    assert values_of(real, method, *(f"speculative_{name}" for name in names)) == expected


def test_the_algorithms_are_among_those_built_in():
    definitions = (ensure_sglang() / "sglang/srt/arg_groups/fields/spec.py").read_text()
    assert set(METHODS) <= set(re.search(r"Builtins: ([\w, ]+)", definitions)[1].split(", "))


def test_extra_options_replace_our_defaults_but_nothing_that_we_own(real):
    names = ("ngram_max_bfs_breadth", "ngram_match_type", "adaptive", "num_draft_tokens")
    assert values_of(real, "ngram", "speculative_ngram_max_bfs_breadth") == (1,)
    assert values_of(real, "options", *(f"speculative_{name}" for name in names)) == (2, "PROB", True, 5)


def test_the_release_has_no_ddtree(real):
    assert "unrecognized arguments: --speculative-ddtree-budget=32" in real["commands"]["ddtree"]["error"]


def test_it_refuses_the_flags_that_preflight_calls_foreign_and_has_those_that_it_advises(real):
    refused = real["commands"]["foreign"]["error"].partition("unrecognized arguments: ")[2]
    assert refused.split() == list(PROFILE.foreign_flags)
    assert {flag[2:].replace("-", "_") for flag in OWN_FLAGS} <= set(real["commands"]["none"]["values"])


def test_the_key_reaches_it_but_neither_its_command_nor_its_log(real):
    assert values_of(real, "key", "api_key") == (KEY,)
    assert "--api-key=<redacted>" in real["commands"]["key"]["logged"]
    assert KEY not in str(real["commands"]["key"]["logged"])


def test_probes_and_scrapes_need_no_key_and_generate_nothing(real):
    routes = (ensure_sglang() / "sglang/srt/entrypoints/http_server.py").read_text()
    assert all(f'@app.get("{path}")' in routes for path in (Sglang.health_path, Sglang.ready_path))
    assert (real["need_key"], real["health_generates"]) == (["/v1/models"], False)


def test_acceptance_is_read_from_its_counters_however_many_ranks_count(real):
    idle, used = (parse_metrics(real["pages"][name].encode(), Sglang.counters) for name in ("idle", "used"))
    assert (idle.counters, idle.speculating) == (Counters(), True)
    gained = used.since(idle)
    assert (gained.requests, gained.drafts, gained.length) == (1, TP_RANKS * len(PASSES), 2)
    assert gained.rate == pytest.approx(1 / 3)


def test_it_times_each_pass_once_and_counts_its_tokens(real):
    activity = parse_metrics(real["pages"]["used"].encode(), Sglang.counters).activity
    assert (activity.decode_seconds, activity.timed_tokens) == (0.5 * len(PASSES), sum(PASSES))


def test_it_has_every_series_that_the_dashboards_read(real):
    assert {series.name for series in QUERIES.series} <= {name for name, _ in series_on(real["pages"]["used"])}


@pytest.mark.parametrize("method", LAUNCHES)
def test_the_stand_in_reads_the_arguments_alike(real, method):
    read = vars(parser().parse_known_args(command(LAUNCHES[method])[1:])[0])
    del read["command"]
    assert values_of(real, method, *read) == tuple(read.values())
    assert values_of(real, method, "decode_log_interval") == (PASSES_BETWEEN_GAUGES,)


def test_the_trial_reads_its_stream_and_the_drafts_of_one_request(real):
    fields, details = real["fields"], {"spec_num_proposed_drafts": 12, "spec_correct_drafts_histogram": [1, 0, 3]}
    assert "return_spec_tokens_details" in fields["ChatCompletionRequest"]
    assert "sglext" in fields["ChatCompletionStreamResponse"]
    assert "spec_tokens_details" in fields["SglExt"]
    assert details.keys() <= set(fields["SpecTokensDetails"])
    last = [{"sglext": {"spec_tokens_details": details}}, {"usage": {"completion_tokens": 11}}]
    body = "".join([*real["chunks"], *(f"data: {json.dumps(chunk)}\n\n" for chunk in last)]).encode()
    reply = read_stream(body, [Arrival(len(body), 1)], 0)
    assert (reply.text, reply.steps, reply.is_cut_off) == ("text", 1, True)
    assert reply.drafting == Counters(1, 4, 12, 6, (3, 3))


def test_the_stand_in_has_its_series_and_chunks(real, tmp_path):
    def kind_of(line):
        (choice,) = json.loads(line.removeprefix("data: "))["choices"]
        return {key for key, value in choice["delta"].items() if value is not None}, choice["finish_reason"]

    with engine_in_process(tmp_path, "sglang") as (server, url):
        idle = server.metrics.page().decode()
        with open_chat(url, "Hello", stream=True) as reply:
            first, second, *_, last, _ = filter(None, reply.read().decode().splitlines())
        used = server.metrics.page().decode()

    assert list(map(kind_of, (first, second, last))) == list(map(kind_of, real["chunks"]))
    assert series_on(used) <= series_on(real["pages"]["used"])
    needed = {*Sglang.counters.all, *(series.name for series in (*QUERIES.series, *Sglang.counters.activity))}
    assert needed <= {name for name, _ in series_on(used)}
    for page in (idle, real["pages"]["idle"]):
        assert not {Sglang.counters.requests, Sglang.counters.drafts} & {name for name, _ in series_on(page)}
