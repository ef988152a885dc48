"""Runs the passes that show whether replies are right, and judges them together with the greedy pass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dflash_operator.api.reports import Finding
from dflash_operator.api.text import harmless
from dflash_operator.probe import findings
from dflash_operator.probe.passes import Answer, Question, Sender
from dflash_operator.probe.prompts import built_in_prompts
from dflash_operator.probe.replies.gibberish import count_gibberish
from dflash_operator.probe.replies.loops import first_repeat, is_stuck
from dflash_operator.probe.replies.plausibility import Odds, count_unexplained, odds_of
from dflash_operator.probe.replies.rescoring import (
    MOST_TOKENS,
    Rescorer,
    can_be_scored,
    is_steered,
    sampler_of,
    with_nothing_left_open,
)
from dflash_operator.probe.replies.structure import TOOL_REPLY_TOKENS, TOOL_REQUEST, flaw_of

_FEWEST_SCORED_TOKENS = 64
_EXTRA_PROMPTS = 4
_EXTRA_REPLY_TOKENS = 64
_FEWEST_STUCK_PROMPTS = 3
_EXCERPT_CHARACTERS = 80


@dataclass
class ReplyCheck:
    sender: Sender
    rescorer: Rescorer
    concurrency: int
    tool_call: bool | None
    """None tries one, in case the engine has a tool parser."""
    findings: list[Finding] = field(default_factory=list)

    async def find_corruption(self, greedy: list[Answer]) -> str | None:
        """Say what is wrong with the engine's replies, if anything."""
        if fault := _mostly_stuck(greedy):
            return fault
        if self.sender.has_traffic:
            return None
        questions = [answer.question.as_a_client_asks() for answer in greedy]
        sent = await self.sender.send("sampled pass", questions, self.concurrency)
        self.findings += findings.skipped(sent.refusals)
        greedy, sampled = [*greedy, *await self._call_a_tool(questions[0].max_tokens)], sent.answers
        if fault := _mostly_stuck(sampled):
            return fault
        for answers, is_sampled in ((greedy, False), (sampled, True)):
            answers = answers + await self._more_to_score(answers, is_sampled=is_sampled)
            await self.rescorer.score(sorted(answers, key=lambda answer: not self._has_a_symptom(answer)))
            if fault := await self._implausible(answers, is_sampled=is_sampled) or self._first_flaw(answers):
                return fault
        if obstacle := self.rescorer.obstacle or (None if self.rescorer.scores else _why_none_fits(greedy)):
            self.findings.append(findings.not_rescored(obstacle))
        return None

    async def _call_a_tool(self, max_tokens: int) -> list[Answer]:
        if self.tool_call is False or not self.sender.engine.can_chat:
            return []
        question = Question("the built-in tool request", TOOL_REQUEST, max(max_tokens, TOOL_REPLY_TOKENS))
        sent = await self.sender.send("tool pass", [question])
        if self.tool_call and not any(reply.tool_calls and not reply.is_cut_off for reply in sent.replies):
            self.findings.append(findings.no_tool_call(sent.refusals.get(question.name)))
        return sent.answers

    async def _more_to_score(self, answers: Sequence[Answer], *, is_sampled: bool) -> list[Answer]:
        """Send some built-in prompts if the user's own are too long to be re-scored, or their replies too short."""
        scorable = [each.reply for each in answers if can_be_scored(each)]
        tokens = sum(min(reply.tokens, MOST_TOKENS - len(reply.prompt_ids)) for reply in scorable)
        if tokens >= _FEWEST_SCORED_TOKENS or self.rescorer.obstacle or not any(a.reply.token_ids for a in answers):
            return []
        prompts = enumerate(built_in_prompts()[:_EXTRA_PROMPTS], 1)
        questions = [Question(f"built-in prompt {number}", prompt, _EXTRA_REPLY_TOKENS) for number, prompt in prompts]
        questions = [question.as_a_client_asks() for question in questions] if is_sampled else questions
        return (await self.sender.send("pass with short prompts", questions, self.concurrency)).answers

    async def _implausible(self, answers: Sequence[Answer], *, is_sampled: bool) -> str | None:
        suspicion = self._unexplained(answers)
        if suspicion is None or self._unexplained(answers, lenient=True):
            return suspicion
        # The model's own defaults may have a high temperature or a penalty, and no API shows them.
        questions = [answer.question for answer in answers if answer in self.rescorer.scores]
        questions = [replace(each, sampling=with_nothing_left_open(each.sampling)) for each in questions]
        again = (await self.sender.send("repeated pass", questions, self.concurrency if is_sampled else 1)).answers
        await self.rescorer.score(again)
        if self._unexplained(again):
            return suspicion
        self.findings.append(findings.doubtful(suspicion))
        return None

    def _unexplained(self, answers: Sequence[Answer], *, lenient: bool = False) -> str | None:
        """Judge all replies together, which shows a small fault, and then each alone, which shows a rare one."""
        odds = {answer: self._odds(answer, lenient=lenient) for answer in answers if answer in self.rescorer.scores}
        for group in (list(odds), *([answer] for answer in odds)):
            together = [each for answer in group for each in odds[answer]]
            # Any default temperature above the assumed one would look like gibberish.
            if count := count_unexplained(together) or (0 if lenient else count_gibberish(together)):
                worst = max(group, key=lambda answer: sum(each.is_implausible for each in odds[answer]))
                found = f"{count} of {len(together)} re-scored tokens are ones that the target would hardly ever pick"
                return f"{found}, as in {_naming(worst)}{_excerpt(worst)}"
        return None

    def _odds(self, answer: Answer, *, lenient: bool) -> list[Odds]:
        sampler = sampler_of(answer.question, lenient=lenient)
        return [odds_of(position, sampler) for position in self.rescorer.scores.get(answer, ())]

    def _has_a_symptom(self, answer: Answer) -> bool:
        return is_stuck(answer.reply) or first_repeat(answer.reply) is not None or self._flaw(answer) is not None

    def _flaw(self, answer: Answer) -> str | None:
        # A sampled reply may break its structure by bad luck.
        return flaw_of(answer, has_tool_parser=bool(self.tool_call)) if answer.question.is_greedy else None

    def _first_flaw(self, answers: Sequence[Answer]) -> str | None:
        for answer in answers:
            for flaw, is_the_targets in self._flaws(answer):
                if not is_the_targets:
                    return f"{_naming(answer)} {flaw}{_excerpt(answer)}"
                self.findings.append(findings.flawed(f"{_naming(answer)} {flaw}"))
        return None

    def _flaws(self, answer: Answer) -> Iterator[tuple[str, bool]]:
        """Yield each flaw, and whether the target would have made it too."""
        odds, reply = self._odds(answer, lenient=True), answer.reply
        start = first_repeat(reply)
        repeats = odds[start:] if start is not None else []
        # Once a text has repeated itself, the target goes on with that. Only the first repeats can be unlikely.
        if any(each.is_implausible for each in repeats):
            yield "repeats itself where the target would not", False
        elif is_stuck(reply):
            # Under a grammar, a sound model may write blanks for ever.
            yield "repeats a few tokens over and over", bool(repeats) or _is_padding(answer)
        if flaw := self._flaw(answer):
            # A parser can break a sound call, when several tokens reach it at once.
            is_plausible = len(odds) == reply.tokens - 1 and not any(each.is_implausible for each in odds)
            yield flaw, is_plausible and answer.question.prompt is not TOOL_REQUEST


