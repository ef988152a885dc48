"""A draft model: a small language model with the target's vocabulary, such as a small size of the same family."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dflash_operator.methods.base import Method, Problems, Support, Use, chain, never
from dflash_operator.models.limits import in_units

if TYPE_CHECKING:
    from dflash_operator.models.drafter import DrafterModel


def _problems(use: Use, drafter: DrafterModel) -> Problems:
    target = use.target
    size, own_size = target.body.vocab_size, drafter.body.vocab_size
    if size and own_size and size != own_size and not use.options.get("use_heterogeneous_vocab"):
        yield (
            f"The drafter's vocab_size is {own_size}, and the target's {size}. Engines refuse even a difference in"
            " padding.",
            "Use a draft model with the target's vocab_size and tokenizer.",
        )
    if drafter.repo.commit == target.repo.commit:
        yield "The drafter is the target itself, so drafting with it saves nothing.", "Name a much smaller model."
    elif drafter.repo.size > target.repo.size and (drafter.body.layers or 0) > (target.body.layers or 0):
        yield (
            f"The drafter ({in_units(drafter.repo.size)}) is larger than the target ({in_units(target.repo.size)}).",
            "Swap the two, or name a much smaller model.",
        )


def _refusals_on_vllm(use: Use) -> Problems:
    if use.release >= (0, 34, 0) or use.drafter is None:
        return
    if use.options.get("draft_tensor_parallel_size") not in (None, use.parallel_size):
        yield "a draft model on fewer GPUs than the target", "Remove draft_tensor_parallel_size, or use vLLM 0.34."
    if use.drafter.config.key(*use.drafter.rope_keys("mrope_section")):
        yield "a draft model with M-RoPE (mrope_section)", "Use vLLM 0.34 or later, or a draft model for text alone."


METHOD = Method(
    name="draft_model",
    usual_tokens=4,
    recognises=lambda signs: signs.is_plain,
    problems=_problems,
    drafts_with_a_whole_model=True,
    engines={
        "vllm": Support("draft_model", refusals=_refusals_on_vllm, newer_runner_since=(0, 30, 0)),
        "sglang": Support("STANDALONE", options_for=chain, pipeline_since=never),
    },
)
