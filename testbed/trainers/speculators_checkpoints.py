"""Has the speculators library write drafters, as a trainer's run would. Runs in vLLM's environment.

python -m testbed.trainers.speculators_checkpoints TARGET DRAFTER OUT

OUT/untrained  what `speculators train --dry-run` saves, with the library's defaults for DFlash
OUT/dspark     the same for DSpark
OUT/run        the trainer's own layout, for a model that was built by the trainer and given DRAFTER's weights
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from speculators import DFlashDraftModel
from speculators.train import cli
from speculators.train.checkpointer import SingleGPUCheckpointer
from speculators.train.config import TrainConfig

# Left in, they would be saved too, and an engine might read them in place of what speculators wrote.
OF_Z_LABS_FORMAT = ("architectures", "block_size", "dflash_config", "num_target_layers")


def dry_run(target, folder, *flags, kind="dflash"):
    arguments = [f"--speculator-type={kind}", f"--verifier-name-or-path={target}", f"--save-path={folder}", "--dry-run"]
    cli.main(TrainConfig.resolve([*arguments, *flags]))


def flags_for_the_shape_of(drafter, decoder_file):
    config = json.loads((drafter / "config.json").read_text())
    decoder_file.write_text(json.dumps({key: value for key, value in config.items() if key not in OF_Z_LABS_FORMAT}))
    return [
        f"--draft-config={decoder_file}",
        f"--block-size={config['block_size']}",
        f"--mask-token-id={config['dflash_config']['mask_token_id']}",
        "--target-layer-ids",
        # speculators counts hidden states, of which the embeddings are the first.
        *(str(layer + 1) for layer in config["dflash_config"]["target_layer_ids"]),
    ]


def save_as_first_epoch(model, run):
    checkpointer = SingleGPUCheckpointer(run)
    checkpointer.save_checkpoint(model, torch.optim.AdamW(model.parameters()), epoch=0)
    checkpointer.update_best_symlink(0)


def main(target, drafter, out):
    dry_run(target, out / "untrained")
    dry_run(target, out / "dspark", kind="dspark")
    dry_run(target, out / "shaped", *flags_for_the_shape_of(drafter, out / "decoder.json"))
    model = DFlashDraftModel.from_pretrained(out / "shaped")
    assert not model.load_state_dict(load_file(drafter / "model.safetensors"), strict=False).unexpected_keys
    save_as_first_epoch(model, out / "run")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
