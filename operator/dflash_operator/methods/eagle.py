"""EAGLE: a drafter of one layer reads the target's last hidden state, and drafts one token at a time."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from dflash_operator.api.engine import Ability
from dflash_operator.methods.base import ALWAYS, Design, DrafterKind, Method, Signs, Support, chain
from dflash_operator.models.body import Expected, biases, in_layers

if TYPE_CHECKING:
    from dflash_operator.models.drafter import DrafterModel

LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")


def _is_in(names: Collection[str]) -> bool:
    return "fc.weight" in names and not any(name.endswith("hidden_norm.weight") for name in names)


def _recognises(signs: Signs) -> bool:
    """The EAGLE authors give their drafters the target's name. In a pickle, the one layer has to tell."""
    if signs.is_plain and signs.tensors is None:
        return signs.config.whole("num_hidden_layers") == 1 and signs.config.key("draft_vocab_size") is None
    if signs.is_plain:
        return _is_in(signs.tensors or ())
    return bool(re.fullmatch("eagle|Eagle[A-Z].*|.*Eagle", signs.name))


def _tensors(drafter: DrafterModel) -> dict[str, Expected]:
    body = drafter.body
    layer = body.layer_tensors()
    if body.attention_bias or drafter.model_type == "qwen2":
        layer |= biases(layer, "qkv")
    width = body.hidden_size or 0
    tensors = in_layers([layer] * (body.layers or 0))
    del tensors["layers.0.input_layernorm.weight"]
    return tensors | {"fc.weight": Expected((width, 2 * width), ("hidden_size",))}


METHOD = Method(
    name="eagle",
    usual_tokens=3,
    designs=(
        Design(
            DrafterKind.EAGLE,
            recognises=lambda signs: signs.model_type in LLAMA_LIKE and signs.name != "eagle" and _recognises(signs),
            is_in=_is_in,
            tensors=_tensors,
        ),
    ),
    recognises=_recognises,
    long_requests=Ability.REQUESTS_PAST_EAGLE,
    engines={
        "vllm": Support(
            "eagle",
            since={Ability.REQUESTS_PAST_EAGLE: (0, 27, 0)},
            architectures={
                **dict.fromkeys(("LlamaForCausalLM", "EagleLlamaForCausalLM"), ALWAYS),
                **dict.fromkeys(("MistralForCausalLM", "EagleMistralForCausalLM"), (0, 21, 0)),
            },
        ),
        "sglang": Support(
            "EAGLE",
            architectures={f"{family}ForCausalLMEagle": ALWAYS for family in ("Llama", "Mistral", "Qwen2")},
            options_for=chain,
            pipeline_variable="SGLANG_ENABLE_PP_SPEC",
        ),
    },
)
