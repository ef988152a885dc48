"""What the drafters that read several of the target's layers have in common: DFlash, DSpark and EAGLE3."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dflash_operator.api.engine import Release
from dflash_operator.methods.base import Problems, Use
from dflash_operator.models.body import Expected

if TYPE_CHECKING:
    from dflash_operator.models.drafter import DrafterModel
    from dflash_operator.models.target import Target

_WITHOUT_CAPTURES = ("gemma3", "glm4_moe", "mixtral")
# vLLM passes captured states between pipeline stages only in some models. These are the common ones that lack it.
_NEVER = "deepseek_v3 glm4_moe kimi_k2 minimax_m2 nemotron_h qwen3_5 qwen3_5_moe qwen3_moe qwen3_next"
_PIPELINE_SINCE: dict[str, Release | None] = dict.fromkeys(_NEVER.split()) | {
    "gemma4": (0, 35, 0),
    "gpt_oss": (0, 35, 0),
}


def refusals_on_vllm(use: Use) -> Problems:
    if (family := use.target.model_type) in _WITHOUT_CAPTURES and use.flags.get("--model-impl") != "transformers":
        yield f"this method on a {family} target, whose layers it cannot read", "Use another method, such as ngram."


def pipeline_on_vllm(target: Target, _drafter: DrafterModel | None) -> Release | None:
    return _PIPELINE_SINCE.get(target.model_type, (0, 30, 0))


def outer_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    """Return the tensors around the layers: the last norm, what joins the captures, and a reduced vocabulary's."""
    body = drafter.body
    tensors = {"norm.weight": body.norm()}
    if drafter.config.flag(*drafter.keys_of("use_aux_hidden_state"), "eagle_config.use_aux_hidden_state") is not False:
        # A wrong number of layer ids has a rule of its own, so here the weights are believed.
        columns = (drafter.captures_in_weights or drafter.captures or 1) * (drafter.target_hidden_size or 0)
        tensors["fc.weight"] = Expected((body.hidden_size or 0, columns), ("hidden_size", "target_hidden_size"))
    if (drafter.draft_vocab_size or 0) < (body.vocab_size or 0):
        tensors |= {name: drafter.vocabulary_tensors()[name] for name in ("lm_head.weight", "d2t")}
    return tensors
