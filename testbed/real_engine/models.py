"""The demo's models: a small target from the hub, and a DFlash drafter trained for it here."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

from testbed.cache import cache_entry
from testbed.real_engine.install import ensure_vllm
from testbed.real_engine.prompts import REPLY_TOKENS, TRAINED_PROMPTS, UNFAMILIAR_PROMPTS
from testbed.real_engine.steps import SetupError, fingerprint, run_logged, start_afresh
from testbed.standins.repos import changed

HERE = Path(__file__).parent

TARGET_REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
TARGET_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)

# The drafter's widths and vocabulary must be the target's.
KEYS_FROM_TARGET = (
    "bos_token_id",
    "eos_token_id",
    "hidden_act",
    "hidden_size",
    "max_position_embeddings",
    "num_attention_heads",
    "num_key_value_heads",
    "rms_norm_eps",
    "rope_theta",
    "vocab_size",
)
DRAFTER_LAYERS = 2
TRAINED_WITH = {"target_layer_ids": [1, 14, 27], "mask_token_id": 16}
# What one might write without the config: evenly spaced layers, and the first special token.
GUESSED = {"target_layer_ids": [0, 10, 20], "mask_token_id": 0}

TRAINING_ENVIRONMENT = {
    "PYTHONPATH": str(HERE.parents[1]),
    "HF_HUB_OFFLINE": "1",
    # Threads that wait by spinning crawl on a busy machine.
    "OMP_WAIT_POLICY": "PASSIVE",
}


@dataclass(frozen=True)
class DemoModels:
    target: Path
    drafter: Path
    prompts: list[str]
    reply_tokens: int  # no reply to `prompts` is longer
    unfamiliar_prompts: list[str]
    guessed_overrides: dict  # a merge patch over the drafter's config.json that no file check can fault


def ensure_models(say=print):
    target = ensure_target(say)
    return DemoModels(
        target=target,
        drafter=ensure_drafter(target, say),
        prompts=list(TRAINED_PROMPTS),
        reply_tokens=REPLY_TOKENS,
        unfamiliar_prompts=list(UNFAMILIAR_PROMPTS),
        guessed_overrides={"dflash_config": dict(GUESSED)},
    )


def ensure_target(say):
    with cache_entry(f"target-{fingerprint(TARGET_REPO, TARGET_FILES)}") as (folder, is_complete):
        target = folder / "model"
        if not is_complete:
            say(f"Downloading {TARGET_REPO} (270 MB), once")
            try:
                for name in TARGET_FILES:
                    hf_hub_download(TARGET_REPO, name, local_dir=target)
            except Exception as error:
                raise SetupError(f"Downloading {TARGET_REPO} failed: {error}") from error
            shutil.rmtree(target / ".cache", ignore_errors=True)
    return target


def ensure_drafter(target, say, **config_changes):
    config = changed(drafter_config(json.loads((target / "config.json").read_text())), config_changes)
    code = [(HERE / name).read_text() for name in ("drafter.py", "train.py")]
    with cache_entry(f"drafter-{fingerprint(TARGET_REPO, config, TRAINED_PROMPTS, code)}") as (folder, is_complete):
        drafter = folder / "model"
        if not is_complete:
            python = ensure_vllm(say).python
            say("Training a tiny DFlash drafter, once (under 2 minutes)")
            start_afresh(folder)
            drafter.mkdir()
            (drafter / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
            run_logged(
                "Training the drafter",
                [python, "-m", "testbed.real_engine.train", target, drafter, *TRAINED_PROMPTS],
                folder / "train.log",
                environment=os.environ | TRAINING_ENVIRONMENT,
                on_line=lambda line: line.startswith("Epoch") and say(line),
            )
    return drafter


def drafter_config(target):
    return {key: target[key] for key in KEYS_FROM_TARGET} | {
        "architectures": ["DFlashDraftModel"],
        "model_type": "qwen3",
        "dtype": "bfloat16",
        "block_size": 8,
        "dflash_config": TRAINED_WITH,
        "num_target_layers": target["num_hidden_layers"],
        "num_hidden_layers": DRAFTER_LAYERS,
        "layer_types": ["full_attention"] * DRAFTER_LAYERS,
        "head_dim": target["hidden_size"] // target["num_attention_heads"],
        "intermediate_size": 768,
        "attention_bias": False,
        "tie_word_embeddings": False,
    }
