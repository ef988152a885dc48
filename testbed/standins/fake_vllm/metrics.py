"""The stand-in engine's /metrics page, with vLLM's names and labels."""

import threading
import time
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

FINISH_REASONS = ("stop", "length", "abort", "error", "repetition")


class Metrics:
    def __init__(self, model_name, speculative_tokens):
        self._registry = CollectorRegistry()
        self._labels = {"model_name": model_name, "engine": "0"}
        self._speculative_tokens = speculative_tokens

        Gauge("process_start_time_seconds", "When it started.", registry=self._registry).set_to_current_time()
        self.running = self._series(Gauge, "num_requests_running")
        self._series(Gauge, "num_requests_waiting")
        self._series(Gauge, "kv_cache_usage_perc")
        self._time_to_first_token = self._series(Histogram, "time_to_first_token_seconds")
        self._time_between_passes = self._series(Histogram, "inter_token_latency_seconds")
        self._stream = threading.local()
        self.time_to_first_token = SimpleNamespace(observe=self._begin_stream)
        # Each request has a thread of its own here, and adds its share of a step.
        self.steps = self._series(Gauge, "iteration_tokens_total_count")
        self.prompt_tokens = self._series(Counter, "prompt_tokens")
        self._generated_tokens = self._series(Counter, "generation_tokens")
        self.generated_tokens = SimpleNamespace(inc=self._count_pass)
        self._reply_tokens = self._series(Histogram, "request_generation_tokens", buckets=(1, 2, 5, 10, 100))
        self._time_per_token = self._series(Histogram, "request_time_per_output_token_seconds")
        self._finished = self._counters_by("request_success", "finished_reason", FINISH_REASONS)
        if speculative_tokens:
            self._drafts = self._series(Counter, "spec_decode_num_drafts")
            self._drafted = self._series(Counter, "spec_decode_num_draft_tokens")
            self._accepted = self._series(Counter, "spec_decode_num_accepted_tokens")
            self._accepted_at = self._counters_by(
                "spec_decode_num_accepted_tokens_per_pos", "position", range(speculative_tokens)
            )
        # vLLM counts and answers on one event loop, so a page never shows half of a draft.
        self._lock = threading.Lock()

    def count_draft(self, accepted, drafted=None):
        if not self._speculative_tokens:
            return
        with self._lock:
            self._drafts.inc()
            self._drafted.inc(drafted or self._speculative_tokens)
            self._accepted.inc(accepted)
            for position in range(accepted):
                self._accepted_at[position].inc()

    def page(self):
        with self._lock:
            return generate_latest(self._registry)

    def count_request(self, reason, tokens, seconds):
        with self._lock:
            self._finished["stop" if reason == "tool_calls" else reason].inc()
            self._reply_tokens.observe(tokens)
            self._time_per_token.observe(seconds / tokens)

    def _begin_stream(self, seconds):
        self._stream.first_token_seconds, self._stream.last_pass = seconds, None

    def _count_pass(self, tokens):
        """As in vLLM, the latency between tokens is observed once a pass, however many tokens that yields."""
        stream, now = self._stream, time.monotonic()
        with self._lock:
            self._generated_tokens.inc(tokens)
            if stream.last_pass is None:
                self._time_to_first_token.observe(stream.first_token_seconds)
            else:
                self._time_between_passes.observe(now - stream.last_pass)
        stream.last_pass = now

    def _series(self, kind, name, **options):
        family = kind(f"vllm:{name}", name, list(self._labels), registry=self._registry, **options)
        return family.labels(**self._labels)

    def _counters_by(self, name, label, values):
        family = Counter(f"vllm:{name}", name, [*self._labels, label], registry=self._registry)
        return {value: family.labels(**self._labels, **{label: value}) for value in values}
