"""What the operator relies on in an engine, asserted of real vLLM and of the stand-in that the quick tests use."""

import asyncio
import collections
import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from dflash_operator.api.names import TRIAL_KEY_VARIABLE
from dflash_operator.api.spec import ScheduleEntry
from dflash_operator.engines import sglang
from dflash_operator.engines.base import Launch
from dflash_operator.engines.vllm import PROFILE, QUERIES, Vllm
from dflash_operator.probe.completions import Completions, PromptRefused
from dflash_operator.probe.replies.plausibility import ALTERNATIVES, Sampler, count_unexplained, odds_of
from dflash_operator.probe.replies.rescoring import read_positions
from dflash_operator.probe.replies.structure import TOOL_REQUEST
from dflash_operator.recover.replies import ChatTokenizer
from testbed.harness.examples import routed_paths
from testbed.harness.platform import DFLASHCTL
from testbed.real_engine.acceptance import counted_acceptance
from testbed.real_engine.install import CPU_ARGUMENTS, MAX_MODEL_LEN, MAX_NUM_SEQS, ensure_vllm
from testbed.real_engine.models import ensure_models
from testbed.real_engine.running import REPLY_SECONDS, running_engine
from tests.e2e.recover.prediction import HALF_FAMILIAR_PROMPTS, REPLY_TOKENS, predicted_acceptance

ROOT = Path(__file__).parents[2]
CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
NAME, ALIAS = "org/model", "alias"
K = 7
COUNTERS = Vllm.counters


@pytest.fixture(scope="module")
def models():
    return ensure_models()


@pytest.fixture(scope="module", params=["stand-in", "real"])
def engine(request, models, tmp_path_factory):
    if request.param == "real":
        vllm = ensure_vllm()
        command, environment = [vllm.executable], vllm.environment
    else:
        command = [sys.executable, "-m", "testbed.standins.engine"]
        # Slow enough that a signal arrives while a reply is still being written.
        environment = {"PYTHONPATH": str(ROOT), "STANDIN_STEP_SECONDS": "0.02"}
    launch = Launch(
        target_path=str(models.target),
        served_model_names=(NAME, ALIAS),
        port=8000,
        tensor_parallel_size=1,
        shutdown_seconds=REPLY_SECONDS,
        method="dflash",
        drafter_path=str(models.drafter),
        num_speculative_tokens=K,
        max_model_len=MAX_MODEL_LEN,
        max_num_seqs=MAX_NUM_SEQS,
        extra_args=(*CPU_ARGUMENTS, "--per-request-spec-decode-metrics=summary"),
    )
    home = tmp_path_factory.mktemp("home")
    in_a_pod = Vllm().environment() | {"HOME": str(home), Vllm.api_key_variable: "the-key"}
    command = [*command, "serve", *Vllm().arguments(launch)]
    with running_engine(command, os.environ | environment | in_a_pod, home / "engine.log") as running:
        yield running


@pytest.fixture
def real_engine(engine, request):
    if request.node.callspec.params["engine"] != "real":
        pytest.skip("the stand-in runs no model")
    return engine


def chat(prompt="Tell me a story.", **settings):
    messages = [{"role": "user", "content": prompt}]
    return {"model": NAME, "messages": messages, "temperature": 0, "max_tokens": 8} | settings


def completion(**settings):
    return {"model": NAME, "prompt": "Once upon a time", "temperature": 0, "max_tokens": 8} | settings


def streamed(request):
    return request | {"stream": True, "stream_options": {"include_usage": True}}


def chunks_of(stream):
    *chunks, end = [line.removeprefix("data: ") for line in stream.splitlines() if line]
    assert end == "[DONE]"
    return [json.loads(chunk) for chunk in chunks]


def totals(engine):
    """Each series summed over its labels, and those with a position also under (name, position)."""
    summed = collections.Counter()
    for sample in engine.samples():
        summed[sample.name] += sample.value
        if "position" in sample.labels:
            summed[sample.name, int(sample.labels["position"])] += sample.value
    return summed


def growth_from(engine, requests):
    """Scrape straight after the last reply, with no wait, as the trial does."""
    before = totals(engine)
    replies = [engine.call(CHAT, request)[1] for request in requests]
    return totals(engine) - before, replies


