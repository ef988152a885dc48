"""Three tiny drafters for SmolLM2-135M, each given as changes to the config of the demo's drafter."""

from pathlib import Path

from testbed.real_engine.models import ensure_drafter

CHANGES = {
    "usual": {},
    # The formula gives [1, 10, 18, 27].
    "early": {
        "dflash_config": {"target_layer_ids": [5, 8, 12, 15], "mask_token_id": 7},
        "block_size": 12,
        "rope_theta": 10_000_000,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "head_dim": 96,
    },
    # The formula gives [1, 27], and this mask token is a piece of ordinary text.
    "late": {
        "dflash_config": {"target_layer_ids": [17, 22], "mask_token_id": 41_234},
        "block_size": 5,
        "rope_theta": 10_000,
        "num_hidden_layers": 3,
        "layer_types": ["full_attention"] * 3,
        "num_attention_heads": 12,
        "num_key_value_heads": 6,
        "head_dim": 32,
        "intermediate_size": 512,
    },
}


def ensure_changed_drafter(target: Path, name: str) -> Path:
    return ensure_drafter(target, print, **CHANGES[name])
