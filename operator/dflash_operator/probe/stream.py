"""Reads a streamed completion: its text, its tokens, and when each pass of the target ended."""

import bisect
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from dflash_operator.api.model import Json
from dflash_operator.guard.counters import Counters
from dflash_operator.probe.failures import BUSY_STATUSES, EngineBusy, EngineFailed, PromptRefused, error_text
from dflash_operator.probe.http import Arrival

_TEXT_KEYS = ("reasoning", "reasoning_content", "content")


@dataclass
class ToolCall:
    name: str = ""
    arguments: str = ""


@dataclass(frozen=True)
class Reply:
    tokens: int
    steps: int
    """Chunks of the stream: one for each pass of the target, unless the engine joined some."""
    seconds: float
    first_token_seconds: float = 0
    step_times: Sequence[float] = field(default=(), repr=False)
    """When each of those chunks arrived, by the monotonic clock."""
    text: str = field(default="", repr=False)
    """All that was written: reasoning, content and the arguments of tool calls."""
    content: str = field(default="", repr=False)
    tool_calls: Sequence[ToolCall] = field(default=(), repr=False)
    is_cut_off: bool = False
    prompt_ids: Sequence[int] = field(default=(), repr=False)
    token_ids: Sequence[int] = field(default=(), repr=False)
    """Empty unless the engine gave the id of every token."""
    drafting: Counters | None = None
    """The drafts for this request alone, if the engine reports them."""


def read_stream(body: bytes, arrivals: Sequence[Arrival], started: float) -> Reply:
    chunks, size = _Chunks(), 0
    for line in body.splitlines(keepends=True):
        size += len(line)
        if isinstance(chunk := parse_json(line.removeprefix(b"data:")), dict):
            _raise_errors(chunk)
            chunks.take(chunk, arrivals[bisect.bisect_left(arrivals, size, key=lambda arrival: arrival.size)].at)
    if chunks.tokens is None:
        raise EngineFailed("the engine's reply ended without a count of its tokens")
    return Reply(
        chunks.tokens,
        len(chunks.step_times),
        arrivals[-1].at - started,
        first_token_seconds=next(iter(chunks.step_times), arrivals[-1].at) - started,
        step_times=chunks.step_times,
        text="".join(chunks.text),
        content="".join(chunks.content),
        tool_calls=list(chunks.tool_calls.values()),
        is_cut_off=chunks.is_cut_off,
        prompt_ids=chunks.prompt_ids,
        token_ids=chunks.token_ids if len(chunks.token_ids) == chunks.tokens else (),
        drafting=chunks.drafting,
    )


def parse_json(text: bytes | str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


@dataclass
class _Chunks:
    """What the chunks so far add up to."""

    tokens: int | None = None
    step_times: list[float] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    content: list[str] = field(default_factory=list)
    tool_calls: dict[str, ToolCall] = field(default_factory=dict)
    is_cut_off: bool = False
    prompt_ids: list[int] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    drafting: Counters | None = None

    def take(self, chunk: Json, at: float) -> None:
        self.prompt_ids = self.prompt_ids or _whole_numbers(chunk.get("prompt_token_ids"))
        self.drafting = _drafting(chunk) or self.drafting
        match chunk:
            case {"usage": {"completion_tokens": int(tokens)}}:
                self.tokens = tokens
        match chunk:
            case {"choices": [dict(choice)]}:
                self._take_choice(choice, at)

    def _take_choice(self, choice: Json, at: float) -> None:
        self.prompt_ids = self.prompt_ids or _whole_numbers(choice.get("prompt_token_ids"))
        self.token_ids += (ids := _whole_numbers(choice.get("token_ids")))
        self.is_cut_off |= choice.get("finish_reason") == "length"
        if ids or _is_a_pass(choice):
            self.step_times.append(at)
        delta = choice["delta"] if isinstance(choice.get("delta"), dict) else {"content": choice.get("text")}
        # An engine may send its reasoning under both names.
        self.text += dict.fromkeys(text for key in _TEXT_KEYS if isinstance(text := delta.get(key), str))
        self.content += [content] if isinstance(content := delta.get("content"), str) else []
        for part in calls if isinstance(calls := delta.get("tool_calls"), list) else ():
            self._take_call(part)

    def _take_call(self, part: object) -> None:
        match part:
            case {"function": dict(function), **rest}:
                call = self.tool_calls.setdefault(str(rest.get("index")), ToolCall())
                arguments = function.get("arguments") or ""
                arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
                call.name = call.name or str(function.get("name") or "")
                call.arguments += arguments
                self.text.append(arguments)


def _is_a_pass(choice: Json) -> bool:
    """Whether a pass of the target made the chunk. One with empty text counts, and one with only a marker does not."""
    match choice:
        case {"delta": {"role": str(), "content": "" | None, **rest}}:
            return any(rest.get(key) for key in (*_TEXT_KEYS, "tool_calls"))
        case {"delta": dict(delta), "finish_reason": str()}:
            return any(value is not None for value in delta.values())
    return True


def _drafting(chunk: Json) -> Counters | None:
    match chunk:
        case {"metrics": {"speculative_decoding": dict(vllm)}}:
            drafted, histogram = vllm.get("num_draft_tokens"), vllm.get("acceptance_histogram")
        case {"sglext": {"spec_tokens_details": dict(sglang)}}:
            drafted, histogram = sglang.get("spec_num_proposed_drafts"), sglang.get("spec_correct_drafts_histogram")
        case _:
            return None
    # Entry n of the histogram counts the drafts of which exactly n tokens were accepted.
    if not (isinstance(drafted, int) and (counts := _whole_numbers(histogram))):
        return None
    by_position = tuple(sum(counts[position:]) for position in range(1, len(counts)))
    return Counters(1, sum(counts), drafted, sum(by_position), by_position)


def _whole_numbers(value: object) -> list[int]:
    return value if isinstance(value, list) and all(isinstance(each, int) for each in value) else []


def _raise_errors(chunk: Json) -> None:
    match chunk:
        case {"error": {"code": 400}}:
            raise PromptRefused(error_text(chunk))
        case {"error": {"code": int(code)}} if code in BUSY_STATUSES:
            raise EngineBusy(f"the engine dropped a prompt with code {code}: {error_text(chunk)}")
        case {"error": _}:
            raise EngineFailed(f"the engine failed in the middle of a reply: {error_text(chunk)}")
