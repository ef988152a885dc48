"""What a trial reports besides its verdict: the checks that it could not make, and doubts that are no proof."""

from collections.abc import Mapping, Sequence

from dflash_operator.api.reports import Finding
from dflash_operator.preflight.rule import some
from dflash_operator.probe.request_lines import Prompt
from dflash_operator.probe.stream import parse_json

HAS_TRAFFIC = Finding(
    code="TrialUnderTraffic",
    severity="warning",
    message="Other clients used the engine, so the trial timed no level, and may have sampled and re-scored nothing.",
    fix="For the whole trial, use an engine that has no traffic.",
)


def skipped(refusals: Mapping[str, str]) -> list[Finding]:
    if not refusals:
        return []
    name, cause = next(iter(refusals.items()))
    message = f"The engine refused {some(list(refusals))}. For {name}: {cause}."
    return [_warning("PromptsSkipped", message, "Clients that send such requests are refused too. Check them.")]


def sent_as_text(prompts: Sequence[Prompt]) -> list[Finding]:
    if not all(isinstance(prompt, str) and isinstance(parse_json(prompt), dict) for prompt in prompts):
        return []
    message = 'Each prompt is a JSON object with no "messages" or "prompt", so it was sent as the text of a message.'
    return [_warning("PromptsSentAsText", message, 'If they are meant as requests, write {"prompt": "..."} a line.')]


def not_rescored(cause: str) -> Finding:
    message = f"Replies were checked for loops and broken tool calls, but not all were re-scored: {cause}."
    return _warning("RepliesNotRescored", message, "Read some sampled replies yourself, to see that they make sense.")


def no_tool_call(refusal: str | None) -> Finding:
    what = f"refused the built-in tool request ({refusal})" if refusal else "finished no call to the built-in tool"
    fix = "Check the tool parser and the chat template. If the model thinks for long, raise trial.maxTokens."
    return _warning("ToolCallNotChecked", f"The engine {what}.", fix)


def doubtful(suspicion: str) -> Finding:
    message = f"At first {suspicion}. With the temperature and the repetition penalty stated, that did not recur."
    fix = "If the model's defaults have neither a temperature above 1 nor a penalty, run the trial again."
    return _warning("RepliesDoubtful", message, fix)


def flawed(flaw: str) -> Finding:
    message = f"{flaw[:1].upper()}{flaw[1:]}, but the target is likely to do that by itself."
    return _warning("ReplyFlawed", message, "Check that prompt. Speculation does not seem to be the cause.")


def not_timed(levels: Sequence[int]) -> Finding:
    message = f"Speed was not measured at concurrency {some(list(map(str, levels)))}: the replies had too few chunks."
    return _warning(
        "SpeedNotMeasured", message, "Use prompts with longer replies, and no proxy that holds chunks back."
    )


def _warning(code: str, message: str, fix: str) -> Finding:
    return Finding(code=code, severity="warning", message=message, fix=fix)
