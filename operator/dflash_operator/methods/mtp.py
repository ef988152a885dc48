"""MTP: a head that was trained with the target. It is among the target's weights, or in a repo of its own."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from dflash_operator.api.engine import Release
from dflash_operator.methods.base import (
    ALWAYS,
    OWN_DRAFTER,
    Design,
    DrafterKind,
    Method,
    Problems,
    Signs,
    Support,
    Use,
    chain,
)
from dflash_operator.models.body import FULL, Expected, in_layers

if TYPE_CHECKING:
    from dflash_operator.models.drafter import DrafterModel
    from dflash_operator.models.target import Target

_ASSISTANTS = {"Gemma4AssistantForCausalLM": (0, 21, 0), "Gemma4UnifiedAssistantForCausalLM": (0, 23, 0)}
# Before 0.30, vLLM splits the head over the stages too, which only these allow.
_SPLIT_OVER_STAGES = ("nemotron_h", "glm4_moe_lite", "glm_ocr")


def why_not_in(target: Target) -> str | None:
    """Say why a target has no MTP layer that works. One whose files cannot tell is taken to have one."""
    found = target.mtp_tensors()
    if target.repo.config is None:
        return None
    if not target.mtp_layers and not found:
        return "The target has no MTP layer: its config has no mtp_num_hidden_layers or num_nextn_predict_layers."
    if target.tensors is not None and not found:
        return f"The target's config declares {target.mtp_layers} MTP layer, but its weights have no mtp tensors."
    if any("markov_head" in name for name in found):
        return "The target's mtp tensors are those of a DSpark drafter, for the method dspark."
    parts = ("mtp.fc.", "mtp.layers.0.") if found and target.model_type.startswith("qwen3_") else ()
    lost = [f"{part}*" for part in parts if not any(name.startswith(part) for name in found)]
    return f"The target's MTP layer lacks its {' and '.join(lost)} tensors." if lost else None


def _is_a_head_alone(signs: Signs) -> bool:
    """Some heads are cut out of their target, and keep its config."""
    names = signs.tensors or ()
    has_head = any(re.search("mtp|nextn|eh_proj", name) for name in names)
    has_body = any(re.match(r"(language_model[.])?(model[.])?layers[.]0[.]", name) for name in names)
    return bool(re.search("MTP|NextN", signs.name)) or (signs.is_plain and has_head and not has_body)


def _assistant_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    """It has no projections for keys and values, since it reads the target's."""
    body, outer = drafter.body, drafter.target_hidden_size or 0
    width, widths = body.hidden_size or 0, ("hidden_size", "backbone_hidden_size")
    tensors = in_layers([_assistant_layer(drafter, kind) for kind in drafter.layer_types])
    return tensors | {
        "embed_tokens.weight": body.embeddings(),
        "norm.weight": body.norm(),
        "pre_projection.weight": Expected((width, 2 * outer), widths),
        "post_projection.weight": Expected((outer, width), widths),
    }


def _assistant_layer(drafter: DrafterModel, kind: str) -> dict[str, Expected]:
    body = drafter.body
    layer = {name: tensor for name, tensor in body.layer_tensors().items() if "self_attn" not in name}
    layer |= {f"{side}_feedforward_layernorm.weight": body.norm() for side in ("pre", "post")}
    key = "global_head_dim" if kind == FULL else "head_dim"
    # Newer configs give each layer's sizes elsewhere.
    if head := drafter.config.whole(body.prefix + key):
        queries, width, keys = (body.heads or 0) * head, body.hidden_size or 0, ("num_attention_heads", key)
        layer["self_attn.q_proj.weight"] = Expected((queries, width), keys)
        layer["self_attn.o_proj.weight"] = Expected((width, queries), keys)
    return layer


def _problems(use: Use, drafter: DrafterModel) -> Problems:
    target = use.target
    if drafter.kind is DrafterKind.GEMMA4_ASSISTANT and not target.model_type.startswith("gemma4"):
        yield (
            f"The drafter reads the KV cache of a Gemma 4 model, and the target is a {target.model_type}.",
            OWN_DRAFTER,
        )


def _refusals_on_vllm(use: Use) -> Problems:
    # A target on a claim is read in place, and its path is then the drafter's too.
    word = re.match("(?i)pvc://.*?(eagle-|eagle3|dflash|dspark)", use.target.repo.name)
    if word and use.drafter is None and use.release < (0, 34, 0):
        yield f"mtp from a path with {word[1]} in it, which it takes for the method", "Rename that, or use vLLM 0.34."
    # Of MiMo-V2's layers it uses only the first.
    layers = 0 if use.drafter or use.target.model_type.startswith("mimo_v2") else use.target.mtp_layers
    if use.tokens > layers > 1 and use.tokens % layers:
        fix = f"Set speculation.numSpeculativeTokens to {layers} or less, or to a multiple of it."
        yield f"{use.tokens} tokens with the target's {layers} MTP layers", fix


def _pipeline_on_vllm(target: Target, _drafter: DrafterModel | None) -> Release | None:
    return ALWAYS if target.model_type in _SPLIT_OVER_STAGES else (0, 30, 0)


METHOD = Method(
    name="mtp",
    usual_tokens=3,
    designs=(
        Design(
            DrafterKind.GEMMA4_ASSISTANT,
            recognises=lambda signs: signs.name in _ASSISTANTS,
            is_in=lambda names: "pre_projection.weight" in names and "post_projection.weight" in names,
            tensors=_assistant_tensors,
            may_have=re.compile(r"layer_scalar$|^masked_embedding[.]|self_attn[.][qo]_"),
            borrows=(),
        ),
    ),
    recognises=_is_a_head_alone,
    problems=_problems,
    is_in_target=lambda target: why_not_in(target) is None,
    engines={
        "vllm": Support("mtp", architectures=_ASSISTANTS, refusals=_refusals_on_vllm, pipeline_since=_pipeline_on_vllm),
        "sglang": Support(
            "NEXTN",
            options_for=chain,
            pipeline_since=lambda _target, drafter: None if drafter and drafter.kind else ALWAYS,
            pipeline_variable="SGLANG_ENABLE_PP_SPEC",
        ),
    },
)
