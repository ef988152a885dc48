"""A draft model: a small language model with the target's vocabulary, such as a small size of the same family."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dflash_operator.methods.base import (
    Method,
    Problems,
    Signs,
    Support,
    chain,
    never,
)
from dflash_operator.models.limits import in_units

if TYPE_CHECKING:
    from dflash_operator.models.drafter import DrafterModel
    from dflash_operator.models.target import Target


def _recognises(signs: Signs) -> bool:
    # EAGLE drafters have plain names too, and one layer. In a pickle, nothing else tells them apart.
    layers = signs.config.whole("text_config.num_hidden_layers", "num_hidden_layers")
    return signs.is_plain and (signs.tensors is not None or layers != 1)


def _problems(target: Target, drafter: DrafterModel) -> Problems:
    size, own_size = target.body.vocab_size, drafter.body.vocab_size
    if size and own_size and size != own_size:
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


METHOD = Method(
    name="draft_model",
    usual_tokens=4,
    recognises=_recognises,
    problems=_problems,
    drafts_with_a_whole_model=True,
    engines={
        "vllm": Support("draft_model"),
        "sglang": Support("STANDALONE", options_for=chain, pipeline_since=never),
    },
)
