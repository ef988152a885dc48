"""Sends one pass of the trial's requests, and reads what the engine counted meanwhile."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import aiohttp

from dflash_operator.api.model import Json
from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Counters, Sample, gain_of
from dflash_operator.probe.completions import GREEDY, Completions
from dflash_operator.probe.failures import EngineFailed, PromptRefused
from dflash_operator.probe.http import get
from dflash_operator.probe.request_lines import Prompt, Sampling
from dflash_operator.probe.scrape import parse_metrics
from dflash_operator.probe.stream import Reply

_SCRAPE_TIMEOUT = 15
_SETTLE_POLLS = 20
_SETTLE_PAUSE = 0.1
# An engine may count the passes that it had begun when a reply ended.
_SPARE_PASSES_A_REPLY = 2


@dataclass(frozen=True)
class Question:
    name: str
    """What messages call it, since they must not quote it."""
    prompt: Prompt = field(repr=False)
    max_tokens: int
    sampling: Json = field(default_factory=lambda: GREEDY)

    @property
    def body(self) -> Json:
        return {} if isinstance(self.prompt, str) else self.prompt

    @property
    def input(self) -> str:
        """What the model is asked, without the settings."""
        messages = self.body.get("messages") or [{"role": "user", "content": self.body.get("prompt", self.prompt)}]
        return json.dumps(messages, sort_keys=True)

    @property
    def is_greedy(self) -> bool:
        return self.sampling.get("temperature") == 0

    @property
    def characters(self) -> int:
        return len(self.prompt if isinstance(self.prompt, str) else json.dumps(self.prompt, ensure_ascii=False))

    def as_a_client_asks(self) -> "Question":
        """Use the request's own sampling settings, and leave the rest to the model's defaults."""
        return replace(self, sampling={key: value for key, value in self.body.items() if key in Sampling.model_fields})


@dataclass(frozen=True, eq=False)
class Answer:
    question: Question
    reply: Reply


@dataclass(frozen=True)
class Pass:
    answers: list[Answer]
    refusals: dict[str, str]
    """The cause, by the question's name."""
    gained: Counters

    def __add__(self, other: "Pass") -> "Pass":
        return Pass(self.answers + other.answers, self.refusals | other.refusals, self.gained + other.gained)

    @property
    def questions(self) -> list[Question]:
        return [answer.question for answer in self.answers]

    @property
    def replies(self) -> list[Reply]:
        return [answer.reply for answer in self.answers]


@dataclass
class Sender:
    engine: Completions
    session: aiohttp.ClientSession
    url: str
    counters: CounterNames
    say: Callable[[str], None]
    has_traffic: bool
    """Whether other clients use the engine. Once that is seen, it stays true."""

    async def send(self, title: str, questions: Sequence[Question], concurrency: int = 1) -> Pass:
        """Send the questions, skipping any that the engine refuses."""
        before, slots = await self.sample(), asyncio.Semaphore(concurrency)
        refusals: dict[str, str] = {}

        async def ask(question: Question) -> Answer | None:
            async with slots:
                try:
                    reply = await self.engine.ask(question.prompt, question.max_tokens, question.sampling)
                except PromptRefused as refusal:
                    refusals[question.name] = str(refusal)
                    self.say(f"{title}, {question.name}: skipped: {refusal}")
                    return None
            if concurrency == 1:
                self.say(f"{title}, {question.name}: {reply.tokens} tokens in {reply.seconds:.1f} s")
            return Answer(question, reply)

        tasks = [asyncio.create_task(ask(question)) for question in questions]
        try:
            answers = list(filter(None, await asyncio.gather(*tasks)))
        except EngineFailed as failure:
            raise EngineFailed(f"{failure} (in the {title})") from failure
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if concurrency > 1:
            self.say(f"{title}: {len(answers)} replies")
        return Pass(answers, refusals, await self._own_gain(before, [answer.reply for answer in answers]))

    async def sample(self, requests: float = 0) -> Sample:
        """Read the counters. They can lag behind a reply, so wait briefly until they reach `requests`."""
        return await self._sample_until(lambda sample: sample.counters.requests >= requests)

    async def is_idle(self) -> bool:
        """Whether the engine has no other clients, and no request in flight."""
        self.has_traffic = self.has_traffic or not _is_idle(await self._sample_until(_is_idle))
        return not self.has_traffic

    async def _sample_until(self, is_settled: Callable[[Sample], bool]) -> Sample:
        for _ in range(_SETTLE_POLLS):
            sample = parse_metrics(await get(self.session, f"{self.url}/metrics", _SCRAPE_TIMEOUT), self.counters)
            if is_settled(sample):
                break
            await asyncio.sleep(_SETTLE_PAUSE)
        return sample

    async def _own_gain(self, before: Sample, replies: Sequence[Reply]) -> Counters:
        after = await self.sample(before.counters.requests + len(replies))
        if (gained := after.since(before)) is None:
            raise EngineFailed("the engine restarted during the trial")
        pass_size = 1 + (gained.draft_tokens / gained.drafts if gained.drafts else 0)
        most_tokens = sum(reply.tokens + _SPARE_PASSES_A_REPLY * pass_size for reply in replies)
        self.has_traffic |= gained.requests > len(replies) or (gain_of("generated", after, before) or 0) > most_tokens
        return _own_share(replies, gained) if self.has_traffic else gained


def _is_idle(sample: Sample) -> bool:
    return not (sample.activity and sample.activity.in_flight)


def _own_share(replies: Sequence[Reply], shared: Counters) -> Counters:
    """Find the trial's share of counters that other clients also raise."""
    if all(reply.drafting for reply in replies):
        return sum((reply.drafting for reply in replies if reply.drafting), Counters())
    # Estimate it from the chunks, of which a reply's first has no draft.
    drafts = sum(max(0, reply.steps - 1) for reply in replies)
    accepted = sum(max(0, reply.tokens - reply.steps) for reply in replies)
    offered = drafts * shared.draft_tokens / shared.drafts if shared.drafts else 0
    return Counters(drafts=drafts, draft_tokens=offered, accepted_tokens=min(accepted, offered))
