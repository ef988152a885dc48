"""A DFlash drafter's forward pass, as vLLM runs it, with the settings left open.

A block is the last verified token followed by mask tokens. The drafter fills in all the masks at once, attending to
its block and to the target's hidden states at the positions before it.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from dflash_operator.recover.blocks import Pack
from dflash_operator.recover.settings import Settings
from dflash_operator.recover.shapes import Shapes

MASK_EMBEDDING = "mask_embedding"


class Network:
    def __init__(self, shapes: Shapes, weights: Mapping[str, Tensor], embeddings: Tensor, head: Tensor) -> None:
        """Use the target's embeddings and head if the drafter has none of its own."""
        self.shapes, self.weights = shapes, weights
        self.device = weights["fc.weight"].device
        self.embeddings = weights.get("embed_tokens.weight", embeddings).to(self.device)
        self.head = weights.get("lm_head.weight", head).to(self.device)
        self.head_tokens = torch.arange(len(self.head), device=self.device) + weights.get("d2t", 0)
        """The token that each row of the head stands for."""

    def draft(self, pack: Pack, settings: Settings) -> Tensor:
        """Return the hidden states that go into the head, shaped (blocks, masks, width)."""
        captures = pack.captures(settings.layer_ids).to(self.device)
        context = self._norm("hidden_norm", self._linear("fc", captures), settings)
        layout = _Layout(pack, settings, self.shapes.head_dim, self.device)
        states = self._embed(pack, settings).flatten(0, 1)
        for index in range(self.shapes.layers):
            layer = f"layers.{index}"
            normed = self._norm(f"{layer}.input_layernorm", states, settings)
            states = states + self._attend(index, normed, context, layout)
            normed = self._norm(f"{layer}.post_attention_layernorm", states, settings)
            gate, up = (self._linear(f"{layer}.mlp.{part}_proj", normed) for part in ("gate", "up"))
            states = states + self._linear(f"{layer}.mlp.down_proj", functional.silu(gate) * up)
        return torch.unflatten(self._norm("norm", states, settings), 0, (-1, settings.block_size))[:, 1:]

    def _embed(self, pack: Pack, settings: Settings) -> Tensor:
        anchors = self.embeddings[pack.truth(1).to(self.device)]
        mask = self.weights.get(MASK_EMBEDDING, self.embeddings[settings.mask_token])
        return torch.cat([anchors, mask.expand(len(anchors), settings.block_size - 1, -1)], dim=1)

    def _attend(self, index: int, blocks: Tensor, context: Tensor, layout: "_Layout") -> Tensor:
        name, sources = f"layers.{index}.self_attn", torch.cat([context, blocks])

        def heads(part: str, states: Tensor) -> Tensor:
            projected = self._linear(f"{name}.{part}_proj", states)
            return projected.view(len(states), -1, self.shapes.head_dim).transpose(0, 1)

        queries = layout.rotate(self._norm(f"{name}.q_norm", heads("q", blocks), layout.settings))
        keys = layout.rotate(self._norm(f"{name}.k_norm", heads("k", sources), layout.settings))
        mixed = functional.scaled_dot_product_attention(
            queries[None], keys[None], heads("v", sources)[None], attn_mask=layout.visible(index), enable_gqa=True
        )
        return self._linear(f"{name}.o_proj", mixed[0].transpose(0, 1).flatten(1))

    def _linear(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(states, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def _norm(self, name: str, states: Tensor, settings: Settings) -> Tensor:
        return functional.rms_norm(states, states.shape[-1:], self.weights[f"{name}.weight"], settings.norm_epsilon)


class _Layout:
    """Where each token of a pack stands, and what it may attend to. The blocks' tokens come last."""

    def __init__(self, pack: Pack, settings: Settings, head_dim: int, device: torch.device) -> None:
        self.settings = settings
        context_text, context_position = (part.to(device) for part in pack.context)
        text, start = (part.to(device).repeat_interleave(settings.block_size)[:, None] for part in pack.starts)
        position = start + torch.arange(len(start), device=device)[:, None] % settings.block_size
        positions = torch.cat([context_position, position[:, 0]])

        text_before = (context_text == text) & (context_position < start)
        own_block = (text == text.T) & (start == start.T)
        self._in_reach = torch.cat([text_before, own_block], dim=1)
        self._distance = position - positions

        pairs = int(head_dim * settings.rotary_share) // 2
        angles = positions[:, None] * float(settings.rope_theta) ** (-torch.arange(pairs, device=device) / pairs)
        self._cos, self._sin = angles.cos(), angles.sin()

    def visible(self, layer: int) -> Tensor:
        visible = self._in_reach
        if self.settings.is_causal(layer):
            visible = visible & (self._distance >= 0)
        if layer in self.settings.sliding_layers:
            visible = visible & (self._distance.abs() < self.settings.window)
        return visible

    def rotate(self, heads: Tensor) -> Tensor:
        """Rotary position embedding, for as many of the last tokens as `heads` has."""
        cos, sin = (part[-heads.shape[1] :].to(heads.dtype) for part in (self._cos, self._sin))
        pairs = cos.shape[1]
        first, second, rest = heads[..., :pairs], heads[..., pairs : 2 * pairs], heads[..., 2 * pairs :]
        return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)
