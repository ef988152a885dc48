"""A tiny target and a drafter that fits it, as folders. A change to the config changes the tensors with it."""

import json
import math
import random
from pathlib import Path

VOCABULARY = 128
ORDINARY_TOKENS = 112
SPECIAL_TOKENS = 8

_BODY = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 4,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1_000_000,
    "hidden_act": "silu",
    "model_type": "qwen3",
    "dtype": "bfloat16",
    "tie_word_embeddings": False,
}
TARGET_CONFIG = _BODY | {"architectures": ["Qwen3ForCausalLM"], "num_hidden_layers": 8, "eos_token_id": ORDINARY_TOKENS}
DRAFTER_CONFIG = _BODY | {
    "architectures": ["DFlashDraftModel"],
    "num_hidden_layers": 2,
    "layer_types": ["full_attention", "full_attention"],
    "num_target_layers": 8,
    "block_size": 8,
    "dflash_config": {"target_layer_ids": [1, 3, 5], "mask_token_id": ORDINARY_TOKENS + SPECIAL_TOKENS},
}


def write_target(folder, **config_changes):
    """Changes merge into the config: a dict merges into a dict, and None removes a key."""
    config = changed(TARGET_CONFIG, config_changes)
    folder = write_model(folder, config, target_shapes(config))
    write_tokenizer(folder)
    return folder


def write_drafter(folder, **config_changes):
    config = changed(DRAFTER_CONFIG, config_changes)
    folder = write_model(folder, config, dflash_shapes(config, len(config["dflash_config"]["target_layer_ids"])))
    write_json(folder / "trained_as.json", config)
    return folder


def write_checkpoint(folder, step, sound=0.8):
    """The same drafter with other weights. `sound` is the chance that the stand-in engine accepts its next token."""
    folder = write_drafter(folder)
    shapes = dflash_shapes(DRAFTER_CONFIG, len(DRAFTER_CONFIG["dflash_config"]["target_layer_ids"]))
    write_safetensors(folder / "model.safetensors", shapes, seed=step)
    write_json(folder / "trained_as.json", DRAFTER_CONFIG | {"chances": {"sound": sound}})
    return folder


def changed(config, changes):
    result = dict(config)
    for key, value in changes.items():
        both_nest = isinstance(value, dict) and isinstance(config.get(key), dict)
        result[key] = changed(config[key], value) if both_nest else value
        if value is None:
            del result[key]
    return result


def write_model(folder, config, shapes):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", config)
    write_safetensors(folder / "model.safetensors", shapes, seed=json.dumps(config))
    return folder


def write_json(path, document):
    path.unlink(missing_ok=True)  # overwriting makes ext4 wait for the disk
    path.write_text(json.dumps(document, indent=2) + "\n")


def write_tokenizer(folder, ordinary=ORDINARY_TOKENS, special=SPECIAL_TOKENS):
    added = [{"id": ordinary + i, "content": f"<|control{i}|>", "special": True} for i in range(special)]
    model = {"type": "BPE", "vocab": {f"w{i}": i for i in range(ordinary)}, "merges": []}
    write_json(folder / "tokenizer.json", {"added_tokens": added, "model": model})
    write_json(folder / "tokenizer_config.json", {"chat_template": "{{ messages | map(attribute='content') | join }}"})


def write_safetensors(path, shapes, seed=""):
    """In bfloat16. Past a megabyte the file is sparse, so that it can have a real model's size."""
    entries, offset = {}, 0
    for name, shape in shapes.items():
        size = 2 * math.prod(shape)
        entries[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": [offset, offset + size]}
        offset += size
    header = json.dumps(entries).encode()
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header + random.Random(seed).randbytes(min(offset, 2**20)))
        file.truncate(8 + len(header) + offset)


def target_shapes(config):
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    shapes = {"model.embed_tokens.weight": (vocabulary, width), "model.norm.weight": (width,)}
    for layer in range(config["num_hidden_layers"]):
        shapes |= layer_shapes(f"model.layers.{layer}", config)
    for layer in range(config.get("mtp_num_hidden_layers", 0)):
        shapes |= {"mtp.fc.weight": (width, 2 * width)} | layer_shapes(f"mtp.layers.{layer}", config)
    return shapes if config.get("tie_word_embeddings") else shapes | {"lm_head.weight": (vocabulary, width)}


def dflash_shapes(body, captures):
    width = body["hidden_size"]
    shapes = {"fc.weight": (width, captures * width), "hidden_norm.weight": (width,), "norm.weight": (width,)}
    for layer in range(body["num_hidden_layers"]):
        shapes |= layer_shapes(f"layers.{layer}", body)
    return shapes


def layer_shapes(prefix, body):
    width, inner, head = body["hidden_size"], body["intermediate_size"], body["head_dim"]
    queries, keys = head * body["num_attention_heads"], head * body["num_key_value_heads"]
    return {
        f"{prefix}.input_layernorm.weight": (width,),
        f"{prefix}.self_attn.q_proj.weight": (queries, width),
        f"{prefix}.self_attn.q_norm.weight": (head,),
        f"{prefix}.self_attn.k_proj.weight": (keys, width),
        f"{prefix}.self_attn.k_norm.weight": (head,),
        f"{prefix}.self_attn.v_proj.weight": (keys, width),
        f"{prefix}.self_attn.o_proj.weight": (width, queries),
        f"{prefix}.post_attention_layernorm.weight": (width,),
        f"{prefix}.mlp.gate_proj.weight": (inner, width),
        f"{prefix}.mlp.up_proj.weight": (inner, width),
        f"{prefix}.mlp.down_proj.weight": (width, inner),
    }
