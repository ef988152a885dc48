"""The paths inside the store. Stored revisions have them in their engine arguments, so they must never change."""

import hashlib
import json
from pathlib import PurePosixPath

from dflash_operator.api.model import Json

FORMAT = "v1"
COMPILE_CACHES = "compile-cache"


def compile_cache_folder(user: str) -> PurePosixPath:
    """The folder that a user's engines may write to, from the store's root."""
    return PurePosixPath(COMPILE_CACHES, hashlib.sha256(user.encode()).hexdigest()[:16])


def model_folder(commit: str, config_overrides: Json | None = None) -> PurePosixPath:
    """The folder to give an engine, from the store's root. With overrides it holds the merged config.json."""
    if not config_overrides:
        return PurePosixPath(FORMAT, "repos", commit)
    digest = hashlib.sha256(json.dumps(config_overrides, sort_keys=True).encode()).hexdigest()
    return PurePosixPath(FORMAT, "views", f"{commit}-{digest[:16]}")
