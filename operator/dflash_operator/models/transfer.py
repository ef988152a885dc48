"""Fills a folder with a source's files, hashing them as they come."""

import contextlib
import hashlib
import os
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from dflash_operator.models.damage import DamageError
from dflash_operator.models.faults import FaultError
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.safetensors import read_header
from dflash_operator.models.source import CHUNK_BYTES, RepoFile, Source

_PARALLEL_FILES = 4


class _Stopped(Exception):
    pass


class Transfer:
    def __init__(self, source: Source, folder: Path, progress: TransferProgress) -> None:
        self._source = source
        self._folder = folder
        self._progress = progress
        self._stop = threading.Event()

    def tidy(self) -> None:
        """Remove what an earlier run left and this one cannot use, so that it counts as free space."""
        for path in [path for path in self._folder.rglob("*") if not path.is_dir()]:
            file = self._source.files.get(path.relative_to(self._folder).as_posix())
            if not (file and self._resumable_bytes(file)):
                path.unlink()

    def missing_bytes(self) -> int:
        return sum((file.size or 0) - self._resumable_bytes(file) for file in self._source.files.values())

    def run(self) -> None:
        largest_first = sorted(self._source.files.values(), key=lambda file: -(file.size or 0))
        self._folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(_PARALLEL_FILES) as pool:
            try:
                finished, _ = wait([pool.submit(self._fetch, f) for f in largest_first], return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)

    def _fetch(self, file: RepoFile) -> None:
        path = self._folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        # The second try is for a bad start that an earlier run left, or for one bad transfer.
        for start in (self._resumable_bytes(file), 0):
            if self._write(file, path, start):
                return
            self._progress.advance(-path.stat().st_size)
            path.unlink()
        raise FaultError(
            "HashMismatch",
            f"{file.path} of {self._source.name} did not match its listed hash or size in two downloads:"
            " the mirror or a proxy holds a bad copy. Clear it there, or use another endpoint",
        )

    def _resumable_bytes(self, file: RepoFile) -> int:
        """Count the bytes of an earlier run that can be reused. With no hash to verify them, there are none."""
        path = self._folder / file.path
        size = path.stat().st_size if can_verify(file) and path.is_file() else 0
        is_shared = size > 0 and path.stat().st_nlink > 1
        # A file that is linked to a published one is taken whole or not at all, and never written to.
        return size if size == file.size or (size < (file.size or 0) and not is_shared) else 0

    def _write(self, file: RepoFile, path: Path, start: int) -> bool:
        digest = _new_digest(file)
        if start:
            with path.open("rb") as earlier:
                while chunk := earlier.read(CHUNK_BYTES):
                    self._count(chunk, digest)
        else:
            path.unlink(missing_ok=True)
        if not start or start != file.size:
            self._append(file, path, start, digest)
        if digest and digest.hexdigest() != file.digest:
            return False
        return _looks_whole(path) if file.size is None else file.size == path.stat().st_size

    def _append(self, file: RepoFile, path: Path, start: int, digest: "hashlib._Hash | None") -> None:
        with path.open("ab") as output, contextlib.closing(self._source.stream(file.path, start)) as chunks:
            for chunk in chunks:
                output.write(chunk)
                self._count(chunk, digest)
            output.flush()
            os.fsync(output.fileno())  # here, it overlaps with the other files' downloads

    def _count(self, chunk: bytes, digest: "hashlib._Hash | None") -> None:
        if self._stop.is_set():
            raise _Stopped
        if digest:
            digest.update(chunk)
        self._progress.advance(len(chunk))


def _looks_whole(path: Path) -> bool:
    """Detect a truncated file when the source gave no size. Only safetensors files record their own size."""
    if path.suffix == ".safetensors":
        with path.open("rb") as file:
            try:
                read_header(lambda start, length: os.pread(file.fileno(), length, start), path.stat().st_size)
            except DamageError:
                return False
    return True


def can_verify(file: RepoFile) -> bool:
    return _new_digest(file) is not None


def _new_digest(file: RepoFile) -> "hashlib._Hash | None":
    match len(file.digest or ""):
        case 64:
            return hashlib.sha256()
        case 40 if file.size is not None:
            return hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    return None
