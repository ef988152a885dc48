"""Prompts as JSON Lines of OpenAI requests."""

import json

import pytest

from dflash_operator.probe.prompts import UnusablePrompts, read_prompts

ASK = [{"role": "user", "content": "secret"}]
SOUND = json.dumps({"messages": ASK})


@pytest.fixture
def read(tmp_path):
    def read(*lines, encoding="utf-8", end="\n"):
        text = end.join(line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines)
        (tmp_path / "prompts").write_bytes(text.encode(encoding))
        return read_prompts(tmp_path / "prompts")

    return read


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ({"prompt": "two\nlines\u2028", "id": 7}, "two\nlines\u2028"),
        ({"prompt": "secret", "temperature": 1}, {"messages": ASK, "temperature": 1}),
        ({"custom_id": "1", "url": "/v1/chat/completions", "body": {"model": "x", "messages": ASK}}, {"messages": ASK}),
        ({"custom_id": "1", "url": "/v1/completions", "body": {"prompt": "Once"}}, {"prompt": "Once"}),
        ({"messages": ASK, "n": 9, "prompt_logprobs": 5, "stream": False, "top_p": None}, {"messages": ASK}),
        ({"messages": ASK, "max_completion_tokens": 9}, {"messages": ASK, "max_tokens": 9}),
        ({"messages": ASK, "extra_body": {"top_k": 20}}, {"messages": ASK, "top_k": 20}),
        ({"messages": [*ASK, {"role": "assistant", "content": "an answer"}]}, {"messages": ASK}),
        ({"messages": ASK, "tools": [{"type": "function"}]}, {"messages": ASK, "tools": [{"type": "function"}]}),
    ],
)
def test_each_form_becomes_a_request_with_only_the_known_keys(read, line, prompt):
    assert read(line) == [prompt]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n"), ("utf-8", " \r")])
def test_it_is_read_as_people_save_it(read, encoding, end):
    assert read({"prompt": "Grüße"}, SOUND, "", encoding=encoding, end=end) == ["Grüße", {"messages": ASK}]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (SOUND[:-3], "not valid JSON at column"),
        ("a secret in plain text", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ([{"messages": ASK}], "not a JSON object"),
        ({"question": "secret"}, 'needs either "messages" or "prompt"'),
        ({"messages": ASK, "prompt": "secret"}, 'needs either "messages" or "prompt"'),
        ({"messages": "secret"}, 'wrong "messages"'),
        ({"messages": []}, 'wrong "messages"'),
        ({"messages": [{"content": "secret"}]}, "the role of message 1"),
        ({"messages": [{"role": "assistant", "tool_calls": ["secret"]}, *ASK]}, "the tool_calls of message 1"),
        ({"messages": [{"role": "assistant", "content": "secret"}]}, "only the assistant's messages"),
        ({"prompt": ["secret"]}, 'wrong "prompt"'),
        ({"prompt": "secret", "temperature": "0.7"}, 'wrong "temperature"'),
        ({"prompt": "secret", "temperature": float("nan")}, 'wrong "temperature"'),
        ({"prompt": "secret", "max_tokens": 0}, 'wrong "max_tokens"'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_line_is_named_by_its_number_and_never_quoted(read, line, cause):
    with pytest.raises(UnusablePrompts, match=r"^line 3 of the prompts") as refusal:
        read(SOUND, "", line, SOUND, end="\r\n")
    assert cause in str(refusal.value)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("text", [json.dumps({"messages": ASK}, indent=2), SOUND[:-1], str({"messages": ASK})])
def test_requests_that_are_all_written_wrongly_are_not_taken_for_text(read, text):
    with pytest.raises(UnusablePrompts, match=r"^line 1 .* one whole request a line"):
        read(text)


def test_text_that_holds_json_stays_text(read):
    lines = ['{"order": 17}', 'What does "prompt": mean in JSON?', "[draft] Write a poem"]
    assert read(*lines) == lines
