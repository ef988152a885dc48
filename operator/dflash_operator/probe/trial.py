"""The trial: send prompts to one engine, one at a time, and judge what its counters gained."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from dflash_operator.api.model import Json
from dflash_operator.api.reports import Fault, TrialReport
from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Counters, Sample, rounded
from dflash_operator.guard.floors import Floor, is_missed
from dflash_operator.probe.http import Unreadable, call, get
from dflash_operator.probe.scrape import parse_metrics

REPLY_TOKENS = 128
_WARM_UP_TOKENS = 8
_SHORT_TIMEOUT = 15
_SETTLE_POLLS = 20
_SETTLE_PAUSE = 0.1


class NoVerdict(Exception):
    """The trial could not be held, which says nothing about the engine's setup."""

    def __init__(self, reason: str, message: str) -> None:
        self.fault = Fault(reason=reason, message=message)


class _EngineFailed(Exception):
    pass


class _PromptRefused(Exception):
    pass


@dataclass
class Trial:
    session: aiohttp.ClientSession
    url: str
    counters: CounterNames
    floors: Sequence[Floor]
    expect_speculation: bool | None
    """None takes the engine as it is."""
    reply_timeout: float
    say: Callable[[str], None]
    _model: str = ""
    _has_chat_template: bool = True

    async def run(self, prompts: Sequence[str]) -> TrialReport:
        try:
            self._model = await self._first_model()
            idle = await self._sample()
            await self._warm_up()
            before = await self._sample(after=idle, requests=1)
            answered, speed = await self._send(prompts)
            after = await self._sample(after=before, requests=answered)
        except _EngineFailed as failure:
            return TrialReport(passed=False, reason="EngineError", message=str(failure))
        except Unreadable as error:
            raise NoVerdict("EngineUnreachable", f"cannot read the engine at {self.url}: {error}") from error
        gained = after.since(before)
        if gained is None:
            return TrialReport(passed=False, reason="EngineError", message="the engine restarted during the trial")
        report = self._judge(gained, after.speculating)
        return report.replace(requests=answered, tokens_per_second=round(speed, 1))

    def _judge(self, gained: Counters, speculating: bool) -> TrialReport:
        if not (speculating if self.expect_speculation is None else self.expect_speculation):
            return TrialReport(passed=True, reason="Answered", message="it answers, with no speculation")
        acceptance = gained.acceptance
        if acceptance is None:
            return TrialReport(passed=False, reason="NotSpeculating", message="the engine drafted no tokens")
        shown = rounded(acceptance)
        for floor in self.floors:
            if is_missed(floor, acceptance):
                message = floor.describe_miss(acceptance)
                return TrialReport(passed=False, reason=floor.reason, message=message, acceptance=shown)
        message = f"acceptance length {acceptance.length:.2f} (rate {acceptance.rate:.1%})"
        return TrialReport(passed=True, reason="Passed", message=message, acceptance=shown)

    async def _first_model(self) -> str:
        status, body = await call(self.session, "GET", f"{self.url}/v1/models", _SHORT_TIMEOUT)
        _check_key(status)
        match _parse(body):
            case {"data": [{"id": str(name)}, *_]}:
                return name
        raise Unreadable(f"/v1/models lists no model (HTTP {status})")

    async def _warm_up(self) -> None:
        """The first request pays for compiling, and shows whether the model can chat."""
        for self._has_chat_template in (True, False):
            try:
                await self._ask("Say hello.", _WARM_UP_TOKENS)
                return
            except _PromptRefused as refusal:
                cause = refusal
        raise _EngineFailed(f"the engine refuses even a short prompt: {cause}")

    async def _send(self, prompts: Sequence[str]) -> tuple[int, float]:
        answered, tokens, seconds, cause = 0, 0, 0.0, ""
        for number, prompt in enumerate(prompts, 1):
            started = time.monotonic()
            try:
                replied = await self._ask(prompt, REPLY_TOKENS)
            except _PromptRefused as refusal:
                cause = str(refusal)
                self.say(f"prompt {number}/{len(prompts)}: skipped, {cause}")
                continue
            took = time.monotonic() - started
            answered, tokens, seconds = answered + 1, tokens + replied, seconds + took
            self.say(f"prompt {number}/{len(prompts)}: {replied} tokens in {took:.1f} s")
        if not answered:
            raise NoVerdict("PromptsRefused", f"the engine refused every prompt, so write shorter ones: {cause}")
        return answered, tokens / seconds

    async def _ask(self, prompt: str, max_tokens: int) -> int:
        """Return the number of tokens in the reply."""
        request: Json = {"model": self._model, "temperature": 0, "max_tokens": max_tokens}
        if self._has_chat_template:
            path, request["messages"] = "chat/completions", [{"role": "user", "content": prompt}]
        else:
            path, request["prompt"] = "completions", prompt
        try:
            status, body = await call(self.session, "POST", f"{self.url}/v1/{path}", self.reply_timeout, request)
        except Unreadable as error:
            # It listed its models a moment ago, so a hang is the engine's and not the network's.
            if isinstance(error.__cause__, TimeoutError):
                raise _EngineFailed(f"the engine hangs on a prompt: {error}") from error
            raise
        _check_key(status)
        match status, _parse(body):
            case 200, {"usage": {"completion_tokens": int(tokens)}}:
                return tokens
            case 400 | 413 | 422, reply:
                raise _PromptRefused(_error_text(reply))
            case _, reply:
                raise _EngineFailed(f"the engine answered a prompt with HTTP {status}: {_error_text(reply)}")

    async def _sample(self, after: Sample | None = None, requests: int = 0) -> Sample:
        """An engine may count a request a moment after it has replied."""
        for _ in range(_SETTLE_POLLS):
            sample = parse_metrics(await get(self.session, f"{self.url}/metrics", _SHORT_TIMEOUT), self.counters)
            if after is None or sample.counters.requests >= after.counters.requests + requests:
                break
            await asyncio.sleep(_SETTLE_PAUSE)
        return sample


def _check_key(status: int) -> None:
    if status in (401, 403):
        raise NoVerdict("Unauthorized", f"the engine answered HTTP {status}: its API key is missing or wrong")


def _parse(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _error_text(reply: object) -> str:
    match reply:
        case {"error": {"message": str(message)}} | {"message": str(message)}:
            return message[:300]
    return "no reason given"
