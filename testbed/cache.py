"""Where the demo and the tests keep what is slow to install or train."""

import contextlib
import os
from pathlib import Path

from filelock import FileLock


def cache_root():
    if chosen := os.environ.get("DFLASH_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dflash-operator"


@contextlib.contextmanager
def cache_entry(name):
    """Yield (folder, is_complete) under a lock. The entry counts as complete only once the block has ended well."""
    root = cache_root()
    root.mkdir(parents=True, exist_ok=True)
    folder = root / name
    marker = folder / ".complete"
    with FileLock(root / f"{name}.lock"):
        yield folder, marker.exists()
        marker.touch()