def _mostly_stuck(answers: Sequence[Answer]) -> str | None:
    """A broken cache can mislead the re-scoring too, but no sound engine is stuck on most prompts."""
    stuck = [answer for answer in answers if is_stuck(answer.reply) and not _is_padding(answer)]
    # One prompt may be there several times, with different settings.
    prompts = {answer.question.input for answer in stuck}
    if len(prompts) < _FEWEST_STUCK_PROMPTS or len(stuck) < len(answers) / 2:
        return None
    found = f"{len(stuck)} of {len(answers)} replies repeat a few tokens over and over"
    return f"{found}, as in {_naming(stuck[0])}{_excerpt(stuck[0])}"


def _is_padding(answer: Answer) -> bool:
    return is_steered(answer.question) and answer.reply.text[-8:].isspace()


def _why_none_fits(answers: Iterable[Answer]) -> str:
    has_ids = any(answer.reply.token_ids and answer.reply.prompt_ids for answer in answers)
    return "no reply was short and free enough" if has_ids else "the engine streams no token ids"


def _naming(answer: Answer) -> str:
    kind = "greedy" if answer.question.is_greedy else "sampled"
    return f"the {kind} reply to {answer.question.name}"


def _excerpt(answer: Answer) -> str:
    """Quote the end of a reply to a built-in prompt. A reply to a user's prompt could give that prompt away."""
    if answer.question.prompt not in (TOOL_REQUEST, *built_in_prompts()):
        return ""
    return f': "…{harmless(answer.reply.text[-_EXCERPT_CHARACTERS:])}"'