def with_client(engine, use):
    """Call the engine through the trial's own client."""

    async def run():
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {engine.api_key}"}) as session:
            client = Completions(session, engine.url, REPLY_SECONDS)
            await client.find_model()
            return await use(client)

    return asyncio.run(run())


def acceptance_length(growth):
    return 1 + growth[COUNTERS.accepted_tokens] / growth[COUNTERS.drafts]


@pytest.mark.parametrize("path", [Vllm.health_path, "/version", "/metrics"])
def test_probes_and_scrapes_need_no_key(engine, path):
    assert engine.call(path, key="")[0] == 200


@pytest.mark.parametrize("key", ["", "another-key"])
def test_the_api_needs_the_key(engine, key):
    assert engine.call("/v1/models", key=key) == (401, {"error": "Unauthorized"})
    assert engine.call(CHAT, chat(), key=key) == (401, {"error": "Unauthorized"})


def test_vllm_generates_with_no_key_on_a_path_that_the_example_routes_leave_out(real_engine):
    status, reply = real_engine.call("/invocations", chat(), key="")
    assert (status, reply["usage"]["completion_tokens"]) == (200, 8)
    assert real_engine.call("/tokenize", {"prompt": "Hello"}, key="")[0] == 200
    assert {real_engine.call(path, chat(), key="")[0] for path in routed_paths()} == {401}


def test_it_reports_its_version(engine):
    assert re.match(r"\d+\.\d+\.\d+", engine.call("/version")[1]["version"])


def test_it_lists_every_served_name(engine):
    _, listing = engine.call("/v1/models")
    assert [model["id"] for model in listing["data"]] == [NAME, ALIAS]
    assert {model["max_model_len"] for model in listing["data"]} == {MAX_MODEL_LEN}


def test_a_chat_reply_carries_the_first_name_even_when_asked_by_another(engine):
    status, reply = engine.call(CHAT, chat(model=ALIAS))
    assert (status, reply["object"], reply["model"]) == (200, "chat.completion", NAME)
    [choice] = reply["choices"]
    assert (choice["message"]["role"], choice["finish_reason"]) == ("assistant", "length")
    assert choice["message"]["content"].strip()
    assert reply["usage"]["completion_tokens"] == reply["usage"]["total_tokens"] - reply["usage"]["prompt_tokens"] == 8


def test_a_plain_completion(engine):
    status, reply = engine.call(COMPLETIONS, completion())
    assert (status, reply["object"], reply["usage"]["completion_tokens"]) == (200, "text_completion", 8)
    assert reply["choices"][0]["text"].strip()


@pytest.mark.parametrize(
    ("path", "body", "text_of"),
    [
        (CHAT, chat(), lambda choice: (choice.get("delta") or choice["message"]).get("content", "")),
        (COMPLETIONS, completion(), lambda choice: choice["text"]),
    ],
    ids=["chat", "completion"],
)
def test_a_stream_holds_the_same_text_and_ends_with_its_usage(engine, path, body, text_of):
    _, whole = engine.call(path, body)
    *pieces, last = chunks_of(engine.call(path, streamed(body))[1])
    assert "".join(text_of(piece["choices"][0]) for piece in pieces) == text_of(whole["choices"][0])
    assert pieces[-1]["choices"][0]["finish_reason"] == "length"
    assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 8)


def test_a_chat_stream_opens_with_the_role_and_no_text(engine):
    first = chunks_of(engine.call(CHAT, streamed(chat()))[1])[0]
    assert first["choices"][0]["delta"] == {"role": "assistant", "content": ""}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "status", "kind", "words"),
    [
        (chat(model="nobody"), 404, "NotFoundError", "`nobody` does not exist"),
        (chat("word " * 2 * MAX_MODEL_LEN), 400, "BadRequestError", f"maximum context length is {MAX_MODEL_LEN}"),
    ],
    ids=["unknown model", "long prompt"],
)
def test_a_refusal_says_why_and_is_not_counted(engine, body, status, kind, words, stream):
    growth, [reply] = growth_from(engine, [body | {"stream": stream}])
    assert (reply["error"]["code"], reply["error"]["type"]) == (status, kind)
    assert words in reply["error"]["message"]
    assert growth[COUNTERS.requests] == 0
    assert engine.call(CHAT, body | {"stream": stream})[0] == status


