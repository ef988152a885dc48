"""Has SpecForge write a drafter, as a trainer's run would. Runs in vLLM's environment.

python -m testbed.trainers.specforge_checkpoints DRAFTER OUT

OUT/run       the trainer's own layout, with DRAFTER's weights as its first step
OUT/exported  what `specforge export --to hf` makes of that
"""

import sys
from pathlib import Path

from safetensors.torch import load_file
from specforge import cli
from specforge.training.checkpoint import CheckpointManager


def main(drafter, out):
    state = {"draft_state_dict": load_file(drafter / "model.safetensors"), "strategy": "dflash"}
    CheckpointManager(str(out / "run"), "tiny").save(state, step=1)
    paths = {"checkpoint": out / "run", "draft-config": drafter / "config.json", "output-dir": out / "exported"}
    return cli.main(["export", "--to=hf", *(f"--{name}={path}" for name, path in paths.items())])


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
