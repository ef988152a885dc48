"""The way of speculating"""

from dflash_operator.engines.profile import Ability, spell
from dflash_operator.models.documents import flatten
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, rule

_FIELD = "speculation.tokensByConcurrency"


@rule("LossySpeculation", "warning")
def lossy_speculation(facts: Facts) -> Found:
    """An option makes the engine accept drafts that the target would have refused, so replies change."""
    if not (facts.tokens and (pattern := facts.profile.relaxes_acceptance)):
        return
    for key, value in flatten(facts.setup.extra_options).items():
        if pattern.search(f"{key}={value}"):
            yield (
                f"With {key} set to {value}, replies are no longer those that the target would have sampled.",
                "Remove it from speculation.extraOptions, unless you have checked the quality of the replies.",
            )


@rule("KvCacheCorrupts", "warning")
def kv_cache_corrupts(facts: Facts) -> Found:
    """A TurboQuant KV cache is reported to corrupt replies under speculation, while acceptance looks normal."""
    if facts.tokens and facts.settings.kv_dtype.startswith("turboquant"):
        yield (
            f"A TurboQuant KV cache (--kv-cache-dtype {facts.settings.kv_dtype}) with speculation is reported to give"
            " garbled or looping replies, often only on long prompts, while acceptance looks normal.",
            "Remove --kv-cache-dtype, or use method none.",
        )


@rule("ScheduleUnsupported", "error")
def schedule_unsupported(facts: Facts) -> Found:
    """`tokensByConcurrency` is set for an engine with no such schedule, or `extraOptions` holds one too."""
    if not facts.schedule:
        return
    first = facts.profile.since.get(Ability.TOKENS_BY_CONCURRENCY)
    # The operator would not know how to write a schedule for a patched image of another engine.
    if first is None or not facts.engine_can(Ability.TOKENS_BY_CONCURRENCY):
        other = f"{facts.profile.title} {spell(first)} or later" if first else "another engine"
        yield f"{facts.engine} has no schedule of tokens by batch size for {_FIELD}.", f"Remove it, or use {other}."
    elif own := [key for key in facts.setup.extra_options if "per_batch_size" in key]:
        yield f"speculation.extraOptions has {own[0]}, which {_FIELD} sets.", "Remove one of the two."


@rule("ScheduleIgnored", "warning")
def schedule_ignored(facts: Facts) -> Found:
    """vLLM turns its schedule off under data parallelism."""
    if facts.schedule and facts.settings.data_parallel_size > 1:
        yield (
            f"With --data-parallel-size above 1, {facts.engine} ignores {_FIELD} and always drafts {facts.tokens}.",
            "Use more replicas in place of data parallelism.",
        )