def test_counters_have_the_names_and_labels_that_the_operator_reads(engine):
    labels = collections.defaultdict(list)
    for sample in engine.samples():
        labels[sample.name].append(sample.labels)
    own = {"model_name": NAME, "engine": "0"}
    for name in (COUNTERS.drafts, COUNTERS.draft_tokens, COUNTERS.accepted_tokens, "vllm:generation_tokens_total"):
        assert labels[name] == [own]
    assert labels[COUNTERS.accepted_by_position] == [own | {"position": str(position)} for position in range(K)]
    assert own | {"finished_reason": "stop"} in labels[COUNTERS.requests]
    assert own | {"finished_reason": "length"} in labels[COUNTERS.requests]
    assert labels["process_start_time_seconds"] == [{}]


def test_it_has_every_series_that_the_dashboards_read(engine):
    assert {series.name for series in QUERIES.series} <= {sample.name for sample in engine.samples()}


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_is_counted_once_by_the_time_its_reply_ends(engine, stream):
    for _ in range(3):
        growth, _ = growth_from(engine, [chat(stream=stream, max_tokens=4)])
        assert (growth[COUNTERS.requests], growth["vllm:generation_tokens_total"]) == (1, 4)


def test_a_reply_of_one_token_drafts_nothing_and_is_counted_apart(engine):
    def figures():
        found = collections.Counter()
        for sample in engine.samples():
            for selector in COUNTERS.activity:
                found[selector.field] += sample.value * (sample.name == selector.name and selector.takes(sample.labels))
        return found

    before = figures()
    growth, _ = growth_from(engine, [chat(max_tokens=1)])
    engine.call(CHAT, chat(max_tokens=4))
    gain = figures() - before
    assert (growth[COUNTERS.requests], growth[COUNTERS.drafts]) == (1, 0)
    assert gain.pop("work") > 0
    assert gain.pop("steps") >= 3
    assert gain.pop("decode_seconds") > 0
    assert gain == {"started": 2, "generated": 5, "one_token_replies": 1, "few_token_replies": 2}
    assert {selector.name for selector in COUNTERS.activity} <= {sample.name for sample in engine.samples()}


def test_the_counters_of_a_sound_drafter_add_up(engine, models):
    growth, replies = growth_from(engine, [chat(prompt, max_tokens=models.reply_tokens) for prompt in models.prompts])
    by_position = [growth[COUNTERS.accepted_by_position, position] for position in range(K)]
    generated = sum(reply["usage"]["completion_tokens"] for reply in replies)

    assert acceptance_length(growth) > 4
    assert growth[COUNTERS.draft_tokens] == K * growth[COUNTERS.drafts]
    assert sum(by_position) == growth[COUNTERS.accepted_tokens]
    assert by_position == sorted(by_position, reverse=True)
    assert growth["vllm:generation_tokens_total"] == generated
    # Each request has one token from its prompt and one from each pass. Its last draft may be accepted past its end.
    produced = len(replies) + growth[COUNTERS.drafts] + growth[COUNTERS.accepted_tokens]
    assert generated <= produced <= generated + K * len(replies)


def test_acceptance_collapses_on_unfamiliar_text(engine):
    growth, _ = growth_from(engine, [chat("Tell me a story about an unfamiliar town.", max_tokens=32)])
    assert acceptance_length(growth) < 1.3


def test_token_ids_and_each_requests_drafts_come_with_the_stream(engine, models):
    before = totals(engine)
    reply = with_client(engine, lambda client: client.ask(models.prompts[1], 20))
    growth = totals(engine) - before
    assert (len(reply.token_ids), len(reply.prompt_ids)) == (20, growth["vllm:prompt_tokens_total"])
    assert reply.drafting.drafts == growth[COUNTERS.drafts] == reply.steps - 1
    assert reply.drafting.draft_tokens == growth[COUNTERS.draft_tokens]
    assert reply.drafting.accepted_by_position == tuple(growth[COUNTERS.accepted_by_position, n] for n in range(K))
    assert growth["vllm:iteration_tokens_total_count"] == reply.steps


