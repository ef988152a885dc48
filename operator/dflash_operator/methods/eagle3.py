"""EAGLE3: a drafter of one layer reads three of the target's layers, and drafts one token at a time."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from dflash_operator.api.engine import Ability
from dflash_operator.methods import eagle
from dflash_operator.methods.base import (
    ALWAYS,
    Design,
    DrafterKind,
    Method,
    Problems,
    Signs,
    Support,
    Use,
    chain,
    never,
)
from dflash_operator.methods.captures import outer_tensors, pipeline_on_vllm, refusals_on_vllm
from dflash_operator.models.body import Expected, biases, in_layers

if TYPE_CHECKING:
    from dflash_operator.models.drafter import DrafterModel

_NAMES = ("eagle3", "LlamaForCausalLMEagle3", "Eagle3LlamaForCausalLM", "Eagle3Qwen3ForCausalLM")
_LAYER_ID_KEYS = ("eagle_aux_hidden_state_layer_ids", "eagle_config.eagle_aux_hidden_state_layer_ids")


def _is_in(names: Collection[str]) -> bool:
    return "layers.0.hidden_norm.weight" in names


def _is_named_plainly(signs: Signs) -> bool:
    """The EAGLE authors give their drafters the target's name, and often ship them as pickles."""
    if signs.tensors is None:
        return signs.is_plain and signs.config.key("draft_vocab_size") is not None
    return signs.is_plain and _is_in(signs.tensors)


def _tensors(drafter: DrafterModel) -> dict[str, Expected]:
    body = drafter.body
    # The first layer attends over the token's embedding and the hidden state, side by side.
    layers = [body.layer_tensors(attention_inputs=1 if index else 2) for index in range(body.layers or 0)]
    if body.attention_bias:
        layers = [layer | biases(layer, "qkv") for layer in layers]
    return in_layers(layers) | {"layers.0.hidden_norm.weight": body.norm()} | outer_tensors(drafter)


def _refusals_on_vllm(use: Use) -> Problems:
    yield from refusals_on_vllm(use)
    is_parallel = use.drafter is not None and use.drafter.declared_as.lower().startswith("peagle")
    if is_parallel and not (0, 22, 0) <= use.release < (0, 34, 0):
        yield "a P-EAGLE drafter", "Use vLLM 0.22 to 0.33, or another drafter."


METHOD = Method(
    name="eagle3",
    usual_tokens=3,
    designs=(
        Design(
            DrafterKind.EAGLE3,
            recognises=lambda signs: (
                signs.name in _NAMES or (_is_named_plainly(signs) and signs.model_type in eagle.LLAMA_LIKE)
            ),
            is_in=_is_in,
            tensors=_tensors,
            speculators_ability=Ability.SPECULATORS_EAGLE3,
            usual_captures=3,
        ),
    ),
    recognises=lambda signs: bool(re.search("eagle3|^peagle", signs.name.lower())) or _is_named_plainly(signs),
    layer_id_keys=_LAYER_ID_KEYS,
    long_requests=Ability.REQUESTS_PAST_EAGLE,
    engines={
        "vllm": Support(
            "eagle3",
            # It puts Eagle3 before a plain name.
            architectures={
                **dict.fromkeys(("LlamaForCausalLMEagle3", "Eagle3LlamaForCausalLM", "LlamaForCausalLM"), ALWAYS),
                **dict.fromkeys(("Eagle3Qwen3ForCausalLM", "Qwen3ForCausalLM"), (0, 24, 0)),
            },
            refusals=_refusals_on_vllm,
            pipeline_since=pipeline_on_vllm,
        ),
        "sglang": Support(
            "EAGLE3",
            since={Ability.SPECULATORS_EAGLE3: None},
            architectures={"LlamaForCausalLMEagle3": ALWAYS},
            options_for=chain,
            pipeline_since=never,
        ),
    },
)
