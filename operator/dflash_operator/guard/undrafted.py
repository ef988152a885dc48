"""Detects an engine that still generates tokens, but has stopped drafting."""

from dflash_operator.api import reasons
from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.counters import Sample, gain_of
from dflash_operator.guard.evidence import Breach, Proof

_TOKENS = 500
_SCRAPES = 3
# A request's first token comes from reading the prompt. The second is a margin.
_FREE_TOKENS_A_REQUEST = 2
_NOTHING_ACCEPTED = Acceptance(rate=0, length=1)


class UndraftedTokens:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._tokens = self._requests = self._since = 0.0
        self._scrapes = 0

    def record(self, sample: Sample, last: Sample, now: float) -> Proof | None:
        generated = gain_of("generated", sample, last)
        if generated is None or sample.counters.drafts != last.counters.drafts:
            self.forget()
            return None
        requests = max(sample.counters.requests - last.counters.requests, gain_of("started", sample, last) or 0)
        if (tokens := generated - _FREE_TOKENS_A_REQUEST * requests) <= 0:
            return None
        self._since = self._since if self._scrapes else now
        self._tokens += tokens
        self._requests += requests
        self._scrapes += 1
        if self._tokens < _TOKENS or self._scrapes < _SCRAPES:
            return None
        basis = f"{self._tokens:,.0f} generated tokens"
        summary = "the engine drafted nothing"
        breach = Breach(reasons.NOT_SPECULATING, summary, _NOTHING_ACCEPTED, int(self._requests), now, basis)
        return Proof(breach, self._since)