def test_rescoring_ranks_greedy_tokens_first_and_finds_others_implausible(engine):
    async def odds(client, change):
        reply = await client.ask("Tell me a story.", 12)
        token_ids = [*reply.prompt_ids, *map(change, reply.token_ids)]
        positions = read_positions(
            await client.prompt_logprobs(token_ids, ALTERNATIVES), token_ids, len(reply.prompt_ids)
        )
        assert all(len(each.rivals) >= ALTERNATIVES - 1 for each in positions)
        return {each.rank for each in positions}, count_unexplained([odds_of(each, Sampler(0)) for each in positions])

    assert with_client(engine, lambda client: odds(client, int)) == ({1}, 0)
    assert with_client(engine, lambda client: odds(client, lambda token: token * 7919 % 40_000))[1] >= 10


def test_tools_are_refused_without_a_parser(engine):
    with pytest.raises(PromptRefused, match="no tool parser"):
        with_client(engine, lambda client: client.ask(TOOL_REQUEST, 8))


def test_the_trial_rejects_what_vllm_samples_under_speculation_on_the_cpu(real_engine, models, tmp_path):
    prompts = tmp_path / "prompts.txt"
    prompts.write_text("\n".join(models.prompts))
    command = [DFLASHCTL, "trial", real_engine.url, f"--prompts={prompts}", "--max-tokens=24", "--output=json"]
    environment = os.environ | {TRIAL_KEY_VARIABLE: real_engine.api_key}
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["reason"]) == (1, "CorruptReplies")
    assert "the sampled reply to" in report["message"]
    assert report["acceptance"]["length"] > 3


