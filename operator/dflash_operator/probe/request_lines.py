"""Reads one line of a JSON Lines file of OpenAI requests. No error quotes the line, since it holds a user's prompt."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dflash_operator.api.model import Json

Prompt = str | Json
"""A user's message, or the body of a request. A body with `prompt` is for /v1/completions."""

_STARTS_A_REQUEST = re.compile(r"""(?:[\[{].*)?["'“](?:messages|prompt)["'”]\s*:""")
_EXAMPLE = '{"messages": [{"role": "user", "content": "Hello"}]}'


class UnusableLine(Exception):
    """The text completes "line 3 of the prompts ..."."""


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _ToolCall(_Strict):
    function: Json


class _Message(_Strict):
    model_config = ConfigDict(extra="allow")

    role: str
    content: str | list[Json] | None = None
    tool_calls: list[_ToolCall] | None = None


class Sampling(_Strict):
    """The settings that the greedy pass leaves out."""

    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = None
    min_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = Field(default=None, gt=0)
    logit_bias: dict[str, float] | None = None


class _Request(Sampling):
    """The keys that are sent. Others, such as model, n and prompt_logprobs, would spoil the trial."""

    messages: Annotated[list[_Message], Field(min_length=1)] | None = None
    prompt: Annotated[str, Field(min_length=1)] | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    stop: str | list[str] | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: Json | None = None
    structured_outputs: Json | None = None
    chat_template_kwargs: Json | None = None
    reasoning_effort: str | None = None


def looks_like_a_request(line: str) -> bool:
    return _STARTS_A_REQUEST.match(line) is not None


def parse_request(line: str) -> Prompt:
    document = _json_object(line)
    is_batch = isinstance(document.get("body"), dict)
    body = _known_keys(document["body"] if is_batch else document)
    if ("messages" in body) == ("prompt" in body):
        raise UnusableLine(f'needs either "messages" or "prompt", as in {_EXAMPLE}')
    if limit := body.pop("max_completion_tokens", None):
        body["max_tokens"] = limit
    if "messages" in body:
        return body | {"messages": _up_to_the_question(body["messages"])}
    if is_batch:
        return body
    # Outside a batch, "prompt" is what data sets call the user's message.
    text: str = body.pop("prompt")
    return {"messages": [{"role": "user", "content": text}], **body} if body else text


def _json_object(line: str) -> Json:
    try:
        document = json.loads(line)
    except (ValueError, RecursionError) as error:
        where = f" at column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UnusableLine(f"is not valid JSON{where}: write one whole request a line, as in {_EXAMPLE}") from None
    if not isinstance(document, dict):
        raise UnusableLine(f"is not a JSON object: write one request a line, as in {_EXAMPLE}")
    return document


def _known_keys(body: Json) -> Json:
    # OpenAI's clients hold an engine's own settings in extra_body.
    extra: Any = body.get("extra_body")
    body = body | (extra if isinstance(extra, dict) else {})
    try:
        _Request.model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UnusableLine(f'has a wrong "{problem["loc"][0]}" ({_describe(problem["loc"])}{problem["msg"]})') from None
    return {key: body[key] for key in _Request.model_fields if body.get(key) is not None}


def _describe(location: tuple[int | str, ...]) -> str:
    match location:
        case ("messages", int(index), "role" | "content" | "tool_calls" as key, *_):
            return f"the {key} of message {index + 1}: "
    return ""


def _up_to_the_question(messages: list[Json]) -> list[Json]:
    """Drop the answer that ends a recorded conversation, so that the engine writes it."""
    while messages and messages[-1]["role"] == "assistant":
        messages = messages[:-1]
    if not messages:
        raise UnusableLine("has only the assistant's messages: add one from the user")
    return messages
