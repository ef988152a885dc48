"""Which layers of a model have attention, and which a recurrent state. Each family of models spells it its own way."""

from collections.abc import Callable, Iterable

from dflash_operator.models.body import FULL, LINEAR, SLIDING, Body
from dflash_operator.models.config import Config
from dflash_operator.models.limits import MAX_LAYERS

CHUNKED = "chunked_attention"
HYBRID = "hybrid"
"""Full attention and a recurrent state in one layer."""
STATELESS = "mlp"

_BY_NAME = {
    **{kind: kind for kind in (SLIDING, CHUNKED, HYBRID)},
    **dict.fromkeys((LINEAR, "mamba", "conv"), LINEAR),
    **dict.fromkeys(("mlp", "moe"), STATELESS),
}
_BY_LETTER = {"*": FULL, "M": LINEAR, "L": SLIDING, "G": FULL}
_ALL_ALIKE = {"falcon_h1": HYBRID, "mamba": LINEAR, "mamba2": LINEAR, "falcon_mamba": LINEAR}
# One layer in so many has full attention. The config classes of the transformers library fill these in.
_USUAL_LINEAR_PERIOD = {"qwen3_next": 4, "qwen3_5": 4, "qwen3_5_moe": 4}
_USUAL_SLIDING_PERIOD = {"gemma2": 2, "gpt_oss": 2, "gemma3": 6, "gemma3n": 5, "gemma4": 6, "cohere2": 4, "exaone4": 4}


def section_of(config: Config, body: Body) -> Config:
    """Return the language model's keys. Families give one key different types, so none is reported as invalid."""
    return Config(config.raw(body.prefix.removesuffix(".")) if body.prefix else config.document)


def family_of(section: Config) -> str:
    return (section.text("model_type") or "").removesuffix("_text")


def layer_kinds(section: Config, layers: int) -> tuple[str, ...]:
    """Return each layer's kind. A kind of attention that is not known counts as full."""
    if listed := tuple(_listed(section)):
        return listed[: layers or MAX_LAYERS]  # some lists go on with the MTP layers
    return tuple(map(_recurrent_rule(section) or _attention_rule(section), range(layers)))


def _listed(section: Config) -> Iterable[str]:
    if names := section.texts("layer_types", "layers_block_type"):
        return (_BY_NAME.get(name, FULL) for name in names)
    if letters := section.text("hybrid_override_pattern"):  # Nemotron-H
        return (_BY_LETTER.get(letter, STATELESS) for letter in letters[:MAX_LAYERS])
    if flags := section.wholes("attn_type_list"):  # MiniMax
        return (FULL if flag else LINEAR for flag in flags)
    if flags := section.wholes("hybrid_layer_pattern"):  # MiMo
        return (SLIDING if flag else FULL for flag in flags)
    return (STATELESS if block.flag("attention.no_op") else FULL for block in blocks_of(section))


def blocks_of(section: Config) -> list[Config]:
    """Return each layer's own config, in a model that was pruned by an architecture search (DeciLM)."""
    blocks = section.raw("block_configs")
    return [Config(block) for block in blocks[:MAX_LAYERS]] if isinstance(blocks, list) else []


def _recurrent_rule(section: Config) -> Callable[[int], str] | None:
    family = family_of(section)
    if family in _ALL_ALIKE:
        return lambda _: _ALL_ALIKE[family]
    if linear := set(section.wholes("linear_attn_config.kda_layers") or ()):  # Kimi counts from 1, and GLM from 0
        return lambda layer: LINEAR if layer + (0 not in linear) in linear else FULL
    if full := set(section.wholes("attn_layer_indices", "full_attn_idxs") or ()):  # Bamba, LFM2
        return lambda layer: FULL if layer in full else LINEAR
    if period := section.whole("attn_layer_period"):  # Jamba
        return _full_every(period, LINEAR, first=section.whole("attn_layer_offset", least=0))
    period = section.whole("full_attention_interval", "layer_group_size") or _USUAL_LINEAR_PERIOD.get(family)
    return _full_every(period, LINEAR) if period else None


def _attention_rule(section: Config) -> Callable[[int], str]:
    if section.whole("attention_chunk_size"):  # Llama 4
        return _full_every(section.whole("no_rope_layer_interval") or 4, CHUNKED)
    # Qwen's configs give a window that they do not use.
    if not section.whole("sliding_window") or section.key("use_sliding_window", "max_window_layers"):
        return lambda _: FULL
    if letters := section.text("sliding_window_pattern"):  # EXAONE
        return lambda layer: _BY_LETTER.get(letters[layer % len(letters)], FULL)
    period = section.whole("sliding_window_pattern") or _USUAL_SLIDING_PERIOD.get(family_of(section))
    return _full_every(period, SLIDING) if period else lambda _: SLIDING


def _full_every(period: int, others: str, first: int | None = None) -> Callable[[int], str]:
    return lambda layer: FULL if layer % period == (period - 1 if first is None else first) else others