@pytest.mark.parametrize(
    "prompt",
    [
        "Hello",
        {"prompt": "Once upon a time"},
        {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": text} for text in ("One", "Two")]}]},
    ],
    ids=["text", "completion", "conversation", "parts"],
)
def test_recover_tokenizes_a_prompt_as_vllm_does(real_engine, models, prompt):
    reply = with_client(real_engine, lambda client: client.ask(prompt, 2))
    assert ChatTokenizer(models.target).encode(prompt) == list(reply.prompt_ids)


def test_recovers_forward_pass_predicts_what_vllm_accepts(real_engine, models):
    counted = counted_acceptance(real_engine, HALF_FAMILIAR_PROMPTS, REPLY_TOKENS)
    predicted = predicted_acceptance(models.target, models.drafter)
    assert 1.3 < counted.length < K - 1
    assert predicted.per_position == pytest.approx(counted.per_position, abs=0.005)


# This one ends the engine, so it stays the last to use it.
def test_a_request_in_flight_is_finished_before_shutdown(engine):
    with engine.open(CHAT, streamed(chat("Describe an unfamiliar town.", max_tokens=32, ignore_eos=True))) as response:
        # Two events, a line and a blank each: the role, then the first token.
        begun = b"".join(response.readline() for _ in range(4))
        engine.process.terminate()
        *pieces, last = chunks_of((begun + response.read()).decode())
    assert (pieces[-1]["choices"][0]["finish_reason"], last["usage"]["completion_tokens"]) == ("length", 32)
    assert engine.process.wait(REPLY_SECONDS) == 0


TWO_A6000S = Launch(
    target_path="/models/target",
    served_model_names=("Qwen/Qwen3.6-27B", "qwen"),
    port=8000,
    tensor_parallel_size=2,
    shutdown_seconds=120,
)
WITH_DFLASH = dataclasses.replace(TWO_A6000S, method="dflash", drafter_path="/models/draft", num_speculative_tokens=15)
PARSERS = {"reasoning_parser": "qwen3", "tool_call_parser": "qwen3_coder"}
SCHEDULE = (ScheduleEntry(upTo=4, tokens=15), ScheduleEntry(upTo=16, tokens=3), ScheduleEntry(tokens=0))


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    """What vLLM's parser makes of each case. One process parses them all, since importing vLLM is slow."""
    cases = {
        "none": Vllm().arguments(TWO_A6000S),
        "dflash": Vllm().arguments(WITH_DFLASH),
        "eagle3": Vllm().arguments(dataclasses.replace(WITH_DFLASH, method="eagle3", num_speculative_tokens=3)),
        "dspark": Vllm().arguments(dataclasses.replace(WITH_DFLASH, method="dspark", num_speculative_tokens=7)),
        "mtp": Vllm().arguments(dataclasses.replace(TWO_A6000S, method="mtp", num_speculative_tokens=3)),
        "ngram": Vllm().arguments(dataclasses.replace(TWO_A6000S, method="ngram", num_speculative_tokens=4)),
        "scheduled": Vllm().arguments(dataclasses.replace(WITH_DFLASH, schedule=SCHEDULE)),
        "parsers": Vllm().arguments(dataclasses.replace(WITH_DFLASH, **PARSERS, extra_args=("--tool_call_parser=hf",))),
        "foreign": Vllm().arguments(dataclasses.replace(TWO_A6000S, extra_args=tuple(PROFILE.foreign_flags))),
        "made up": Vllm().arguments(dataclasses.replace(WITH_DFLASH, extra_args=("--made-up-flag=1",))),
    }
    vllm = ensure_vllm()
    answers = tmp_path_factory.mktemp("parser") / "answers.json"
    subprocess.run(
        [vllm.python, "-m", "testbed.real_engine.parse_arguments", json.dumps(cases), answers],
        cwd=ROOT,
        env=os.environ | vllm.environment | Vllm().environment(),
        check=True,
    )
    return json.loads(answers.read_text())


@pytest.mark.parametrize(
    ("case", "speculation"),
    [
        ("none", None),
        ("dflash", {"method": "dflash", "model": "/models/draft", "num_speculative_tokens": 15}),
        ("eagle3", {"method": "eagle3", "model": "/models/draft", "num_speculative_tokens": 3}),
        ("dspark", {"method": "dspark", "model": "/models/draft", "num_speculative_tokens": 7}),
        ("mtp", {"method": "mtp", "num_speculative_tokens": 3}),
        ("ngram", {"method": "ngram", "prompt_lookup_min": 2, "prompt_lookup_max": 4, "num_speculative_tokens": 4}),
    ],
)
def test_vllm_parses_the_arguments_for_two_a6000s(parsed, case, speculation):
    expected = {
        "model_tag": "/models/target",
        "served_model_name": ["Qwen/Qwen3.6-27B", "qwen"],
        "host": "0.0.0.0",
        "port": 8000,
        "tensor_parallel_size": 2,
        "dtype": "bfloat16",
        "shutdown_timeout": 120,
        "speculative_config": speculation,
    }
    assert parsed[case].get("error") is None
    values = parsed[case]["values"]
    assert {key: values[key] for key in expected} == expected
    tokens_a_sequence = 1 + (speculation["num_speculative_tokens"] if speculation else 0)
    assert values["max_num_batched_tokens"] >= values["max_num_seqs"] * tokens_a_sequence
    if speculation:
        assert speculation["method"] in parsed[case]["methods"]
        assert set(speculation) <= set(parsed[case]["options"])


def test_vllm_reads_the_schedule_as_it_is_meant(parsed):
    """It cannot be served here, because a schedule crashes vLLM on the CPU."""
    assert set(parsed["scheduled"]["values"]["speculative_config"]) <= set(parsed["scheduled"]["options"])
    assert parsed["scheduled"]["tokens_by_batch_size"][1:] == [15] * 4 + [3] * 12 + [0] * 112


def test_vllm_takes_the_parsers_and_has_their_plugin_flags(parsed):
    values = parsed["parsers"]["values"]
    assert {key: values[key] for key in PARSERS} == PARSERS
    assert (values["enable_auto_tool_choice"], parsed["none"]["values"]["enable_auto_tool_choice"]) == (True, False)
    for catalog in (PROFILE.reasoning_parsers, PROFILE.tool_call_parsers):
        assert catalog.plugin_flag[2:].replace("-", "_") in values


def test_vllm_refuses_the_flags_that_preflight_calls_foreign_and_has_those_that_it_advises(parsed):
    assert parsed["foreign"]["error"].partition("unrecognized arguments: ")[2].split() == list(PROFILE.foreign_flags)
    own = [
        flag for flag in (*PROFILE.foreign_flags.values(), *sglang.PROFILE.foreign_flags, *PROFILE.free_flags) if flag
    ]
    assert {flag[2:].removeprefix("no-").replace("-", "_") for flag in own} <= set(parsed["none"]["values"])


def test_vllm_refuses_a_made_up_flag(parsed):
    assert "unrecognized arguments: --made-up-flag" in parsed["made up"]["error"]
