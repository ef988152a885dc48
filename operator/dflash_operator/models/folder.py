"""A model in a folder: on a claim, on a laptop, or in the Hub client's cache."""

import hashlib
import os
import re
from collections.abc import Generator, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from dflash_operator.models.faults import FaultError, InputError, source_changed
from dflash_operator.models.limits import KIB, MIB
from dflash_operator.models.source import CHUNK_BYTES, RepoFile, index_files
from dflash_operator.models.trainer_state import without_trainer_state

# A fingerprint is stored in revisions, so these never change.
_READ_WHOLE_BYTES = MIB
_SAMPLES = 64
_SAMPLE_BYTES = 4 * KIB

_IGNORED_NAMES = ("lost+found", "__pycache__")


class FolderSource:
    def __init__(self, root: Path, name: str | None = None, boundary: Path | None = None) -> None:
        """Open a folder. A link that leads out of the boundary counts as broken, as it would be in an engine's pod."""
        self.root = root
        self.name = name or str(root)
        self.repo_id = cached_repo_id(str(root))
        self.broken_links: tuple[str, ...] = ()
        self._boundary = boundary and boundary.resolve()
        self.modified: dict[str, int] = {}
        try:
            if not root.is_dir() or not self._is_inside(root):
                what = "is a file" if root.is_file() else "does not exist"
                raise InputError("FolderNotFound", f"{self.name} {what}: name the model's folder")
            self.files = index_files(self.name, self._walk())
        except OSError as error:
            raise self._unreadable(error) from error

    @cached_property
    def commit(self) -> str:
        return self.fingerprint(self.files)

    def fingerprint(self, paths: Iterable[str]) -> str:
        """Hash the files' names, sizes and content. Large files are sampled, since training changes every part."""
        digest = hashlib.sha256()
        for file in map(self.files.__getitem__, paths):
            digest.update(f"{file.path}\0{file.size}\0".encode())
            for start, end in _sampled_spans(file.size or 0):
                digest.update(b"".join(self.stream(file.path, start, end)))
        return digest.hexdigest()[:40]

    def require_fingerprint(self, expected: str) -> None:
        if self.commit != expected:
            raise source_changed(self.name, f"its fingerprint is {self.commit[:12]}, and {expected[:12]} was checked")

    def require_untouched(self) -> None:
        """Fail if a file was modified. Unlike the sampled fingerprint, this notices a write of any size."""
        if FolderSource(self.root, self.name, self._boundary).modified != self.modified:
            raise source_changed(self.name, "it was written to while it was being copied")

    def require_faithful(self, copy: Path) -> None:
        """Fail unless a copy holds the version that was opened, less the trainer's state."""
        if FolderSource(copy).commit != self.fingerprint(without_trainer_state(self.files)):
            raise source_changed(self.name, "it was written to while it was being copied")
        FolderSource(self.root, self.name, self._boundary).require_fingerprint(self.commit)
        self.require_untouched()

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        left = ((self.files[path].size or 0) if end is None else end) - start
        try:
            with (self.root / path).open("rb", buffering=0) as file:
                file.seek(start)
                while left > 0 and (chunk := file.read(min(left, CHUNK_BYTES))):
                    left -= len(chunk)
                    yield chunk
        except OSError as error:
            raise self._unreadable(error) from error

    def _walk(self) -> Iterator[RepoFile]:
        folders = [self.root]
        while folders:
            for entry in folders.pop().iterdir():
                path = entry.relative_to(self.root).as_posix()
                if entry.name.startswith(".") or entry.name in _IGNORED_NAMES:
                    continue
                if entry.is_symlink() and not (entry.exists() and self._is_inside(entry)):
                    self.broken_links += (path,)
                elif entry.is_file():
                    status = entry.stat()
                    self.modified[path] = status.st_mtime_ns
                    yield RepoFile(path, status.st_size)
                elif entry.is_dir() and not entry.is_symlink():
                    folders.append(entry)

    def _is_inside(self, path: Path) -> bool:
        return self._boundary is None or path.resolve().is_relative_to(self._boundary)

    def _unreadable(self, error: OSError) -> FaultError:
        problem = f"cannot read {error.filename or self.name}: {error.strerror}"
        return FaultError("FolderUnreadable", f"{problem}. Make it readable for user {os.getuid()}")


def cached_repo_id(path: str) -> str | None:
    """Return the repo ID if the path is a snapshot in the Hub client's cache."""
    cached = re.search(r"models--([^/]+)--([^/]+)/snapshots/", path)
    return f"{cached[1]}/{cached[2]}" if cached else None


def snapshot_of(folder: Path) -> Path:
    """Find the folder with the model's files. In the Hub client's cache, that is the snapshot of main."""
    snapshots = sorted(folder.glob("snapshots/*/")) if folder.name.startswith("models--") else []
    if len(snapshots) <= 1:
        return snapshots[0] if snapshots else folder
    main = folder / "refs" / "main"
    commit = main.read_text(errors="replace").strip() if main.is_file() else None
    if chosen := [snapshot for snapshot in snapshots if snapshot.name == commit]:
        return chosen[0]
    raise InputError("RevisionNotFound", f"{folder} holds several commits and no main: name one, as in {snapshots[0]}")


def _sampled_spans(size: int) -> list[tuple[int, int]]:
    if size <= _READ_WHOLE_BYTES:
        return [(0, size)]
    starts = (sample * (size - _SAMPLE_BYTES) // (_SAMPLES - 1) for sample in range(_SAMPLES))
    return [(start, start + _SAMPLE_BYTES) for start in starts]
