"""A DFlash drafter in PyTorch, with the tensor names of z-lab's format. Runs in vLLM's environment.

A block is the last verified token followed by mask tokens. The drafter fills in all the masks in one pass, attending
to the whole block and to the target's hidden states at every earlier position.
"""

import torch
from torch import nn
from torch.nn import functional


def rotate(heads, positions, theta):
    """Apply rotary position embedding to `heads`, shaped (heads, positions, head size)."""
    half = heads.shape[-1] // 2
    angles = positions[:, None] * theta ** (-torch.arange(half) / half)
    first, second = heads.split(half, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


class Attention(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.head_size, self.theta = config["head_dim"], config["rope_theta"]
        hidden = config["hidden_size"]
        self.q_proj = linear(hidden, config["num_attention_heads"] * self.head_size)
        self.k_proj = linear(hidden, config["num_key_value_heads"] * self.head_size)
        self.v_proj = linear(hidden, config["num_key_value_heads"] * self.head_size)
        self.o_proj = linear(config["num_attention_heads"] * self.head_size, hidden)
        self.q_norm = nn.RMSNorm(self.head_size, config["rms_norm_eps"])
        self.k_norm = nn.RMSNorm(self.head_size, config["rms_norm_eps"])

    def forward(self, blocks, context, positions, visible):
        sources = torch.cat([context, blocks])
        queries = rotate(self.q_norm(self.heads(self.q_proj(blocks))), positions[len(context) :], self.theta)
        keys = rotate(self.k_norm(self.heads(self.k_proj(sources))), positions, self.theta)
        values = self.heads(self.v_proj(sources))
        mixed = functional.scaled_dot_product_attention(
            queries[None], keys[None], values[None], attn_mask=visible, enable_gqa=True
        )
        return self.o_proj(mixed[0].transpose(0, 1).flatten(1))

    def heads(self, states):
        return states.unflatten(1, (-1, self.head_size)).transpose(0, 1)


class FeedForward(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.gate_proj = linear(config["hidden_size"], config["intermediate_size"])
        self.up_proj = linear(config["hidden_size"], config["intermediate_size"])
        self.down_proj = linear(config["intermediate_size"], config["hidden_size"])

    def forward(self, states):
        return self.down_proj(functional.silu(self.gate_proj(states)) * self.up_proj(states))


class Layer(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.input_layernorm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        self.self_attn = Attention(config)
        self.post_attention_layernorm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        self.mlp = FeedForward(config)

    def forward(self, blocks, context, positions, visible):
        blocks = blocks + self.self_attn(self.input_layernorm(blocks), context, positions, visible)
        return blocks + self.mlp(self.post_attention_layernorm(blocks))


class Drafter(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.block_size = config["block_size"]
        self.mask_token = config["dflash_config"]["mask_token_id"]
        hidden = config["hidden_size"]
        self.fc = linear(len(config["dflash_config"]["target_layer_ids"]) * hidden, hidden)
        self.hidden_norm = nn.RMSNorm(hidden, config["rms_norm_eps"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))
        self.norm = nn.RMSNorm(hidden, config["rms_norm_eps"])

    def forward(self, tokens, captures, starts, embeddings):
        """Draft one block at each of `starts` in one text. Returns states shaped (blocks, masks, hidden size)."""
        block_tokens = torch.full((len(starts), self.block_size), self.mask_token)
        block_tokens[:, 0] = tokens[starts]
        context_positions = torch.arange(len(captures))
        block_positions = (starts[:, None] + torch.arange(self.block_size)).flatten()
        positions = torch.cat([context_positions, block_positions])

        # The blocks are laid end to end; each sees only itself and the text before its start.
        own_start = starts.repeat_interleave(self.block_size)[:, None]
        visible = torch.cat([context_positions < own_start, own_start == own_start.T], dim=1)

        context = self.hidden_norm(self.fc(captures))
        blocks = embeddings[block_tokens.flatten()]
        for layer in self.layers:
            blocks = layer(blocks, context, positions, visible)
        return self.norm(blocks).unflatten(0, (-1, self.block_size))[:, 1:]
