"""Reads models that are already in the store, with no network, no lock and no write."""

from collections.abc import Generator
from pathlib import Path

from dflash_operator.api import reasons
from dflash_operator.api.uri import BucketFolder, HubRepo, RegistryArtifact
from dflash_operator.models.addresses import Address, open_source
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.fetching import Fetched, Wanted
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.layout import model_folder
from dflash_operator.models.packed import PackedSource
from dflash_operator.models.source import RepoFile, Source
from dflash_operator.models.store import Manifest, Store

_Remote = HubRepo | BucketFolder | RegistryArtifact


class StoredSource:
    """A model's copy in the store. It has the source's names and hashes, so preflight's report is the same."""

    broken_links: tuple[str, ...] = ()

    def __init__(self, repo: _Remote, commit: str, manifest: Manifest, folder: Path) -> None:
        self.repo_id = repo.repo_id if isinstance(repo, HubRepo) else None
        self.name, self.commit = self.repo_id or str(repo), commit
        self.files = {path: RepoFile(path, file.size, file.digest) for path, file in manifest.files.items()}
        self._folder = FolderSource(folder)

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        return self._folder.stream(path, start, self.files[path].size if end is None else end)


class StoredArtifact(StoredSource):
    def __init__(self, repo: _Remote, commit: str, manifest: Manifest, folder: Path) -> None:
        super().__init__(repo, commit, manifest, folder)
        self.digest, self.has_archives = manifest.digest, manifest.has_archives


def stored_source(store: Store, address: Address, commit: str | None) -> Source | None:
    if isinstance(address, _Remote) and commit and (manifest := store.whole_repo(commit)):
        kind = StoredArtifact if manifest.digest else StoredSource
        return kind(address, commit, manifest, store.root / model_folder(commit))
    return None


def open_readable(
    store: Store | None,
    address: Address,
    commit: str | None = None,
    claims_dir: Path | None = None,
    credentials: Credentials | None = None,
) -> Source:
    """Open a model for reading. The store's copy is used if the model is pinned to it, or is packed at its source."""
    if store and (stored := stored_source(store, address, commit)):
        return stored
    source = open_source(address, commit, claims_dir, credentials)
    if store and isinstance(source, PackedSource):
        return stored_source(store, address, source.commit) or source
    return source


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
