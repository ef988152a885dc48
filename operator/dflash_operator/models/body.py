"""The stack of transformer layers that targets and drafters both have, and the tensors of one layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dflash_operator.models.config import Config
from dflash_operator.models.limits import MAX_LAYERS
from dflash_operator.models.safetensors import Shape

SLIDING = "sliding_attention"
FULL = "full_attention"
LINEAR = "linear_attention"


@dataclass(frozen=True)
class Expected:
    shape: Shape
    keys: tuple[str, ...]
    """The config keys that give the shape."""


class Body:
    """The layer sizes in a config. A value is None if the config omits it and it has no default."""

    def __init__(self, config: Config, prefix: str, defaults: Mapping[str, int]) -> None:
        def whole(key: str, **bounds: int) -> int | None:
            return config.whole(prefix + key, **bounds) if config.key(prefix + key) else defaults.get(key)

        self.prefix = prefix
        self.hidden_size = whole("hidden_size")
        self.layers = whole("num_hidden_layers", most=MAX_LAYERS)
        self.vocab_size = whole("vocab_size")
        self.intermediate_size = whole("intermediate_size")
        self.heads = whole("num_attention_heads")
        self.kv_heads = whole("num_key_value_heads") or self.heads
        self.head_dim = whole("head_dim") or (
            self.hidden_size // self.heads if self.hidden_size and self.heads else None
        )
        self.context = whole("max_position_embeddings")
        self.layer_types = config.texts(f"{prefix}layer_types")
        self.attention_bias = bool(config.flag(f"{prefix}attention_bias"))

    def layer_tensors(self, attention_inputs: int = 1) -> dict[str, Expected]:
        """Return one layer's expected tensors by name, or none if the config lacks a size."""
        width, inner, head = self.hidden_size, self.intermediate_size, self.head_dim
        if not (width and inner and head and self.heads and self.kv_heads):
            return {}
        queries, keys, source = self.heads * head, self.kv_heads * head, attention_inputs * width
        by_heads = ("num_attention_heads", "head_dim", "hidden_size")
        by_kv_heads = ("num_key_value_heads", "head_dim", "hidden_size")
        by_inner = ("intermediate_size", "hidden_size")
        return {
            "input_layernorm.weight": self.norm(),
            "self_attn.q_proj.weight": Expected((queries, source), by_heads),
            "self_attn.k_proj.weight": Expected((keys, source), by_kv_heads),
            "self_attn.v_proj.weight": Expected((keys, source), by_kv_heads),
            "self_attn.o_proj.weight": Expected((width, queries), by_heads),
            "post_attention_layernorm.weight": self.norm(),
            "mlp.gate_proj.weight": Expected((inner, width), by_inner),
            "mlp.up_proj.weight": Expected((inner, width), by_inner),
            "mlp.down_proj.weight": Expected((width, inner), by_inner),
        }

    def norm(self) -> Expected:
        return Expected((self.hidden_size or 0,), ("hidden_size",))

    def embeddings(self) -> Expected:
        return Expected((self.vocab_size or 0, self.hidden_size or 0), ("vocab_size", "hidden_size"))


def biases(layer: Mapping[str, Expected], projections: str) -> dict[str, Expected]:
    """Return the biases of a layer's attention, for projections given by their letters."""
    return {
        f"self_attn.{p}_proj.bias": Expected(layer[f"self_attn.{p}_proj.weight"].shape[:1], ("attention_bias",))
        for p in projections
    }


def in_layers(layers: Sequence[Mapping[str, Expected]]) -> dict[str, Expected]:
    return {f"layers.{index}.{name}": tensor for index, layer in enumerate(layers) for name, tensor in layer.items()}
