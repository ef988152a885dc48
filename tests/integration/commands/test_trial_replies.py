"""What `dflashctl trial` sends, and how it judges the replies."""

import threading

import pytest

from dflash_operator.probe.replies.rescoring import MOST_TOKENS
from testbed.harness.deployment import open_chat
from testbed.standins.fake_vllm import language
from testbed.standins.fake_vllm.completion import Refusal

on_vllm = pytest.mark.parametrize("start_engine", ["vllm"], indirect=True)
on_sglang = pytest.mark.parametrize("start_engine", ["sglang"], indirect=True)
TOOLS = [{"type": "function", "function": {"name": "look_up"}}]
QUICK = ("--concurrency=4", "--max-tokens=48")


def ask(text="my secret", **settings):
    return {"messages": [{"role": "user", "content": text}], **settings}


def codes(report):
    return {finding["code"] for finding in report["findings"]} - {"SpeedNotMeasured"}


def rescorings(server):
    return [request for request in server.requests if "prompt_logprobs" in request]


@on_vllm
def test_a_sound_engine_gets_every_pass_and_passes(start_engine, trial):
    server, url = start_engine()
    status, report = trial(url, *QUICK)
    chats = [request for request in server.requests if "messages" in request]
    assert (status, codes(report), report["rescoredTokens"]) == (0, set(), 2 * 9 * 47)
    assert sum("temperature" not in request for request in chats) == 11
    assert max(len(request["prompt"]) for request in rescorings(server)) <= MOST_TOKENS


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_replies_that_are_all_reasoning_are_judged_like_any_other(start_engine, trial, key):
    server, url = start_engine()
    server.reasoning_key = key
    with open_chat(url, "Hello", stream=True) as stream:
        assert f'"{key}"' in stream.read().decode()
    status, report = trial(url, *QUICK)
    assert (status, report["acceptance"]["length"] > 3) == (0, True)
    server.model.faults = {"loops-on-request"}
    status, report = trial(url, *QUICK, prompts=[ask(f"loop {number}") for number in range(4)])
    assert (status, report["reason"]) == (1, "CorruptReplies")


def test_a_request_is_sent_greedily_and_then_as_it_is_written(start_engine, trial):
    server, url = start_engine()
    settings = {"temperature": 1.5, "presence_penalty": 1, "max_tokens": 40, "stop": ["END"]}
    assert trial(url, *QUICK, prompts=[ask(**settings), {"url": "/v1/completions", "body": {"prompt": "Once"}}])[0] == 0
    greedy, sampled, *_ = (request for request in server.requests if "stop" in request)
    assert [greedy.get(key) for key in settings] == [0, None, 40, ["END"]]
    assert {key: sampled[key] for key in settings} == settings
    assert {request["max_tokens"] for request in server.requests if request.get("prompt") == "Once"} == {48}


@on_vllm
def test_garbled_sampling_is_caught_and_quoted_only_for_built_in_prompts(start_engine, trial):
    server, url = start_engine()
    server.model.faults = {"garbled-when-sampling"}
    status, report = trial(url, *QUICK)
    assert (status, report["reason"], report["acceptance"]["length"] > 3) == (1, "CorruptReplies", True)
    assert "sampled reply to prompt" in report["message"]
    assert ': "…' in report["message"]

    status, report = trial(url, *QUICK, prompts=[ask(), ask("more of my secret")])
    assert (status, report["reason"], '"' in report["message"]) == (1, "CorruptReplies", False)
    assert "secret" not in trial.output
    server.model.default_temperature = 0
    assert trial(url, *QUICK)[0] == 0
    assert trial(url, *QUICK, prompts=[ask(temperature=0.7), ask("more", temperature=0.7)])[0] == 1


@on_vllm
def test_prompts_too_long_to_rescore_are_made_up_for_with_short_ones(start_engine, trial):
    server, url = start_engine()
    server.model.faults = {"garbled-when-sampling"}
    report = trial(url, *QUICK, prompts=[ask("word " * MOST_TOKENS)])[1]
    assert "sampled reply to built-in prompt" in report["message"]
    assert max(len(request["prompt"]) for request in rescorings(server)) < 100


