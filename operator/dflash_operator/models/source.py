"""The interface of a model source: it lists one version of a model, and streams its files."""

import re
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Protocol, runtime_checkable

from dflash_operator.models.faults import InputError
from dflash_operator.models.limits import MAX_FILES, MAX_PATH_BYTES, MIB

CHUNK_BYTES = MIB
COMMIT = r"[0-9a-f]{40}"


@dataclass(frozen=True)
class RepoFile:
    path: str
    size: int | None
    """None if a mirror does not report it."""
    digest: str | None = None
    """Names the content: a SHA-256 or git's SHA-1 in hex, or the version of an object in a bucket."""


class Source(Protocol):
    name: str
    repo_id: str | None
    files: dict[str, RepoFile]
    broken_links: tuple[str, ...]

    @property
    def commit(self) -> str: ...

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        """The file's bytes from start up to end, or as many of them as it has."""


@runtime_checkable
class Artifact(Protocol):
    """A source that is, or was fetched from, a manifest in a registry."""

    digest: str
    """The manifest's whole digest, such as sha256:0a1b..., of which the commit is the start."""
    has_archives: bool


@runtime_checkable
class Overwritable(Protocol):
    """A source that keeps no old versions, so that a write to any file spoils its pin."""

    def require_untouched(self) -> None:
        """Fail if a file was written, added or removed since the source was opened."""


@runtime_checkable
class ShowsUploads(Protocol):
    def uploads(self) -> list[str]:
        """List the files that are being written, and that the listing does not show yet."""


def read(source: Source, path: str, start: int, length: int) -> bytes:
    return b"".join(source.stream(path, start, start + length))


def index_files(name: str, listing: Iterable[RepoFile]) -> dict[str, RepoFile]:
    """Index a listing by path, and refuse unsafe paths. Every listing passes here, so later code can trust them."""
    files: dict[str, RepoFile] = {}
    for count, file in enumerate(listing, 1):
        if count > MAX_FILES:
            raise too_many_files(name)
        if not stays_inside(file.path):
            raise _unsafe(name, file.path, "which is not a plain path inside the repo")
        files[file.path] = file
    for path in files:
        if any(str(parent) in files for parent in PurePosixPath(path).parents):
            raise _unsafe(name, path, "inside what it also lists as a file")
    return dict(sorted(files.items()))


def too_many_files(name: str) -> InputError:
    return InputError("TooManyFiles", f"{name} has over {MAX_FILES:,} files: name the model's own folder or repo")


def is_hidden(path: str) -> bool:
    """Whether it is a tool's own file, such as those in .git or .cache, which is no part of a model."""
    return any(part.startswith(".") and part not in (".", "..") for part in path.split("/"))


def stays_inside(path: str) -> bool:
    if re.search("[\\\\\0\ud800-\udfff]", path):
        return False
    parts = path.encode().split(b"/")
    return len(path.encode()) <= MAX_PATH_BYTES and all(p not in (b"", b".", b"..") and len(p) < 256 for p in parts)


def _unsafe(name: str, path: str, why: str) -> InputError:
    return InputError("UnsafeListing", f"{name} lists {path[:200]!a}, {why}: rename the file, or use another source")
