"""One request to the stand-in engine, in the shapes of the OpenAI API. A word counts as a token."""

import itertools
import time
import uuid

from testbed.standins.fake_vllm.model import NATURAL_REPLY_TOKENS

WORDS = ("the", "drafter", "proposes", "and", "the", "target", "decides")


class Refusal(Exception):
    def __init__(self, status, kind, message, parameter=None):
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": parameter, "code": status}}


class Completion:
    def __init__(self, request, is_chat, model_name, max_length):
        self.is_chat = is_chat
        self.streams = bool(request.get("stream"))
        self.prompt = " ".join(str(turn["content"]) for turn in request["messages"]) if is_chat else request["prompt"]
        self.prompt_tokens = len(self.prompt.split())
        self.generated = 0

        room = max_length - self.prompt_tokens
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or (room if is_chat else 16)
        if not 0 < limit <= room:
            message = (
                f"This model's maximum context length is {max_length} tokens, too few for "
                f"{self.prompt_tokens} input tokens and {max(limit, 1)} output tokens."
            )
            raise Refusal(400, "BadRequestError", message, "input_tokens")
        self.length = limit if request.get("ignore_eos") else min(limit, NATURAL_REPLY_TOKENS)
        self.finish_reason = "length" if self.length == limit else "stop"

        self._words = itertools.cycle(WORDS)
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
        return "".join(f" {word}" for word in itertools.islice(self._words, tokens))

    def whole_reply(self, text):
        content = {"message": {"role": "assistant", "content": text}} if self.is_chat else {"text": text}
        kind = "chat.completion" if self.is_chat else "text_completion"
        return self._envelope | {"object": kind, "choices": [self._choice(content)], "usage": self._usage()}

    def opening_chunk(self):
        return self._chunk([self._choice({"delta": {"role": "assistant", "content": ""}})])

    def text_chunk(self, text):
        return self._chunk([self._choice({"delta": {"content": text}} if self.is_chat else {"text": text})])

    def usage_chunk(self):
        return self._chunk([]) | {"usage": self._usage()}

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
