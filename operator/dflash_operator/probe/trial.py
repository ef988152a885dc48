"""The trial: send prompts to one engine, one at a time, and judge it by the increase in its counters."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import aiohttp

from dflash_operator.api import reasons
from dflash_operator.api.reports import TrialReport
from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Counters, Sample, rounded
from dflash_operator.guard.diagnosis import COLLAPSED_LENGTH
from dflash_operator.guard.floors import Floor, LengthFloor, is_missed
from dflash_operator.models.faults import FaultError
from dflash_operator.probe.completions import Completions, EngineBusy, EngineFailed, PromptRefused, Reply, Unauthorized
from dflash_operator.probe.http import Unreadable, get
from dflash_operator.probe.scrape import parse_metrics

REPLY_TOKENS = 128
LONG_PROMPT_CHARACTERS = 4000

_SCRAPE_TIMEOUT = 15
_MOST_WARM_UPS = 100
_SETTLE_POLLS = 20
_SETTLE_PAUSE = 0.1


@dataclass
class _Round:
    """Prompts that are measured together."""

    answered: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    gained: Counters = field(default_factory=Counters)
    refusal: str = ""


@dataclass(frozen=True)
class TrialRunner:
    session: aiohttp.ClientSession
    url: str
    counters: CounterNames
    floors: Sequence[Floor]
    expect_speculation: bool | None
    """None accepts the engine whether it speculates or not."""
    under_traffic: bool
    reply_timeout: float
    say: Callable[[str], None]

    async def run(self, prompts: Sequence[str]) -> TrialReport:
        engine = Completions(self.session, self.url, self.reply_timeout, under_traffic=self.under_traffic)
        try:
            await engine.find_model()
            warm = await self._warm_up(engine)
            short = await self._send(engine, [each for each in prompts if len(each) < LONG_PROMPT_CHARACTERS], "short")
            long = await self._send(engine, [each for each in prompts if len(each) >= LONG_PROMPT_CHARACTERS], "long")
        except EngineFailed as failure:
            return TrialReport(passed=False, reason=reasons.ENGINE_ERROR, message=str(failure))
        except EngineBusy as error:
            raise FaultError("EngineBusy", str(error)) from error
        except Unauthorized as error:
            raise FaultError("Unauthorized", str(error)) from error
        except Unreadable as error:
            raise FaultError("EngineUnreachable", f"cannot read the engine at {self.url}: {error}") from error
        replies = short.replies + long.replies
        if not replies:
            cause = short.refusal or long.refusal
            raise FaultError(
                reasons.PROMPTS_REFUSED, f"the engine refused every prompt, so write shorter ones: {cause}"
            )
        if warm.speculating if self.expect_speculation is None else self.expect_speculation:
            report = self._judge(short, long)
        else:
            report = TrialReport(passed=True, reason="Answered", message="it answered every prompt")
        return report.replace(
            requests=len(replies),
            tokens_per_second=round(sum(each.tokens for each in replies) / sum(each.seconds for each in replies), 1),
            prompts_digest=hashlib.sha256(json.dumps(short.answered + long.answered).encode()).hexdigest()[:10],
        )

    async def _warm_up(self, engine: Completions) -> Sample:
        """Send requests until the engine reports its draft size, which can take dozens of drafts."""
        sample = await self._sample()
        for _ in range(_MOST_WARM_UPS):
            await engine.warm_up()
            sample = await self._sample(sample.counters.requests + 1)
            if sample.draft_size != 0 or not sample.counters.drafts:
                return sample
        advice = "have it log its statistics more often, as it does by default"
        raise FaultError("DraftSizeUnknown", f"the engine drafts, but {self.counters.draft_tokens} stays 0: {advice}")

    def _judge(self, short: _Round, long: _Round) -> TrialReport:
        overall = (short.gained + long.gained).acceptance
        if overall is None:
            return TrialReport(passed=False, reason=reasons.NOT_SPECULATING, message="the engine drafted no tokens")
        if missed := next((floor for floor in self.floors if is_missed(floor, overall)), None):
            message = missed.describe_miss(overall)
            return TrialReport(passed=False, reason=missed.reason, message=message, acceptance=rounded(overall))
        # Good short prompts could hide a collapse on long ones. Long ones draft worse, so their threshold is capped.
        capped = (LengthFloor(min(f.least, COLLAPSED_LENGTH)) for f in self.floors if isinstance(f, LengthFloor))
        if (floor := next(capped, None)) and (on_long := long.gained.acceptance) and is_missed(floor, on_long):
            message = f"on the long prompts, {floor.describe_miss(on_long)}, though it is {overall.length:.2f} overall"
            reason = reasons.LONG_PROMPTS_COLLAPSE
            return TrialReport(passed=False, reason=reason, message=message, acceptance=rounded(on_long))
        message = f"acceptance length {overall.length:.2f} (rate {overall.rate:.1%})"
        return TrialReport(passed=True, reason="Passed", message=message, acceptance=rounded(overall))

    async def _send(self, engine: Completions, prompts: Sequence[str], kind: str) -> _Round:
        """Send one round of prompts, skipping any that is too long for the engine."""
        sent, before = _Round(), await self._sample()
        for number, prompt in enumerate(prompts, 1):
            try:
                reply = await engine.ask(prompt, REPLY_TOKENS)
            except PromptRefused as refusal:
                sent.refusal = str(refusal)
                self.say(f"{kind} prompt {number}/{len(prompts)}: skipped: {refusal}")
            else:
                sent.answered.append(prompt)
                sent.replies.append(reply)
                self.say(f"{kind} prompt {number}/{len(prompts)}: {reply.tokens} tokens in {reply.seconds:.1f} s")
        gained = (await self._sample(before.counters.requests + len(sent.replies))).since(before)
        if gained is None:
            raise EngineFailed("the engine restarted during the trial")
        is_shared = self.under_traffic or gained.requests > len(sent.replies)
        sent.gained = _from_chunks(sent.replies, gained) if is_shared else gained
        return sent

    async def _sample(self, requests: float = 0) -> Sample:
        """Read the counters. They can lag behind a reply, so wait briefly until they reach `requests`."""
        for _ in range(_SETTLE_POLLS):
            sample = parse_metrics(await get(self.session, f"{self.url}/metrics", _SCRAPE_TIMEOUT), self.counters)
            if sample.counters.requests >= requests:
                break
            await asyncio.sleep(_SETTLE_PAUSE)
        return sample


def _from_chunks(replies: Sequence[Reply], shared: Counters) -> Counters:
    """Estimate the trial's share of counters that other clients also raise. A reply's first chunk has no draft."""
    drafts = sum(max(0, reply.steps - 1) for reply in replies)
    accepted = sum(max(0, reply.tokens - reply.steps) for reply in replies)
    offered = drafts * shared.draft_tokens / shared.drafts if shared.drafts else 0
    return Counters(drafts=drafts, draft_tokens=offered, accepted_tokens=min(accepted, offered))


# The names that release 0.1.0 offered.
NoVerdict = FaultError
Trial = TrialRunner
