"""Asks an engine for completions through its OpenAI API."""

import asyncio
import errno
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace

import aiohttp

from dflash_operator.api.model import Json
from dflash_operator.probe.failures import (
    BUSY_STATUSES,
    EngineBusy,
    EngineFailed,
    PromptRefused,
    Unauthorized,
    error_text,
)
from dflash_operator.probe.http import Arrival, Unreadable, call
from dflash_operator.probe.request_lines import Prompt, Sampling
from dflash_operator.probe.stream import Reply, parse_json, read_stream

__all__ = ["GREEDY", "Completions", "EngineFailed", "PromptRefused", "Reply", "Unauthorized"]

GREEDY: Json = {"temperature": 0}

_LIST_TIMEOUT = 15
_WARM_UP_TOKENS = 8
_TOKENS_WITHIN_THE_TIMEOUT = 128
_SECONDS_TO_EXIT = 1
# What to ask for besides the text, best first. vLLM streams token ids; SGLang refuses that, and has figures of its own.
_DETAILS: tuple[Json, ...] = ({"return_token_ids": True}, {"return_spec_tokens_details": True}, {})
_CAUSES_OF_A_REFUSAL = {
    "context length": "it is longer than the engine's context",
    "tool-call-parser": "it has tools, and the engine has no tool parser",
    "speculative": "the engine does not allow one of its settings with speculation",
}


class Completions:
    def __init__(
        self, session: aiohttp.ClientSession, url: str, timeout: float, *, under_traffic: bool = False
    ) -> None:
        self._session, self._url, self._timeout = session, url, timeout
        self._under_traffic = under_traffic
        self._model = ""
        self._dialects = list(itertools.product((True, False), _DETAILS))

    @property
    def can_chat(self) -> bool:
        return self._dialects[0][0]

    async def find_model(self) -> None:
        status, body = await call(self._session, "GET", f"{self._url}/v1/models", _LIST_TIMEOUT)
        _check_key(status)
        match parse_json(body):
            case {"data": [{"id": str(name)}, *_]}:
                self._model = name
            case _:
                raise Unreadable(f"/v1/models lists no model (HTTP {status})")

    async def warm_up(self) -> None:
        """Send a first request. It triggers compilation, and shows if the engine can chat and what details it gives."""
        try:
            await self.ask("Say hello.", _WARM_UP_TOKENS)
        except PromptRefused as refusal:
            if len(self._dialects) == 1:
                raise EngineFailed(f"the engine refuses even a short prompt: {refusal}") from refusal
            del self._dialects[0]
            await self.warm_up()

    async def ask(self, prompt: Prompt, max_tokens: int, sampling: Json = GREEDY) -> Reply:
        """Stream one reply. `sampling` replaces the prompt's own sampling settings."""
        request = self._body_of(prompt)
        max_tokens = min(max_tokens, request.get("max_tokens", max_tokens))
        request |= {**sampling, **self._dialects[0][1], "max_tokens": max_tokens}
        request |= {"stream": True, "stream_options": {"include_usage": True}}
        arrivals: list[Arrival] = []
        started = time.monotonic()
        try:
            reply = read_stream(await self._post(request, arrivals), arrivals, started)
        except (EngineBusy, EngineFailed, PromptRefused) as error:
            if isinstance(prompt, str):
                raise
            raise _without_the_engines_words(error) from None
        # A tool call may be reported as finished although the limit has cut it off.
        return replace(reply, is_cut_off=reply.is_cut_off or reply.tokens >= max_tokens)

    async def prompt_logprobs(self, token_ids: Sequence[int], alternatives: int) -> object:
        """Have the engine read these tokens as a prompt, and return what it says of each one's probability."""
        request = {"prompt": list(token_ids), "max_tokens": 1, "prompt_logprobs": alternatives, **GREEDY}
        match parse_json(await self._post(request)):
            case {"choices": [{"prompt_logprobs": positions}]}:
                return positions
        return None

    def _body_of(self, prompt: Prompt) -> Json:
        if not isinstance(prompt, str):
            return {key: value for key, value in prompt.items() if key not in Sampling.model_fields}
        return {"messages": [{"role": "user", "content": prompt}]} if self.can_chat else {"prompt": prompt}

    async def _post(self, request: Json, arrivals: list[Arrival] | None = None) -> bytes:
        url, request = (
            f"{self._url}/v1/{'chat/' * ('messages' in request)}completions",
            request | {"model": self._model},
        )
        longest = self._timeout * max(1, request["max_tokens"] / _TOKENS_WITHIN_THE_TIMEOUT)
        try:
            status, body = await call(
                self._session, "POST", url, self._timeout, request, longest=longest, arrivals=arrivals
            )
        except Unreadable as error:
            await self._blame_the_engine(error)
            raise
        _check_key(status)
        if status in (400, 413, 422):
            raise PromptRefused(error_text(parse_json(body)))
        if status != 200:
            kind = EngineBusy if status in BUSY_STATUSES else EngineFailed
            raise kind(f"the engine answered a prompt with HTTP {status}: {error_text(parse_json(body))}")
        return body

    async def _blame_the_engine(self, error: Unreadable) -> None:
        """Raise if the engine, and not the network, is the cause. It listed its models a moment ago."""
        if isinstance(error.__cause__, TimeoutError):
            if self._under_traffic:
                raise EngineBusy(f"the prompt waited behind other requests: {error}") from error
            raise EngineFailed(f"the engine hangs on a prompt: {error}") from error
        await asyncio.sleep(_SECONDS_TO_EXIT)
        try:
            await self.find_model()
        except Unreadable as again:
            # Only a host that is still there refuses a connection.
            if getattr(again.__cause__, "errno", None) == errno.ECONNREFUSED:
                raise EngineFailed("the engine died on a prompt, and now refuses connections") from error


def _without_the_engines_words(error: Exception) -> Exception:
    """An engine quotes a request that it cannot handle, and with it the user's prompt."""
    if not isinstance(error, PromptRefused):
        return type(error)(str(error).partition(": ")[0])
    causes = (cause for words, cause in _CAUSES_OF_A_REFUSAL.items() if words in str(error))
    return PromptRefused(next(causes, "the engine's reason is left out, as it may quote the request"))


def _check_key(status: int) -> None:
    if status in (401, 403):
        raise Unauthorized(f"the engine answered HTTP {status}: its API key is missing or wrong")