@on_vllm
def test_a_high_default_temperature_is_not_corruption(start_engine, trial):
    server, url = start_engine()
    server.model.default_temperature = 2.2
    status, report = trial(url, *QUICK)
    assert (status, codes(report)) == (0, {"RepliesDoubtful"})


@pytest.mark.parametrize("long", [False, True], ids=["short", "too long to re-score"])
def test_a_loop_on_one_prompt_is_caught(start_engine, trial, long):
    server, url = start_engine()
    server.model.faults = {"loops-on-request"}
    status, report = trial(url, *QUICK, prompts=[ask("one"), ask("two"), ask("a secret loop" + " word" * 600 * long)])
    assert (status, report["reason"]) == (1, "CorruptReplies")
    assert "repeat" in report["message"] or "hardly ever" in report["message"]
    assert ("reply to prompt 3" in report["message"], "secret" in trial.output) == (True, False)


@pytest.fixture
def the_target_loops_on_again(monkeypatch):
    usual, [stuck] = language.token_of_rank, language.tokenize("again")
    monkeypatch.setattr(
        language,
        "token_of_rank",
        lambda rank, before, at: stuck + rank - 1 if before == stuck else usual(rank, before, at),
    )


@on_vllm
@pytest.mark.usefixtures("the_target_loops_on_again")
def test_a_loop_that_the_target_would_write_too_is_a_warning_unless_most_replies_loop(start_engine, trial):
    url = start_engine()[1]
    status, report = trial(url, *QUICK, prompts=[ask("one"), ask("two"), ask("again")])
    assert (status, codes(report)) == (0, {"ReplyFlawed"})
    assert "3 of 3 replies repeat" in trial(url, *QUICK, prompts=[ask(f"{n} again") for n in "abc"])[1]["message"]
    assert trial(url, *QUICK, prompts=[ask("again", temperature=n / 10) for n in range(3)])[0] == 0


@pytest.mark.usefixtures("the_target_loops_on_again")
def test_a_looping_prompt_counts_once_however_often_it_is_there(start_engine, trial):
    url = start_engine()[1]
    once, thrice = (
        trial(url, *QUICK, prompts=[ask("again", temperature=n / 10) for n in range(times)]) for times in (1, 3)
    )
    assert thrice[0] == once[0]
    assert "3 of 3" not in thrice[1]["message"]


@on_sglang
def test_an_engine_without_token_ids_is_not_rescored_and_a_finding_says_so(start_engine, trial):
    status, report = trial(start_engine()[1], *QUICK)
    assert (status, codes(report), report["rescoredTokens"]) == (0, {"RepliesNotRescored"}, 0)


@on_vllm
@pytest.mark.parametrize("answer", [400, 404, 500, None])
def test_so_is_one_that_gives_no_log_probabilities(start_engine, trial, answer):
    server, url = start_engine()

    def obey(completion):
        if answer and not completion.prompt:
            raise Refusal(answer, "Error", "not here")
        completion._request.pop("prompt_logprobs", None)

    server.obey = obey
    status, report = trial(url, *QUICK)
    assert (status, codes(report)) == (0, {"RepliesNotRescored"})


@on_vllm
def test_an_engine_that_dies_of_rescoring_is_rejected_with_the_way_out(start_engine, trial):
    server, url = start_engine()
    server.obey = lambda completion: setattr(server, "dies_on_request", server.dies_on_request or not completion.prompt)
    assert trial(url, *QUICK, "--no-rescore")[0] == 0
    status, report = trial(url, *QUICK)
    assert (status, report["reason"], "trial.rescore" in report["message"]) == (1, "EngineError", True)


@on_vllm
@pytest.mark.parametrize("traffic", ["declared", "finishing", "in flight"])
def test_an_engine_with_traffic_is_never_asked_to_rescore(start_engine, trial, traffic):
    server, url = start_engine()
    if traffic == "finishing":
        server.obey = lambda completion: server.metrics.count_request("stop", 1, 1)
    if traffic == "in flight":
        server._add_in_flight(1)
    status, report = trial(url, *QUICK, *["--under-traffic"] * (traffic == "declared"))
    assert (status, rescorings(server), report["levels"]) == (0, [], [])
    assert "TrialUnderTraffic" in codes(report)


