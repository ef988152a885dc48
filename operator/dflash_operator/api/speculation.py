"""`spec.speculation`: the method, its number of tokens, and what to fall back to."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from dflash_operator.api.model import Json, Rule, UserModel
from dflash_operator.api.owned_arguments import EXTRA_OPTIONS_SCHEMA, OWNED_OPTION_RULES
from dflash_operator.api.source import ModelSource
from dflash_operator.api.values import at_least

Method = Literal["dflash", "dspark", "eagle3", "eagle", "draft_model", "mtp", "ngram", "suffix", "none"]
FallbackMethod = Method
METHODS_THAT_NEED_A_DRAFTER = ("dflash", "eagle3", "eagle", "draft_model")
METHODS_WITH_A_DRAFTER = (*METHODS_THAT_NEED_A_DRAFTER, "dspark", "mtp")
"""The drafter of the last two may also be among the target's weights."""
NO_SPECULATION = "none"
UNKNOWN_METHOD = "unknown"
"""What is reported when the spec names no method, and preflight does not know the drafter."""

_ExtraOptions = Annotated[Json, WithJsonSchema(EXTRA_OPTIONS_SCHEMA), *OWNED_OPTION_RULES]
_TokenCount = Annotated[int, at_least(1, "write 1 or more; to turn speculation off, write method: none")]


def fallback_key(method: str, *, has_drafter: bool) -> str:
    """Name a fallback in preflight's report. A method may be usable with a drafter and not without one."""
    return f"{method}+drafter" if has_drafter and method not in METHODS_THAT_NEED_A_DRAFTER else method


class Fallback(UserModel):
    method: FallbackMethod = Field(examples=["none"])
    """Any that speculation.method takes."""
    num_speculative_tokens: _TokenCount | None = None
    """Tokens proposed at each step, with the same default as speculation.numSpeculativeTokens."""
    drafter: ModelSource | None = None
    """Its drafter; one fallback may have one. Changing it makes a new revision, which checks and fetches it."""

    rules = (
        Rule(
            f"a fallback of {', '.join(METHODS_THAT_NEED_A_DRAFTER)} needs a drafter: write {{method: eagle3, drafter:"
            " {uri: hf://org/repo}}",
            f"has(self.drafter) || !has(self.method) || !(self.method in {list(METHODS_THAT_NEED_A_DRAFTER)})",
            lambda fallback: fallback.drafter or fallback.method not in METHODS_THAT_NEED_A_DRAFTER,
        ),
        Rule(
            "remove drafter: this fallback's method takes none",
            f"!has(self.drafter) || !has(self.method) || self.method in {list(METHODS_WITH_A_DRAFTER)}",
            lambda fallback: fallback.drafter is None or fallback.method in METHODS_WITH_A_DRAFTER,
        ),
    )


_Fallbacks = Annotated[
    list[Fallback],
    Field(max_length=8),
    Rule(
        "keep one fallback with a drafter",
        "self.filter(each, has(each.drafter)).size() <= 1",
        lambda fallbacks: sum(each.drafter is not None for each in fallbacks) <= 1,
    ),
]


class ScheduleEntry(UserModel):
    up_to: Annotated[int, at_least(1, "write 1 or more, or leave the field out of the last entry")] | None = None
    """The most requests in a batch for which this entry holds. The last entry has none, and holds for all the rest."""
    tokens: Annotated[int, at_least(0, "write 0 or more")] = Field(examples=["3"])
    """Tokens proposed at each step; 0 for none."""


def _rises_to_an_open_end(entries: list[ScheduleEntry]) -> bool:
    limits = [entry.up_to for entry in entries if entry.up_to]
    return len(limits) == len(entries) - 1 and entries[-1].up_to is None and limits == sorted(set(limits))


_Schedule = Annotated[
    list[ScheduleEntry],
    Field(max_length=8),
    Rule(
        "give each entry but the last a higher upTo than the one before, and the last none: write [{upTo: 4, tokens:"
        " 15}, {upTo: 16, tokens: 3}, {tokens: 0}]",
        "self.exists_one(each, !has(each.upTo)) && !has(self[self.size() - 1].upTo)"
        " && [0, 1, 2, 3, 4, 5].all(n, n + 2 >= self.size() || self[n].upTo < self[n + 1].upTo)",
        _rises_to_an_open_end,
    ),
    Rule(
        "write 1 or more tokens in the first entry; to turn speculation off, write method: none",
        "self.size() == 0 || !has(self[0].tokens) || self[0].tokens > 0",
        lambda entries: entries[0].tokens > 0,
    ),
]


class Speculation(UserModel):
    method: Method | None = None
    """dflash, dspark, eagle3, eagle, draft_model, mtp, ngram, suffix or none. By default the drafter's own method, or
    none if there is no drafter."""
    num_speculative_tokens: _TokenCount | None = None
    """Tokens proposed at each step. By default as many as the drafter's block holds for dflash and dspark, 3 for
    eagle3, eagle and mtp, 4 for draft_model and ngram, and 8 for suffix; with tokensByConcurrency, its highest."""
    tokens_by_concurrency: _Schedule | None = None
    """Fewer tokens, or none, as the batch grows, such as [{upTo: 4, tokens: 15}, {upTo: 16, tokens: 3}, {tokens: 0}].
    It needs vLLM 0.24 or later, and fallbacks get none. Unset by default."""
    extra_options: _ExtraOptions | None = None
    """More speculative options, such as those of a patched image: keys of vLLM's --speculative-config, or SGLang's
    --speculative-KEY arguments. Those that the operator owns are refused, and fallbacks get none."""
    fallbacks: _Fallbacks | None = None
    """The fallback chain: what to serve, in order, when no drafter is good. By default mtp, then none. Any that
    preflight refuses is skipped. The last keeps running even if it fails, because nothing could replace it."""

    rules = (
        Rule(
            "remove numSpeculativeTokens: it is under the highest count of tokensByConcurrency, which is its default",
            "!has(self.numSpeculativeTokens) || !has(self.tokensByConcurrency)"
            " || self.tokensByConcurrency.all(each, !has(each.tokens) || each.tokens <= self.numSpeculativeTokens)",
            lambda chosen: all(
                each.tokens <= (chosen.num_speculative_tokens or each.tokens)
                for each in chosen.tokens_by_concurrency or ()
            ),
        ),
    )

    @property
    def drafting_fallback(self) -> Fallback | None:
        """The one fallback that has a drafter."""
        return next((each for each in self.fallbacks or () if each.drafter), None)

    @property
    def fallback_drafter(self) -> ModelSource | None:
        return self.drafting_fallback.drafter if self.drafting_fallback else None
