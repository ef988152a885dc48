"""The stand-in's /metrics page, with SGLang's names and labels. A counter appears only when it first counts."""

import threading

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

PASSES_BETWEEN_GAUGES = 40


class Metrics:
    def __init__(self, model_name, speculative_tokens):
        self._registry, self._families = CollectorRegistry(), {}
        self._of_server = {"model_name": model_name, "engine_type": "unified"}
        self._of_scheduler = self._of_server | {"tp_rank": "0", "pp_rank": "0", "moe_ep_rank": "0"}
        self._speculative_tokens = speculative_tokens
        self._recent = []
        self._lock = threading.Lock()

        self.running = self._series(Gauge, "num_running_reqs", self._of_scheduler)
        self._series(Gauge, "max_total_num_tokens", self._of_scheduler).set(65536)
        for name in ("num_queue_reqs", "token_usage", "spec_accept_length", "spec_num_draft_tokens"):
            self._series(Gauge, name, self._of_scheduler)

    def count_prompt(self, tokens, seconds, streaming):
        with self._lock:
            self._series(Counter, "realtime_tokens_total", self._of_scheduler | {"mode": "prefill_compute"}).inc(tokens)
            self._series(Histogram, "time_to_first_token_seconds", self._of_request(streaming)).observe(seconds)

    def count_draft(self, accepted):
        with self._lock:
            self._series(Counter, "realtime_tokens_total", self._of_scheduler | {"mode": "decode"}).inc(accepted + 1)
            if not self._speculative_tokens:
                return
            self._series(Counter, "realtime_spec_verify_calls_total", self._of_scheduler).inc()
            self._recent.append(accepted + 1)
            if len(self._recent) == PASSES_BETWEEN_GAUGES:
                self._series(Gauge, "spec_accept_length", self._of_scheduler).set(sum(self._recent) / len(self._recent))
                self._series(Gauge, "spec_num_draft_tokens", self._of_scheduler).set(self._speculative_tokens + 1)
                self._recent.clear()

    def count_output(self, tokens, seconds):
        """Unlike in vLLM, the latency between tokens is observed once for each token."""
        with self._lock:
            for _ in range(tokens):
                self._series(Histogram, "inter_token_latency_seconds", self._of_server).observe(seconds / tokens)

    def count_request(self, tokens, seconds, streaming):
        with self._lock:
            labels = self._of_request(streaming)
            self._series(Counter, "generation_tokens_total", labels).inc(tokens)
            self._series(Counter, "num_requests_total", labels).inc()
            self._series(Histogram, "request_time_per_output_token_seconds", labels).observe(seconds / tokens)

    def page(self):
        """Return the metrics page. As in SGLang, which gathers it from several processes, it has no creation times."""
        with self._lock:
            lines = generate_latest(self._registry).splitlines(keepends=True)
        return b"".join(line for line in lines if b"_created" not in line)

    def _of_request(self, streaming):
        return self._of_server | {"is_streaming": "true" if streaming else "false"}

    def _series(self, kind, name, labels):
        if name not in self._families:
            self._families[name] = kind(f"sglang:{name}", name, list(labels), registry=self._registry)
        return self._families[name].labels(**labels)
