"""Asks an engine for completions through its OpenAI API."""

import json
import time
from dataclasses import dataclass

import aiohttp

from dflash_operator.api.model import Json
from dflash_operator.api.text import harmless
from dflash_operator.probe.http import Unreadable, call

_LIST_TIMEOUT = 15
_WARM_UP_TOKENS = 8
_BUSY = (429, 502, 503, 504)


class Unauthorized(Exception):
    pass


class EngineFailed(Exception):
    pass


class EngineBusy(Exception):
    """The engine, or a proxy before it, has no room for the request. That says nothing about the revision."""


class PromptRefused(Exception):
    pass


@dataclass(frozen=True)
class Reply:
    tokens: int
    steps: int
    """Chunks of the stream: one for each pass of the target, unless the engine joined some."""
    seconds: float


class Completions:
    def __init__(
        self, session: aiohttp.ClientSession, url: str, timeout: float, *, under_traffic: bool = False
    ) -> None:
        self._session, self._url, self._timeout = session, url, timeout
        self._under_traffic = under_traffic
        self._model, self._can_chat = "", True

    async def find_model(self) -> None:
        status, body = await call(self._session, "GET", f"{self._url}/v1/models", _LIST_TIMEOUT)
        _check_key(status)
        match _parse(body):
            case {"data": [{"id": str(name)}, *_]}:
                self._model = name
            case _:
                raise Unreadable(f"/v1/models lists no model (HTTP {status})")

    async def warm_up(self) -> None:
        """Send a first request, which triggers compilation and shows whether the model has a chat template."""
        try:
            await self.ask("Say hello.", _WARM_UP_TOKENS)
        except PromptRefused as refusal:
            if not self._can_chat:
                raise EngineFailed(f"the engine refuses even a short prompt: {refusal}") from refusal
            self._can_chat = False
            await self.warm_up()

    async def ask(self, prompt: str, max_tokens: int) -> Reply:
        request: Json = {"model": self._model, "temperature": 0, "max_tokens": max_tokens}
        request |= {"stream": True, "stream_options": {"include_usage": True}}
        request |= {"messages": [{"role": "user", "content": prompt}]} if self._can_chat else {"prompt": prompt}
        url, started = f"{self._url}/v1/{'chat/' * self._can_chat}completions", time.monotonic()
        try:
            status, body = await call(self._session, "POST", url, self._timeout, request)
        except Unreadable as error:
            # It listed its models a moment ago, so a hang is the engine's and not the network's.
            if isinstance(error.__cause__, TimeoutError):
                if self._under_traffic:
                    raise EngineBusy(f"the prompt waited behind other requests: {error}") from error
                raise EngineFailed(f"the engine hangs on a prompt: {error}") from error
            raise
        _check_key(status)
        if status in (400, 413, 422):
            raise PromptRefused(_error_text(_parse(body)))
        if status != 200:
            kind = EngineBusy if status in _BUSY else EngineFailed
            raise kind(f"the engine answered a prompt with HTTP {status}: {_error_text(_parse(body))}")
        return _read_stream(body, time.monotonic() - started)


def _read_stream(body: bytes, seconds: float) -> Reply:
    steps = 0
    for line in body.splitlines():
        match chunk := _parse(line.removeprefix(b"data:")):
            case {"error": {"code": 400}}:
                raise PromptRefused(_error_text(chunk))
            case {"error": {"code": int(code)}} if code in _BUSY:
                raise EngineBusy(f"the engine dropped a prompt with code {code}: {_error_text(chunk)}")
            case {"error": _}:
                raise EngineFailed(f"the engine failed in the middle of a reply: {_error_text(chunk)}")
            case {"choices": [{"delta": {"role": str(), "content": "" | None}}]}:
                pass
            case {"choices": [{"delta": dict(delta), "finish_reason": str()}]} if _is_blank(delta):
                pass
            case {"choices": [_]}:
                steps += 1
            case {"usage": {"completion_tokens": int(tokens)}}:
                return Reply(tokens, steps, seconds)
    raise EngineFailed("the engine's reply ended without a count of its tokens")


def _is_blank(delta: Json) -> bool:
    """Whether the chunk has only a finish reason. A chunk with empty text is still a pass of the target."""
    return all(value is None for value in delta.values())


def _check_key(status: int) -> None:
    if status in (401, 403):
        raise Unauthorized(f"the engine answered HTTP {status}: its API key is missing or wrong")


def _parse(text: bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _error_text(reply: object) -> str:
    match reply:
        case {"error": {"message": str(message)}} | {"message": str(message)}:
            return harmless(message[:300])
    return "no reason given"
