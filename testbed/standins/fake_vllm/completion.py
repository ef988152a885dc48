"""One request to the stand-in engine, in the shapes of the OpenAI API. A word counts as a token."""

import random
import time
import uuid

from testbed.standins.fake_vllm import language
from testbed.standins.fake_vllm.model import NATURAL_REPLY_TOKENS

_CALL = ('{"city"', ":", ' "Bergen"', "}")


class Refusal(Exception):
    def __init__(self, status, kind, message, parameter=None):
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": parameter, "code": status}}


class Completion:
    def __init__(self, request, is_chat, model_name, model):
        self.is_chat, self._request, self._faults, max_length = is_chat, request, model.faults, model.max_length
        self.streams = bool(request.get("stream"))
        given = " ".join(str(turn["content"]) for turn in request["messages"]) if is_chat else request["prompt"]
        self.prompt, self._ids = (given, language.tokenize(given)) if isinstance(given, str) else ("", list(given))
        self.prompt_tokens = len(self._ids)
        self.generated = self._sent = 0
        self.temperature = request.get("temperature", model.default_temperature)
        self.accepted_counts = [0] * (model.speculative_tokens + 1)
        self._tool = request["tools"][0]["function"]["name"] if request.get("tools") else None
        if self._tool and not model.parses_tool_calls:
            raise Refusal(400, "BadRequestError", '"auto" tool choice requires --tool-call-parser to be set')

        room = max_length - self.prompt_tokens
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or (room if is_chat else 16)
        if not 0 < limit <= room:
            message = (
                f"This model's maximum context length is {max_length} tokens, too few for "
                f"{self.prompt_tokens} input tokens and {max(limit, 1)} output tokens."
            )
            raise Refusal(400, "BadRequestError", message, "input_tokens")
        self.length = limit if request.get("ignore_eos") else min(limit, NATURAL_REPLY_TOKENS)
        self.length = min(self.length, len(_CALL)) if self._tool else self.length
        self.finish_reason = "length" if self.length == limit else "tool_calls" if self._tool else "stop"

        self._chance = random.Random(f"{self.prompt} {self.temperature}")
        self._envelope = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model_name,
        }

    @property
    def is_finished(self):
        return self.generated == self.length

    def extend(self, tokens):
        """Generate `tokens` more, or as many as still fit, and return their text."""
        tokens = min(tokens, self.length - self.generated)
        self.generated += tokens
        for _ in range(tokens):
            self._ids.append(self._next_token())
        if not self._tool:
            return "".join(map(language.word_of, self._ids[-tokens:]))
        # A parser that expects one token at a time loses the others.
        return "".join(
            _CALL[self.generated - tokens : self.generated][: 1 if "broken-tool-calls" in self._faults else None]
        )

    def _next_token(self):
        before = self._ids[-1] if self._ids else 0
        is_looping = "loops-on-request" in self._faults and "loop" in self.prompt
        if is_looping and len(self._ids) > self.prompt_tokens:
            return before
        if "garbled-when-sampling" in self._faults and self.temperature:
            return self._chance.randrange(language.VOCABULARY)
        return language.token_of_rank(language.sampled_rank(self._chance, self.temperature), before, len(self._ids))

    def whole_reply(self, text):
        content = {"message": {"role": "assistant", "content": text}} if self.is_chat else {"text": text}
        kind = "chat.completion" if self.is_chat else "text_completion"
        if (alternatives := self._request.get("prompt_logprobs")) is not None:
            content["prompt_logprobs"] = language.prompt_logprobs(self._ids[: self.prompt_tokens], alternatives)
        return self._envelope | {"object": kind, "choices": [self._choice(content)], "usage": self._usage()}

    def opening_chunk(self):
        return self._chunk([self._choice({"delta": {"role": "assistant", "content": ""}})]) | self._prompt_ids()

    def text_chunk(self, text):
        call = {"index": 0, "function": {"arguments": text} | ({} if self._sent else {"name": self._tool})}
        content = (
            {"delta": {"tool_calls": [call]} if self._tool else {"content": text}} if self.is_chat else {"text": text}
        )
        if self._request.get("return_token_ids"):
            content["token_ids"] = self._ids[self.prompt_tokens + self._sent :]
            content |= {} if self.is_chat or self._sent else self._prompt_ids()
        self._sent = self.generated
        return self._chunk([self._choice(content)])

    def usage_chunk(self, *, with_drafts=False):
        counts = self.accepted_counts
        drafts = {"acceptance_histogram": counts, "num_draft_tokens": sum(counts) * (len(counts) - 1)}
        metrics = {"metrics": {"speculative_decoding": drafts}} if with_drafts else {}
        return self._chunk([]) | {"usage": self._usage()} | metrics

    def _prompt_ids(self):
        return {"prompt_token_ids": self._ids[: self.prompt_tokens]} if self._request.get("return_token_ids") else {}

    def _chunk(self, choices):
        kind = "chat.completion.chunk" if self.is_chat else "text_completion"
        return self._envelope | {"object": kind, "choices": choices}

    def _choice(self, content):
        return {"index": 0, **content, "finish_reason": self.finish_reason if self.is_finished else None}

    def _usage(self):
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.generated,
            "total_tokens": self.prompt_tokens + self.generated,
        }
