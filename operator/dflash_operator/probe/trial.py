"""The trial: send prompts to one engine, one at a time, and judge what its counters gained."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from dflash_operator.api.reports import Acceptance, Fault, TrialReport
from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Counters, Sample, rounded
from dflash_operator.guard.floors import Floor, is_missed
from dflash_operator.probe.completions import Completions, EngineFailed, PromptRefused, Reply, Unauthorized
from dflash_operator.probe.http import Unreadable, get
from dflash_operator.probe.scrape import parse_metrics

REPLY_TOKENS = 128
_SCRAPE_TIMEOUT = 15
_SETTLE_POLLS = 20
_SETTLE_PAUSE = 0.1


class NoVerdict(Exception):
    """The trial could not be held, which says nothing about the engine's setup."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(reason=reason, message=message)


@dataclass(frozen=True)
class Trial:
    session: aiohttp.ClientSession
    url: str
    counters: CounterNames
    floors: Sequence[Floor]
    expect_speculation: bool | None
    """None takes the engine as it is."""
    under_traffic: bool
    reply_timeout: float
    say: Callable[[str], None]

    async def run(self, prompts: Sequence[str]) -> TrialReport:
        engine = Completions(self.session, self.url, self.reply_timeout)
        try:
            await engine.find_model()
            idle = await self._sample()
            await engine.warm_up()
            before = await self._sample(idle.counters.requests + 1)
            replies = await self._send(engine, prompts)
            after = await self._sample(before.counters.requests + len(replies))
        except EngineFailed as failure:
            return TrialReport(passed=False, reason="EngineError", message=str(failure))
        except Unauthorized as error:
            raise NoVerdict("Unauthorized", str(error)) from error
        except Unreadable as error:
            raise NoVerdict("EngineUnreachable", f"cannot read the engine at {self.url}: {error}") from error
        gained = after.since(before)
        if gained is None:
            return TrialReport(passed=False, reason="EngineError", message="the engine restarted during the trial")
        return self._judge(self._acceptance(gained, list(replies.values())), after.speculating).replace(
            requests=len(replies),
            tokens_per_second=round(
                sum(r.tokens for r in replies.values()) / sum(r.seconds for r in replies.values()), 1
            ),
            prompts_digest=hashlib.sha256(json.dumps([prompts[index] for index in replies]).encode()).hexdigest()[:10],
        )

    def _acceptance(self, gained: Counters, replies: list[Reply]) -> Acceptance | None:
        if not (self.under_traffic or gained.requests > len(replies)) or gained.acceptance is None:
            return gained.acceptance
        self.say("other requests share the engine's counters, so acceptance is read from the replies' chunks")
        # A reply's first chunk comes from reading the prompt, with no draft.
        drafts = sum(max(0, reply.steps - 1) for reply in replies)
        accepted = sum(max(0, reply.tokens - reply.steps) for reply in replies)
        offered = drafts * gained.draft_tokens / gained.drafts
        return Counters(drafts=drafts, draft_tokens=offered, accepted_tokens=min(accepted, offered)).acceptance

    def _judge(self, acceptance: Acceptance | None, speculating: bool) -> TrialReport:
        if not (speculating if self.expect_speculation is None else self.expect_speculation):
            return TrialReport(passed=True, reason="Answered", message="it answered every prompt")
        if acceptance is None:
            return TrialReport(passed=False, reason="NotSpeculating", message="the engine drafted no tokens")
        shown = rounded(acceptance)
        for floor in self.floors:
            if is_missed(floor, acceptance):
                message = floor.describe_miss(acceptance)
                return TrialReport(passed=False, reason=floor.reason, message=message, acceptance=shown)
        message = f"acceptance length {acceptance.length:.2f} (rate {acceptance.rate:.1%})"
        return TrialReport(passed=True, reason="Passed", message=message, acceptance=shown)

    async def _send(self, engine: Completions, prompts: Sequence[str]) -> dict[int, Reply]:
        """Return the replies by their prompt's index. A prompt that is too long for the engine is left out."""
        replies, cause = {}, ""
        for index, prompt in enumerate(prompts):
            try:
                reply = replies[index] = await engine.ask(prompt, REPLY_TOKENS)
            except PromptRefused as refusal:
                cause = str(refusal)
                self.say(f"prompt {index + 1}/{len(prompts)}: skipped: {cause}")
            else:
                self.say(f"prompt {index + 1}/{len(prompts)}: {reply.tokens} tokens in {reply.seconds:.1f} s")
        if not replies:
            raise NoVerdict("PromptsRefused", f"the engine refused every prompt, so write shorter ones: {cause}")
        return replies

    async def _sample(self, requests: float = 0) -> Sample:
        """An engine may count a request a moment after it has replied, so wait a little for `requests`."""
        for _ in range(_SETTLE_POLLS):
            sample = parse_metrics(await get(self.session, f"{self.url}/metrics", _SCRAPE_TIMEOUT), self.counters)
            if sample.counters.requests >= requests:
                break
            await asyncio.sleep(_SETTLE_PAUSE)
        return sample
