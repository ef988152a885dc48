"""Resolves a tag or a digest to the files of one manifest."""

import hashlib
from collections.abc import Generator
from functools import partial

from pydantic import ValidationError

from dflash_operator.api import reasons
from dflash_operator.api.uri import RegistryArtifact
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.faults import FaultError
from dflash_operator.models.oci.client import MissingError, Repository
from dflash_operator.models.oci.manifests import MEDIA_TYPES, ImageManifest
from dflash_operator.models.packed import Layer, PackedSource, folder_of_the_model, not_a_model
from dflash_operator.models.retrying import resumed
from dflash_operator.models.source import RepoFile, Source, index_files
from dflash_operator.models.trainer_state import is_trainer_state

_IMAGE_FOLDER = "models"
_DEEPEST_INDEX = 3


class ArtifactSource:
    """An artifact whose layers are plain files."""

    repo_id: str | None = None
    broken_links: tuple[str, ...] = ()
    has_archives = False

    def __init__(self, name: str, digest: str, files: dict[str, RepoFile], repository: Repository) -> None:
        self.name, self.digest, self.commit = name, digest, _commit_of(digest)
        self._repository = repository
        folder = folder_of_the_model(files)
        inside = {path.removeprefix(folder): file for path, file in files.items() if path.startswith(folder)}
        self.files = {path: RepoFile(path, file.size, file.digest) for path, file in inside.items()}

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        file = self.files[path]
        return _stream(self._repository, Layer(file.digest or "", file.size or 0, path), start, end)


def open_artifact(artifact: RegistryArtifact, commit: str | None, credentials: Credentials) -> Source:
    repository, name = Repository(artifact, credentials), str(artifact)
    try:
        digest, manifest = _read_manifest(repository, name, artifact.reference)
    except MissingError:
        if commit:
            raise _moved(artifact, commit, "it is gone") from None
        raise
    if commit and commit != _commit_of(digest):
        raise _moved(artifact, commit, f"it is {_commit_of(digest)[:12]}")
    for _ in range(_DEEPEST_INDEX):
        if chosen := manifest.chosen_manifest():
            _, manifest = _read_manifest(repository, name, chosen.digest)
    if not (layers := manifest.model_layers()):
        raise not_a_model(name, "has no layer with a model's files")
    files = index_files(name, (RepoFile(each.path, each.size, each.digest) for each in layers if each.path))
    if all(layer.path for layer in layers):
        return ArtifactSource(name, digest, files, repository)
    layers = tuple(layer for layer in layers if not is_trainer_state(layer.path or ""))
    root = _IMAGE_FOLDER if manifest.is_image else ""
    return PackedSource(name, _commit_of(digest), digest, layers, root, partial(_stream, repository))


def _read_manifest(repository: Repository, name: str, reference: str) -> tuple[str, ImageManifest]:
    data = repository.manifest(reference, MEDIA_TYPES)
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    if ":" in reference and digest != reference:
        problem = f"{repository.host} sent a manifest that does not match {reference}"
        raise FaultError("HashMismatch", f"{problem}: the registry or a proxy holds a bad copy. Clear it there")
    try:
        return digest, ImageManifest.model_validate_json(data)
    except ValidationError:
        problem = f"{repository.host} sent something other than a manifest with SHA-256 digests for {name}"
        raise FaultError("RegistryError", f"{problem}: check that the address is a registry's") from None


def _stream(repository: Repository, layer: Layer, start: int, end: int | None) -> Generator[bytes]:
    cut = repository.outage("sent only a part of a layer")
    end = layer.size if end is None else min(end, layer.size)
    try:
        yield from resumed(partial(repository.read_blob, layer.digest), start, end, cut)
    except MissingError:
        what = layer.path or f"layer sha256:{layer.digest[:12]}"
        message = f"{repository.host} lists {what}, but does not serve it (404): push the model again"
        raise FaultError("FileNotServed", message) from None


def _commit_of(digest: str) -> str:
    return digest.removeprefix("sha256:")[:40]


def _moved(artifact: RegistryArtifact, commit: str, now: str) -> FaultError:
    fix = "Push it again, or name another" if artifact.by_digest else "Check it again, or name that version by digest"
    return FaultError(reasons.SOURCE_CHANGED, f"{artifact} has changed: {now}, and {commit[:12]} was checked. {fix}")
