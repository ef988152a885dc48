"""Keeps an engine busy with the user's prompts, and measures its speed and acceptance."""

import asyncio
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Sample
from dflash_operator.models.faults import InputError
from dflash_operator.probe.completions import Completions, EngineFailed, PromptRefused, Reply
from dflash_operator.probe.http import get
from dflash_operator.probe.request_lines import Prompt
from dflash_operator.probe.scrape import parse_metrics
from dflash_operator.tune.search import Run

_SCRAPE_TIMEOUT = 15


@dataclass
class Load:
    prompts: Sequence[Prompt]
    """Prompts that the first engine refuses are dropped, so that every run answers the same ones."""
    concurrency: int
    reply_tokens: int
    rounds: int
    reply_timeout: float
    say: Callable[[str], None]
    _is_settled: bool = False

    async def measure(self, session: aiohttp.ClientSession, url: str, counters: CounterNames) -> Run:
        async def sample() -> Sample:
            return parse_metrics(await get(session, f"{url}/metrics", _SCRAPE_TIMEOUT), counters)

        engine = Completions(session, url, self.reply_timeout)
        await engine.find_model()
        await engine.warm_up()
        await self._warm_up(engine)
        before, one_round = await sample(), self._one_round()
        replies = _all_answered(await self._send(engine, one_round * self.rounds))
        gained = (await sample()).since(before)
        rounds = [replies[start : start + len(one_round)] for start in range(0, len(replies), len(one_round))]
        return Run(tuple(map(self._speed, rounds)), gained.acceptance if gained else None)

    def _one_round(self) -> list[Prompt]:
        """Return a round of prompts: each equally often, and at least one for each stream."""
        return list(self.prompts) * math.ceil(self.concurrency / len(self.prompts))

    async def _warm_up(self, engine: Completions) -> None:
        """Send one untimed round, since an engine compiles for each batch shape and caches prompts."""
        outcomes = (await self._send(engine, self._one_round()))[: len(self.prompts)]
        refusals = [outcome for outcome in outcomes if isinstance(outcome, PromptRefused)]
        if refusals and not self._is_settled:
            if len(refusals) == len(self.prompts):
                advice = "write shorter ones, or lower --reply-tokens"
                raise InputError("PromptsRefused", f"the engine refused every prompt, so {advice}: {refusals[0]}")
            self.say(f"leaving out {len(refusals)} of the {len(self.prompts)} prompts: {refusals[0]}")
            self.prompts = [p for p, outcome in zip(self.prompts, outcomes, strict=True) if isinstance(outcome, Reply)]
        self._is_settled = True

    async def _send(self, engine: Completions, prompts: Sequence[Prompt]) -> list[Reply | PromptRefused]:
        """Send the prompts concurrently. Finished streams send uncounted extras, to keep the load constant."""
        outcomes: dict[int, Reply | PromptRefused] = {}
        queue = enumerate(itertools.cycle(prompts))

        async def stream() -> None:
            while len(outcomes) < len(prompts):
                number, prompt = next(queue)
                try:
                    outcome: Reply | PromptRefused = await engine.ask(prompt, self.reply_tokens)
                except PromptRefused as refusal:
                    outcome = refusal
                if number < len(prompts):
                    outcomes[number] = outcome

        streams = [asyncio.create_task(stream()) for _ in range(self.concurrency)]
        try:
            await next(asyncio.as_completed(streams))
        finally:
            for each in streams:
                each.cancel()
            await asyncio.gather(*streams, return_exceptions=True)
        return [outcomes[number] for number in range(len(prompts))]

    def _speed(self, replies: Sequence[Reply]) -> float:
        """Return the tokens a second over all streams: one stream's speed times the concurrency."""
        return self.concurrency * sum(reply.tokens for reply in replies) / sum(reply.seconds for reply in replies)


def _all_answered(outcomes: Sequence[Reply | PromptRefused]) -> list[Reply]:
    replies = []
    for outcome in outcomes:
        if isinstance(outcome, PromptRefused):
            raise EngineFailed(f"the engine refused a prompt that it had answered before: {outcome}")
        replies.append(outcome)
    if not all(reply.tokens for reply in replies):
        raise EngineFailed("the engine counted no tokens in a reply")
    return replies
