"""Tiny targets, and a drafter of each kind for them, built by hand so that nothing has to be trained.

A target's layers add nothing to its embeddings, and its head maps each token to the one STRIDE ids further on. Each
drafter computes the same from the last token, so an engine that runs it rightly accepts every draft. None makes use of
the target's hidden states, and their speed says nothing about real drafters.
"""

import json
import shutil

import numpy as np
from safetensors.numpy import save_file

STRIDE = 1009
VOCABULARY, WIDTH, HEADS, INNER = 49152, 128, 2, 64
HEAD_SIZE = WIDTH // HEADS
BODY = {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "head_dim": HEAD_SIZE,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")

EMBEDDINGS = np.random.default_rng(0).choice([-1.0, 1.0], (VOCABULARY, WIDTH))
HEAD = np.roll(EMBEDDINGS, STRIDE, axis=0)
ONES, SAME, NOTHING = np.ones(WIDTH), np.eye(WIDTH), np.zeros((WIDTH, WIDTH))
FIRST_HALF = np.hstack([SAME, NOTHING])
FEED_FORWARD = {
    "mlp.gate_proj.weight": np.zeros((INNER, WIDTH)),
    "mlp.up_proj.weight": np.zeros((INNER, WIDTH)),
    "mlp.down_proj.weight": np.zeros((WIDTH, INNER)),
}
IDLE_LAYER = {
    "input_layernorm.weight": ONES,
    "post_attention_layernorm.weight": ONES,
    **{f"self_attn.{part}_proj.weight": NOTHING for part in "qkvo"},
    **FEED_FORWARD,
}


def write(folder, config, tensors, tokenizer=None):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    arrays = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    save_file(arrays, folder / "model.safetensors", metadata={"format": "pt"})
    for name in TOKENIZER_FILES if tokenizer else ():
        shutil.copy(tokenizer / name, folder)
    return folder


def under(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def stack(layer, depth):
    tensors = {"model.embed_tokens.weight": EMBEDDINGS, "model.norm.weight": ONES, "lm_head.weight": HEAD}
    for index in range(depth):
        tensors |= under(f"model.layers.{index}.", layer)
    return tensors


def llama_config(depth):
    return BODY | {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": depth}


def llama(depth=8):
    return llama_config(depth), stack(IDLE_LAYER, depth)


def eagle():
    layer = {name: tensor for name, tensor in IDLE_LAYER.items() if name != "input_layernorm.weight"}
    return llama_config(1), {"fc.weight": FIRST_HALF, **under("layers.0.", layer)}


def eagle3():
    """Named as the EAGLE authors name theirs. The token reaches the head by attending to itself."""
    layer = IDLE_LAYER | {f"self_attn.{part}_proj.weight": 2 * FIRST_HALF for part in "qkv"}
    layer |= {"self_attn.o_proj.weight": SAME, "hidden_norm.weight": ONES}
    tensors = {"fc.weight": np.zeros((WIDTH, 3 * WIDTH)), "norm.weight": ONES, "lm_head.weight": HEAD}
    return llama_config(1) | {"draft_vocab_size": VOCABULARY, "norm_before_residual": True}, tensors | under(
        "midlayer.", layer
    )


def ernie_with_mtp():
    """A target with an MTP layer of its own. Of the architectures that have one, this needs the fewest tensors."""
    config = llama_config(2) | {
        "architectures": ["Ernie4_5_MoeForCausalLM"],
        "model_type": "ernie4_5_moe",
        "num_nextn_predict_layers": 1,
        "moe_layer_start_index": 2,
        "moe_layer_end_index": 2,
        "use_bias": False,
    }
    head = {"mtp_emb_norm.0.weight": ONES, "mtp_hidden_norm.0.weight": ONES, "mtp_linear_proj.0.weight": FIRST_HALF}
    return config, stack(IDLE_LAYER, 2) | under("model.", head) | under("model.mtp_block.0.", IDLE_LAYER)


GEMMA_LAYERS = ["sliding_attention", "full_attention"]
GEMMA_BODY = {key: value for key, value in BODY.items() if key != "rope_theta"} | {
    "model_type": "gemma4_text",
    "num_hidden_layers": 2,
    "layer_types": GEMMA_LAYERS,
    "sliding_window": 128,
    "rope_parameters": {kind: {"rope_type": "default", "rope_theta": 1e4} for kind in GEMMA_LAYERS},
    "global_head_dim": HEAD_SIZE,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": 0,
}
GEMMA_LAYER = IDLE_LAYER | {
    "pre_feedforward_layernorm.weight": ONES,
    "post_feedforward_layernorm.weight": ONES,
    "self_attn.q_norm.weight": np.ones(HEAD_SIZE),
    "self_attn.k_norm.weight": np.ones(HEAD_SIZE),
    "layer_scalar": np.ones(1),
}


def gemma4():
    return GEMMA_BODY | {"architectures": ["Gemma4ForCausalLM"]}, stack(GEMMA_LAYER, 2)


def gemma4_assistant():
    """It reads the target's keys and values, and its embeddings serve only as its head."""
    config = {
        "architectures": ["Gemma4AssistantForCausalLM"],
        "model_type": "gemma4_assistant",
        "backbone_hidden_size": WIDTH,
        "tie_word_embeddings": True,
        "text_config": GEMMA_BODY | {"tie_word_embeddings": True, "num_kv_shared_layers": 2},
    }
    layer = {name: tensor for name, tensor in GEMMA_LAYER.items() if ".k_" not in name and ".v_" not in name}
    tensors = stack(layer, 2)
    tensors["model.embed_tokens.weight"] = tensors.pop("lm_head.weight")
    return config, tensors | {"pre_projection.weight": FIRST_HALF, "post_projection.weight": SAME}
