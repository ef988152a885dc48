"""Reads models that are already in the store, with no network, no lock and no write."""

from collections.abc import Generator
from pathlib import Path

from dflash_operator.api import reasons
from dflash_operator.api.uri import HubRepo
from dflash_operator.models.addresses import Address
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.fetching import Fetched, Wanted
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.layout import model_folder
from dflash_operator.models.source import RepoFile, Source
from dflash_operator.models.store import Manifest, Store


class StoredSource:
    """A hub repo's copy in the store. It has the hub's names and hashes, so preflight's report is the same."""

    broken_links: tuple[str, ...] = ()

    def __init__(self, repo: HubRepo, commit: str, manifest: Manifest, folder: Path) -> None:
        self.name, self.commit = repo.repo_id, commit
        self.repo_id: str | None = repo.repo_id
        self.files = {path: RepoFile(path, file.size, file.digest) for path, file in manifest.files.items()}
        self._folder = FolderSource(folder)

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        return self._folder.stream(path, start, self.files[path].size if end is None else end)


def stored_source(store: Store, address: Address, commit: str | None) -> Source | None:
    if isinstance(address, HubRepo) and commit and (manifest := store.whole_repo(commit)):
        return StoredSource(address, commit, manifest, store.root / model_folder(commit))
    return None


def verify(store: Store, model: Wanted) -> Fetched:
    """Check that each of the model's files is in the store and has its size."""
    if model.commit is None:
        raise InputError("WrongUsage", f"give the commit of {model.address}, as in --target-commit")
    try:
        damage, manifest = store.damage(model.commit, model.config_overrides), store.whole_repo(model.commit)
    except OSError as error:
        raise FaultError("StoreUnreadable", f"cannot read {error.filename or store.root}: {error.strerror}") from error
    if damage or manifest is None:
        raise FaultError(reasons.STORE_DAMAGED, damage or f"the store has lost {model.address}")
    return Fetched(store.root / model_folder(model.commit, model.config_overrides), manifest.verified)
