"""The trial: send prompts to one engine, and judge its acceptance and its replies. It also measures the speed."""

import hashlib
import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from dflash_operator.api import reasons
from dflash_operator.api.reports import TrialReport
from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Sample, rounded
from dflash_operator.guard.diagnosis import COLLAPSED_LENGTH
from dflash_operator.guard.floors import Floor, LengthFloor, is_missed
from dflash_operator.models.faults import FaultError
from dflash_operator.probe import findings
from dflash_operator.probe.completions import Completions
from dflash_operator.probe.failures import EngineBusy, EngineFailed, Unauthorized
from dflash_operator.probe.http import Unreadable
from dflash_operator.probe.passes import Pass, Question, Sender
from dflash_operator.probe.prompts import built_in_prompts
from dflash_operator.probe.replies.check import ReplyCheck
from dflash_operator.probe.replies.rescoring import Rescorer
from dflash_operator.probe.request_lines import Prompt
from dflash_operator.probe.speed import WAVES, level_of, measure_level

REPLY_TOKENS = 128
LONG_PROMPT_CHARACTERS = 4000

_MOST_WARM_UPS = 100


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
    max_tokens: int = REPLY_TOKENS
    concurrency: Sequence[int] = (1, 8)
    check_replies: bool = True
    rescore: bool = True
    tool_call: bool | None = None
    """Whether the engine has a tool parser; None if that is not known."""

    async def run(self, prompts: Sequence[Prompt]) -> TrialReport:
        engine = Completions(self.session, self.url, self.reply_timeout, under_traffic=self.under_traffic)
        sender = Sender(engine, self.session, self.url, self.counters, self.say, self.under_traffic)
        try:
            await engine.find_model()
            report = await self._run_passes(sender, prompts)
        except EngineFailed as failure:
            return TrialReport(passed=False, reason=reasons.ENGINE_ERROR, message=str(failure))
        except EngineBusy as error:
            raise FaultError("EngineBusy", str(error)) from error
        except Unauthorized as error:
            raise FaultError("Unauthorized", str(error)) from error
        except Unreadable as error:
            raise FaultError("EngineUnreachable", f"cannot read the engine at {self.url}: {error}") from error
        found = [*report.findings, *([findings.HAS_TRAFFIC] if sender.has_traffic else [])]
        # One finding of each kind is enough to act on.
        return report.replace(findings=list({each.code: each for each in found}.values()))

    async def _run_passes(self, sender: Sender, prompts: Sequence[Prompt]) -> TrialReport:
        warm = await self._warm_up(sender)
        questions = [Question(f"prompt {number}", prompt, self.max_tokens) for number, prompt in enumerate(prompts, 1)]
        short = await sender.send("greedy pass", [q for q in questions if q.characters < LONG_PROMPT_CHARACTERS])
        long = await sender.send("greedy pass", [q for q in questions if q.characters >= LONG_PROMPT_CHARACTERS])
        greedy = short + long
        if not greedy.answers:
            cause = next(iter(greedy.refusals.values()), "there are none")
            message = f"the engine refused every prompt, so write shorter or simpler ones: {cause}"
            raise FaultError(reasons.PROMPTS_REFUSED, message)
        if warm.speculating if self.expect_speculation is None else self.expect_speculation:
            report = self._judge_acceptance(short, long)
        else:
            report = TrialReport(passed=True, reason="Answered", message="it answered every prompt")
        # The long built-in prompts are too long for many engines.
        skipped = [] if list(prompts) == built_in_prompts() else findings.skipped(greedy.refusals)
        report = self._with_figures(report, greedy).replace(findings=[*findings.sent_as_text(prompts), *skipped])
        if report.passed and self.check_replies:
            report = await self._with_replies_checked(report, sender, greedy)
        return await self._with_levels(report, sender, greedy, short.questions or long.questions)

    async def _warm_up(self, sender: Sender) -> Sample:
        """Send requests until the engine reports its draft size, which can take dozens of drafts."""
        sample = await sender.sample()
        for _ in range(_MOST_WARM_UPS):
            await sender.engine.warm_up()
            sample = await sender.sample(sample.counters.requests + 1)
            if sample.draft_size != 0 or not sample.counters.drafts:
                return sample
        advice = "have it log its statistics more often, as it does by default"
        raise FaultError("DraftSizeUnknown", f"the engine drafts, but {self.counters.draft_tokens} stays 0: {advice}")

    def _judge_acceptance(self, short: Pass, long: Pass) -> TrialReport:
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

    def _with_figures(self, report: TrialReport, greedy: Pass) -> TrialReport:
        replies = greedy.replies
        # The usual limit is left out, so that the digest matches those that release 0.1.0 stored.
        limit = [] if self.max_tokens == REPLY_TOKENS else [self.max_tokens]
        asked = [*(question.prompt for question in greedy.questions), *limit]
        return report.replace(
            requests=len(replies),
            tokens_per_second=round(sum(each.tokens for each in replies) / sum(each.seconds for each in replies), 1),
            first_token_seconds=round(statistics.median(each.first_token_seconds for each in replies), 3),
            prompts_digest=hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:10],
        )

    async def _with_replies_checked(self, report: TrialReport, sender: Sender, greedy: Pass) -> TrialReport:
        rescorer = Rescorer(sender, obstacle=None if self.rescore else "that is turned off")
        check = ReplyCheck(sender, rescorer, max(self.concurrency), self.tool_call)
        corruption = await check.find_corruption(greedy.answers)
        report = report.replace(
            findings=report.findings + check.findings, rescored_tokens=sum(map(len, rescorer.scores.values()))
        )
        if corruption:
            return report.replace(passed=False, reason=reasons.CORRUPT_REPLIES, message=corruption)
        return report

    async def _with_levels(
        self, report: TrialReport, sender: Sender, greedy: Pass, questions: Sequence[Question]
    ) -> TrialReport:
        """Measure the speed at each level. A trial that has failed gets only what costs no further requests."""
        levels = {}
        for concurrency in sorted(set(self.concurrency)):
            if concurrency == 1 and len(greedy.answers) >= WAVES:
                levels[concurrency] = level_of(1, [[reply] for reply in greedy.replies], greedy)
            elif report.passed and not sender.has_traffic:
                levels[concurrency] = await measure_level(sender, questions, concurrency)
        if sender.has_traffic:
            return report
        missing = [concurrency for concurrency, level in levels.items() if level is None]
        found = [*report.findings, *([findings.not_timed(missing)] if missing and report.passed else [])]
        return report.replace(levels=list(filter(None, levels.values())), findings=found)


# The names that release 0.1.0 offered.
NoVerdict = FaultError
Trial = TrialRunner
