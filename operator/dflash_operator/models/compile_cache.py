"""Prepares and prunes the folders in which engines keep what they compile. Losing one only makes a start slower."""

import contextlib
import logging
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from dflash_operator.models.layout import COMPILE_CACHES, compile_cache_folder
from dflash_operator.models.limits import GIB

MOST_BYTES = 4 * GIB
"""For one user. Engines add to their cache with each new setup, and never remove anything."""

log = logging.getLogger(__name__)


def prepare(store: Path, user: str) -> None:
    """Create the folder that the user's engines mount. The kubelet would create it for root alone."""
    folder = store / compile_cache_folder(user)
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(PermissionError):  # another user made it
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) | 0o775)


def prune(store: Path, user: str, keys: Collection[str], users: Collection[str]) -> None:
    """Remove the user's caches other than `keys`, all of them past the size limit, and those of users who are gone."""
    own, living = store / compile_cache_folder(user), {store / compile_cache_folder(each) for each in (user, *users)}
    unneeded = [folder for folder in (store / COMPILE_CACHES).glob("*") if folder not in living]
    kept_bytes = sum(_size(own / key) for key in keys)
    unneeded += [folder for folder in own.glob("*") if folder.name not in keys or kept_bytes > MOST_BYTES]
    for folder in unneeded:
        log.info("removing the compile cache %s", folder.relative_to(store))
        shutil.rmtree(folder, ignore_errors=True)


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):  # a running engine renames its files
            total += path.lstat().st_size
    return total
