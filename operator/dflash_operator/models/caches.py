"""What a model's layers keep for each request: a KV cache, a recurrent state, or nothing. The shapes are vLLM's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dflash_operator.models.body import FULL, LINEAR, SLIDING, Body
from dflash_operator.models.config import Config
from dflash_operator.models.layer_kinds import (
    CHUNKED,
    HYBRID,
    STATELESS,
    blocks_of,
    family_of,
    layer_kinds,
    section_of,
)


@dataclass(frozen=True)
class KvCache:
    heads: int
    values_a_head: float
    """For one token, keys and values together."""
    window: int | None = None
    """The most tokens that it keeps."""


@dataclass(frozen=True)
class RecurrentState:
    values: int
    is_float32: bool = False
    channels: int = 0
    taps: int = 0
    """The length of the convolution, whose last inputs are kept for each channel."""


Cache = KvCache | RecurrentState


class Caches:
    def __init__(self, config: Config, body: Body) -> None:
        self._section, self._body = section_of(config, body), body

    def of_all_layers(self) -> Iterator[Cache]:
        section = self._section
        kinds, blocks, state = layer_kinds(section, self._body.layers or 0), blocks_of(section), self._state()
        ratios = section.wholes("compress_ratios") or ()
        # Gemma's last layers read the cache of earlier ones.
        for layer, kind in enumerate(kinds[: max(0, len(kinds) - self._size("num_kv_shared_layers"))]):
            if kind in (LINEAR, HYBRID):
                yield state
            if kind not in (LINEAR, STATELESS):
                yield self._kv_cache(kind, blocks[layer] if layer < len(blocks) else self._changes_for(layer))
            if layer < len(ratios) and ratios[layer] > 1:
                yield KvCache(1, (self._body.head_dim or 0) / ratios[layer])

    def of_an_added_layer(self) -> KvCache:
        """Return the cache of an MTP layer or a drafter's layer. A drafter's window is ignored, as by some engines."""
        return self._kv_cache(FULL, Config({}))

    def _kv_cache(self, kind: str, changes: Config) -> KvCache:
        size, body = self._size, self._body
        window = {SLIDING: size("sliding_window", "sliding_window_size"), CHUNKED: size("attention_chunk_size")}.get(
            kind
        )
        if self._section.key("compress_ratios"):  # DeepSeek V4 keeps a window whole, and the rest compressed
            return KvCache(1, body.head_dim or 0, size("sliding_window") or None)
        if rank := size("kv_lora_rank"):  # MLA keeps one latent vector for all heads
            return KvCache(1, rank + size("qk_rope_head_dim"), window or None)
        heads = size("num_key_value_heads", "num_kv_heads", "num_attention_groups") or body.kv_heads or 0
        key_dim, value_dim = size("head_dim", "attention_head_dim") or body.head_dim or 0, size("v_head_dim")
        if kind == SLIDING:  # MiMo
            heads, key_dim = size("swa_num_key_value_heads") or heads, size("swa_head_dim") or key_dim
            value_dim = size("swa_v_head_dim") or value_dim
        else:  # Gemma 4
            key_dim = size("global_head_dim") or key_dim
            if self._section.flag("attention_k_eq_v") is not False:
                heads = size("num_global_key_value_heads") or heads
        if group := changes.whole("attention.n_heads_in_group"):
            heads = (body.heads or 0) // group
        heads, key_dim = changes.whole("num_key_value_heads") or heads, changes.whole("head_dim") or key_dim
        return KvCache(heads, key_dim + (value_dim or key_dim), window or None)

    def _changes_for(self, layer: int) -> Config:
        """Read a layer's entry in `per_layer_config`, whose keys are padded with zeros."""
        entries = (self._section.raw(f"per_layer_config.{layer:0{digits}}") for digits in (1, 2, 3))
        return Config(next(filter(None, entries), {}))

    def _state(self) -> RecurrentState:
        state = self._gated_delta_net() or self._kda() or self._mamba() or self._short_conv() or self._lightning()
        dtype = self._section.text("mamba_ssm_dtype", "mamba_ssm_cache_dtype")
        return replace(state, is_float32=dtype == "float32") if dtype else state

    def _gated_delta_net(self) -> RecurrentState | None:
        """Qwen3-Next, Qwen3.5 and OLMo Hybrid."""
        size = self._size
        values, key_dim = size("linear_num_value_heads") * size("linear_value_head_dim"), size("linear_key_head_dim")
        channels = 2 * size("linear_num_key_heads") * key_dim + values
        return RecurrentState(values * key_dim, False, channels, size("linear_conv_kernel_dim")) if values else None

    def _kda(self) -> RecurrentState | None:
        """Kimi's delta attention, which GLM and Ling also use."""
        size = self._size
        taps = size("linear_attn_config.short_conv_kernel_size", "linear_conv_kernel_dim", "short_conv_kernel_size")
        heads = size("linear_attn_config.num_heads", "linear_num_heads", "num_attention_heads")
        dim = size("linear_attn_config.head_dim", "linear_head_dim", "head_dim")
        return RecurrentState(heads * dim * dim, True, 3 * heads * dim, taps) if taps else None

    def _mamba(self) -> RecurrentState | None:
        size = self._size
        if not (dim := size("ssm_state_size", "mamba_d_state", "state_size")):
            return None
        inner = (
            size("mamba_num_heads") * size("mamba_head_dim")
            or size("mamba_d_ssm")
            or size("mamba_expand", "expand") * size("hidden_size")
        )
        channels = inner + 2 * size("n_groups", "mamba_n_groups", "mamba_ngroups") * dim  # Mamba 1 has no groups
        is_float32 = family_of(self._section).startswith("nemotron_h")
        return RecurrentState(inner * dim, is_float32, channels, size("conv_kernel", "mamba_d_conv"))

    def _short_conv(self) -> RecurrentState | None:
        """LFM2."""
        taps = self._size("conv_L_cache")
        return RecurrentState(0, False, self._size("conv_dim", "hidden_size"), taps) if taps else None

    def _lightning(self) -> RecurrentState:
        """Plain linear attention, as in MiniMax and Ling."""
        return RecurrentState((self._body.heads or 0) * (self._body.head_dim or 0) ** 2)

    def _size(self, *keys: str) -> int:
        return self._section.whole(*keys) or 0
