"""The files from which a trainer resumes. They are often several times the weights' size, and no engine loads them.

A source still lists them, so that pins and fingerprints cover the same files in every release. A fetch skips them.
"""

import re
from collections.abc import Mapping

from dflash_operator.models.source import RepoFile

# Only pickles match: an engine may load any safetensors file, whatever its name.
_PICKLES = (
    r"(optimizer|scheduler|scaler|sampler|rng_state|random_states)(_state(_dict)?)?(_(rank)?[0-9]+)*",
    r"rank[0-9]+-of-[0-9]+-(optimizer|scheduler)",  # Transformers, with sharded state
    r"training_state(_rank[0-9]+)?",  # SpecForge
    r"[^/]*_optim_states",  # DeepSpeed
    r"global_step[0-9]+/[^/]*_model_states",
    r"(optim|extra_state)_world_size_[0-9]+_rank_[0-9]+",  # verl
    r"distrib_optim",  # Megatron
)
_FSDP_SHARDS = r"[^/]*[.]distcp"
_TRAINER_STATE = re.compile(rf"(.*/)?(({'|'.join(_PICKLES)})[.](pt|pth|bin|pkl)|{_FSDP_SHARDS})")


def is_trainer_state(path: str) -> bool:
    return bool(_TRAINER_STATE.fullmatch(path))


def without_trainer_state(files: Mapping[str, RepoFile]) -> dict[str, RepoFile]:
    """Return the files that a fetch copies."""
    return {path: file for path, file in files.items() if not is_trainer_state(path)}
