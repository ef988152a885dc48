"""Has the engine read its own replies as prompts. That never speculates, so it gives the target's probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dflash_operator.api.model import Json
from dflash_operator.probe.failures import EngineFailed, PromptRefused
from dflash_operator.probe.passes import Answer, Question, Sender
from dflash_operator.probe.replies.plausibility import ALTERNATIVES, Position, Rival, Sampler

# The engine holds a log-probability for each token and each word of its vocabulary: 0.5 GB here, for a large one.
MOST_TOKENS = 512
_MOST_REPLIES_A_PASS = 12
_HAS_TRAFFIC = "other clients use the engine, and re-scoring could take the memory that they need"
_USUAL_TEMPERATURE = 1.0
_HIGHEST_USUAL_TEMPERATURE = 1.25


@dataclass
class Rescorer:
    sender: Sender
    obstacle: str | None = None
    """Why nothing more can be re-scored."""
    scores: dict[Answer, list[Position]] = field(default_factory=dict)

    async def score(self, answers: Sequence[Answer]) -> None:
        """Score the first few of the answers that can be."""
        for answer in [each for each in answers if can_be_scored(each)][:_MOST_REPLIES_A_PASS]:
            if not (self.obstacle or await self.sender.is_idle()):
                self.obstacle = _HAS_TRAFFIC
            if self.obstacle:
                return
            if positions := await self._positions(answer):
                self.scores[answer] = positions

    async def _positions(self, answer: Answer) -> list[Position] | None:
        reply, engine = answer.reply, self.sender.engine
        # The last token is left out, since the request needs room for one more.
        token_ids = [*reply.prompt_ids, *reply.token_ids[:-1]][:MOST_TOKENS]
        try:
            entries = await engine.prompt_logprobs(token_ids, ALTERNATIVES)
        except (PromptRefused, EngineFailed) as error:
            await self._check_that_it_lives(error)
            entries = None
        positions = read_positions(entries, token_ids, len(reply.prompt_ids))
        if positions is None:
            self.obstacle = f"the engine does not answer a request for {ALTERNATIVES} prompt_logprobs with them"
        return positions

    async def _check_that_it_lives(self, error: Exception) -> None:
        try:
            await self.sender.engine.warm_up()
        except EngineFailed:
            advice = "if it ran out of memory, leave it more, or turn re-scoring off (trial.rescore, --no-rescore)"
            raise EngineFailed(f"the engine failed while it re-scored a reply: {advice}") from error


def can_be_scored(answer: Answer) -> bool:
    reply = answer.reply
    fits = len(reply.token_ids) > 1 and 0 < len(reply.prompt_ids) < MOST_TOKENS
    return fits and not is_steered(answer.question) and not _has_media(answer.question.body)


def is_steered(question: Question) -> bool:
    """Whether the request makes the engine pick tokens that the target finds unlikely."""
    body = question.body
    is_forced = body.get("tool_choice") not in (None, "auto", "none") or body.get("structured_outputs")
    has_format = body.get("response_format", {}).get("type", "text") != "text"
    return bool(is_forced or has_format or question.sampling.get("logit_bias") or min(_penalties(question)) < 0)


def sampler_of(question: Question, *, lenient: bool = False) -> Sampler:
    """Describe how the reply was sampled. For what the request left to the model, assume the usual, or the worst."""
    temperature = _HIGHEST_USUAL_TEMPERATURE if lenient else _USUAL_TEMPERATURE
    may_penalise = lenient and "repetition_penalty" not in question.sampling
    return Sampler(question.sampling.get("temperature", temperature), may_penalise or max(_penalties(question)) > 0)


def with_nothing_left_open(sampling: Json) -> Json:
    return {"temperature": _USUAL_TEMPERATURE, "repetition_penalty": 1} | sampling


def read_positions(entries: object, token_ids: Sequence[int], prompt_length: int) -> list[Position] | None:
    """Read the reply's part of vLLM's prompt_logprobs. None if the engine answered with anything else."""
    if not isinstance(entries, list) or len(entries) != len(token_ids):
        return None
    positions, seen = [], set(map(str, token_ids[:prompt_length]))
    for token, entry in zip(map(str, token_ids[prompt_length:]), entries[prompt_length:], strict=True):
        try:
            rivals = [Rival(_logprob(each), other in seen) for other, each in entry.items() if other != token]
            positions.append(Position(_logprob(entry[token]), int(entry[token]["rank"]), rivals))
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            return None
        seen.add(token)
    return positions


def _logprob(entry: Json) -> float:
    # An engine can be set to give raw logits.
    if not (logprob := float(entry["logprob"])) <= 0:
        raise ValueError("not a log-probability")
    return logprob


def _penalties(question: Question) -> list[float]:
    given = question.sampling
    return [given.get("presence_penalty", 0), given.get("frequency_penalty", 0), given.get("repetition_penalty", 1) - 1]


def _has_media(body: Json) -> bool:
    """Whether the prompt has an image or a sound, of which its token ids hold only placeholders."""
    contents = (message.get("content") for message in body.get("messages", ()))
    return any(part.get("type") != "text" for parts in contents if isinstance(parts, list) for part in parts)
