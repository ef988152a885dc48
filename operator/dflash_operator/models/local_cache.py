"""The store in the user's cache folder, for the commands that run models on this machine."""

import os
from pathlib import Path

from dflash_operator.models.addresses import Address
from dflash_operator.models.fetching import Retention, Wanted, fetch
from dflash_operator.models.packed import PackedSource
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.source import Source
from dflash_operator.models.store import Store
from dflash_operator.models.stored import open_readable


def default_store() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  never raises
    return Path(cache, "dflashctl", "store")


def fetched_folder(store: Store, model: Wanted, progress: TransferProgress, claims_dir: Path | None = None) -> Path:
    [fetched] = fetch(store, [model], Retention("by-hand"), progress, claims_dir)
    return fetched.folder.absolute()


def open_unpacked(
    store: Store, address: Address, commit: str | None, claims_dir: Path | None, progress: TransferProgress
) -> Source:
    """Open a model so that its files can be read. One that is in an archive is fetched first."""
    source = open_readable(store, address, commit, claims_dir)
    if isinstance(source, PackedSource):
        fetched_folder(store, Wanted(address, source.commit), progress)
        return open_readable(store, address, source.commit)
    return source
