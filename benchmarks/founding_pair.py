"""Sparse folders with the sizes and shapes of Qwen3.6-27B and its DFlash drafter: 59 GB that take 20 MB of disk."""

import json
import math
from pathlib import Path
from typing import Any

from testbed.standins import repos

TARGET_BYTES = 55_562_855_904
_WIDTH, _INNER, _VOCABULARY, _LAYERS, _SHARDS = 5120, 17408, 248_320, 64, 15
_ORDINARY_TOKENS = 248_044

_SIZES = {
    "hidden_size": _WIDTH,
    "intermediate_size": _INNER,
    "vocab_size": _VOCABULARY,
    "max_position_embeddings": 262_144,
    "rope_theta": 10_000_000,
}
_TEXT: dict[str, Any] = _SIZES | {
    "num_hidden_layers": _LAYERS,
    "num_attention_heads": 24,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "full_attention_interval": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 48,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "mamba_ssm_dtype": "float32",
    "mtp_num_hidden_layers": 1,
    "dtype": "bfloat16",
}


def write_drafter(folder: Path) -> Path:
    return repos.write_drafter(
        folder,
        **_SIZES,
        num_hidden_layers=5,
        num_attention_heads=32,
        num_key_value_heads=8,
        head_dim=128,
        layer_types=["sliding_attention"] * 4 + ["full_attention"],
        use_sliding_window=True,
        sliding_window=2048,
        num_target_layers=_LAYERS,
        block_size=16,
        dflash_config={"target_layer_ids": [1, 16, 31, 46, 61], "mask_token_id": 248_070},
    )


def write_target(folder: Path, *, full_tokenizer: bool = True) -> Path:
    folder.mkdir(parents=True)
    config = {"architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5", "text_config": _TEXT}
    repos.write_json(folder / "config.json", config)
    repos.write_tokenizer(folder)
    if full_tokenizer:
        _write_tokenizer(folder / "tokenizer.json")
    tensors, index = list(_target_shapes().items()), {}
    for number in range(_SHARDS):
        name, shapes = f"model-{number + 1:05}-of-{_SHARDS:05}.safetensors", dict(tensors[number::_SHARDS])
        repos.write_safetensors(folder / name, shapes)
        index |= dict.fromkeys(shapes, name)
    repos.write_json(folder / "model.safetensors.index.json", {"weight_map": index})
    return folder


def _target_shapes() -> dict[str, tuple[int, ...]]:
    shapes = {
        "model.language_model.embed_tokens.weight": (_VOCABULARY, _WIDTH),
        "model.language_model.norm.weight": (_WIDTH,),
        "lm_head.weight": (_VOCABULARY, _WIDTH),
        "mtp.fc.weight": (_WIDTH, 2 * _WIDTH),
    } | repos.layer_shapes("mtp.layers.0", _TEXT)
    for layer in range(_LAYERS):
        shapes |= repos.layer_shapes(f"model.language_model.layers.{layer}", _TEXT)
    # The vision tower and the linear layers' larger projections, as 500 tensors of the right total size.
    rest = TARGET_BYTES // 2 - sum(map(math.prod, shapes.values()))
    return shapes | {f"model.visual.part{i}.weight": (rest // 500 + (i < rest % 500),) for i in range(500)}


def _write_tokenizer(path: Path) -> None:
    """Write a tokenizer of the real one's size, since parsing it is most of a check's work."""
    vocabulary = {f"Ġtoken{i}": i for i in range(_ORDINARY_TOKENS)}
    merges = [f"Ġtok en{i}" for i in range(_ORDINARY_TOKENS - 256)]
    added = [{"id": _ORDINARY_TOKENS + i, "content": f"<|control{i}|>", "special": True} for i in range(33)]
    document = {"added_tokens": added, "model": {"type": "BPE", "vocab": vocabulary, "merges": merges}}
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False), encoding="utf-8")
