"""The tensors that a drafter's config requires. An engine silently leaves a missing one at random values."""

from dflash_operator.models.body import Expected
from dflash_operator.models.drafter import DrafterKind, DrafterModel

_EAGLE3_CAPTURES = 3


def captures(drafter: DrafterModel) -> int | None:
    """How many hidden states of the target the engine will pass."""
    if drafter.layer_ids:
        return len(drafter.layer_ids)
    if drafter.kind is DrafterKind.EAGLE3:
        return drafter.config.whole("num_aux_hidden_states") or _EAGLE3_CAPTURES
    return None


def required_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    """Return the tensors that must exist, or none if the config is of an unknown kind or too broken."""
    body = drafter.body
    if not (drafter.kind and body.layers and body.vocab_size and body.layer_tensors()):
        return {}
    tensors = _eagle3_tensors(drafter) if drafter.kind is DrafterKind.EAGLE3 else _dflash_tensors(drafter)
    tensors["norm.weight"] = body.norm()
    if _takes_captures(drafter):
        # A wrong number of layer ids has a rule of its own, so here the weights are believed.
        columns = (drafter.captures_in_weights or captures(drafter) or 1) * (drafter.target_hidden_size or 0)
        tensors["fc.weight"] = Expected((body.hidden_size or 0, columns), ("hidden_size", "target_hidden_size"))
    if (drafter.draft_vocab_size or 0) < body.vocab_size:
        optional = optional_tensors(drafter)
        tensors |= {name: optional[name] for name in ("lm_head.weight", "d2t")}
    return tensors


def optional_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    """Return the tensors that a drafter may omit, in which case the engine uses the target's."""
    body, vocabulary = drafter.body, drafter.draft_vocab_size or 0
    return {
        "embed_tokens.weight": body.embeddings(),
        "lm_head.weight": Expected((vocabulary, body.hidden_size or 0), ("draft_vocab_size", "hidden_size")),
        "d2t": Expected((vocabulary,), ("draft_vocab_size",)),
        "t2d": Expected((body.vocab_size or 0,), ("vocab_size",)),
    }


def _takes_captures(drafter: DrafterModel) -> bool:
    keys = (*drafter.keys_of("use_aux_hidden_state"), "eagle_config.use_aux_hidden_state")
    return drafter.config.flag(*keys) is not False


def _dflash_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    body = drafter.body
    head_norm = Expected((body.head_dim or 0,), ("head_dim",))
    layer = body.layer_tensors() | {"self_attn.q_norm.weight": head_norm, "self_attn.k_norm.weight": head_norm}
    if body.attention_bias:
        layer |= _biases(layer, "qkvo")
    tensors = {"hidden_norm.weight": body.norm()}
    if drafter.kind is DrafterKind.DFLASH2:
        layer |= _convolutions(drafter)
        tensors |= _selector(drafter)
    return tensors | {f"layers.{i}.{name}": tensor for i in range(body.layers or 0) for name, tensor in layer.items()}


def _convolutions(drafter: DrafterModel) -> dict[str, Expected]:
    taps, group, width = drafter.conv_taps, drafter.conv_group_size, drafter.body.hidden_size
    if not (taps and group and width):
        return {}
    parts = {
        "base_kernel": Expected((2, taps, width), ("conv_kernel_size", "hidden_size")),
        "kernel_projection.weight": Expected(
            (2 * taps * width // group, width), ("conv_kernel_size", "conv_group_size", "hidden_size")
        ),
    }
    return {f"{conv}.{name}": tensor for conv in ("attention_conv", "mlp_conv") for name, tensor in parts.items()}


def _selector(drafter: DrafterModel) -> dict[str, Expected]:
    if not (rank := drafter.selector_rank):
        return {}
    codebook = Expected((drafter.body.vocab_size or 0, rank), ("vocab_size", "selector_rank"))
    projection = Expected((rank, drafter.body.hidden_size or 0), ("selector_rank", "hidden_size"))
    return {
        "candidate_selector.predecessor_codebook": codebook,
        "candidate_selector.successor_codebook": codebook,
        "candidate_selector.hidden_projection.weight": projection,
    }


def _eagle3_tensors(drafter: DrafterModel) -> dict[str, Expected]:
    body = drafter.body
    tensors: dict[str, Expected] = {}
    for index in range(body.layers or 0):
        # The first layer attends over the token's embedding and the hidden state, side by side.
        layer = body.layer_tensors(attention_inputs=1 if index else 2)
        if body.attention_bias:
            layer |= _biases(layer, "qkv")
        tensors |= {f"layers.{index}.{name}": tensor for name, tensor in layer.items()}
    return tensors | {"layers.0.hidden_norm.weight": body.norm()}


def _biases(layer: dict[str, Expected], projections: str) -> dict[str, Expected]:
    return {
        f"self_attn.{p}_proj.bias": Expected(layer[f"self_attn.{p}_proj.weight"].shape[:1], ("attention_bias",))
        for p in projections
    }