@on_vllm
def test_under_traffic_the_engines_own_figures_for_each_request_are_exact(start_engine, trial):
    server, url = start_engine()
    server.reports_drafts, alone = True, trial(url, *QUICK)[1]["acceptance"]
    other = threading.Thread(target=lambda: [open_chat(url, "unfamiliar").close() for _ in range(20)])
    other.start()
    assert trial(url, *QUICK, "--under-traffic")[1]["acceptance"] == alone
    other.join()


def test_a_tool_call_is_checked_when_there_is_a_parser(start_engine, trial):
    server, url = start_engine()
    assert "ToolCallNotChecked" not in codes(trial(url, *QUICK, prompts=b"Hi")[1])
    assert "ToolCallNotChecked" in codes(trial(url, *QUICK, "--tool-call", prompts=b"Hi")[1])
    server.model.parses_tool_calls = True
    status, report = trial(url, *QUICK, "--tool-call", prompts=b"Hi")
    assert (status, "ToolCallNotChecked" in codes(report)) == (0, False)
    server.model.faults = {"broken-tool-calls"}
    status, report = trial(url, *QUICK, prompts=b"Hi")
    assert (status, report["reason"], "not a JSON object" in report["message"]) == (1, "CorruptReplies", True)


@on_vllm
def test_a_finished_reply_must_be_the_json_that_was_asked_for(start_engine, trial):
    url, prompts = start_engine()[1], [ask(response_format={"type": "json_object"})]
    assert trial(url, *QUICK, prompts=prompts)[0] == 0
    assert "not the JSON" in trial(url, "--max-tokens=300", prompts=prompts)[1]["message"]


@pytest.mark.parametrize(("fault", "words"), [("die-when-sampling", "HTTP 500"), ("hang-under-load", "hangs")])
def test_an_engine_that_dies_or_hangs_in_a_later_pass_is_rejected(start_engine, trial, fault, words):
    server, url = start_engine(step_seconds=0.002)
    server.model.faults = {fault}
    status, report = trial(url, "--max-tokens=48", "--reply-timeout=5")
    assert (status, report["reason"]) == (1, "EngineError")
    assert words in report["message"]
    assert "in the sampled pass" in report["message"]


def test_so_is_one_that_exits_without_a_word(start_engine, trial):
    server, url = start_engine()

    def obey(completion):
        if completion.temperature:
            server.shutdown()
            server.server_close()
            raise ConnectionResetError

    server.obey = obey
    status, report = trial(url, prompts=b"Hi")
    assert (status, "died on a prompt" in report["message"]) == (1, True)


def failing_on_tools(server, status):
    def obey(completion):
        if completion._tool:
            raise Refusal(status, "Error", f"cannot parse {completion.prompt}")

    server.obey, server.model.parses_tool_calls = obey, True


@pytest.mark.parametrize(("answer", "status"), [(400, 0), (500, 1), (503, 3)])
def test_an_error_that_quotes_the_request_is_not_passed_on(start_engine, trial, answer, status):
    server, url = start_engine()
    failing_on_tools(server, answer)
    assert trial(url, *QUICK, prompts=[ask("Hi"), ask(tools=TOOLS)])[0] == status
    assert ("PromptsSkipped" in trial.output, "secret" in trial.output) == (answer == 400, False)


def test_a_request_that_fails_on_any_engine_does_not_stop_the_last_fallback(start_engine, trial):
    server, url = start_engine(speculating=False)
    failing_on_tools(server, 500)
    assert trial(url, *QUICK, "--prompts-optional", prompts=[ask(tools=TOOLS)])[0] == 1
    assert trial(url, *QUICK, "--prompts-optional", "--no-check-replies", prompts=[ask(tools=TOOLS)])[0] == 0


@on_sglang
def test_a_tool_call_that_the_limit_cuts_off_is_not_broken(start_engine, trial):
    server, url = start_engine()
    server.model.parses_tool_calls = True
    server.obey = lambda completion: setattr(completion, "finish_reason", "tool_calls")
    assert trial(url, *QUICK, prompts=[ask("Hi"), ask(tools=TOOLS, max_tokens=2)])[0] == 0


@on_vllm
def test_json_that_is_no_request_is_sent_as_text_with_a_warning(start_engine, trial):
    assert codes(trial(start_engine()[1], *QUICK, prompts=[{"question": "Why?"}])[1]) == {"PromptsSentAsText"}
