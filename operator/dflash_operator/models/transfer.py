"""Fills a folder with a source's files, hashing them as they come."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from dflash_operator.models.checksums import Checksum, checksum_of, listed_checksum
from dflash_operator.models.damage import DamageError
from dflash_operator.models.faults import FaultError
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.safetensors import read_header
from dflash_operator.models.source import CHUNK_BYTES, RepoFile, Source
from dflash_operator.models.trainer_state import without_trainer_state
from dflash_operator.models.writing import append

_PARALLEL_FILES = 4


class _Stopped(Exception):
    pass


class Transfer:
    def __init__(self, source: Source, folder: Path, progress: TransferProgress) -> None:
        self._source = source
        self._folder = folder
        self._progress = progress
        self._stop = threading.Event()
        self.files = without_trainer_state(source.files)
        self.total_bytes = sum(file.size or 0 for file in self.files.values())
        self.verified = True

    def tidy(self) -> None:
        """Remove what an earlier run left and this one cannot use, so that it counts as free space."""
        for path in [path for path in self._folder.rglob("*") if not path.is_dir()]:
            file = self.files.get(path.relative_to(self._folder).as_posix())
            if not (file and self._resumable_bytes(file)):
                path.unlink()

    def link(self, known: Mapping[str, Path]) -> None:
        """Hard-link the files that are known by their digests, so that a new commit downloads only what changed."""
        for file in self.files.values():
            path = self._folder / file.path
            if file.digest and file.digest in known and not path.exists():
                with contextlib.suppress(OSError):  # not every file system has hard links
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.hardlink_to(known[file.digest])

    def missing_bytes(self) -> int:
        return sum((file.size or 0) - self._resumable_bytes(file) for file in self.files.values())

    def run(self) -> Mapping[str, RepoFile]:
        """Fetch what is missing, and return the model's files."""
        largest_first = sorted(self.files.values(), key=lambda file: -(file.size or 0))
        self._folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(_PARALLEL_FILES) as pool:
            try:
                finished, _ = wait([pool.submit(self._fetch, f) for f in largest_first], return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
        return self.files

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
            " the server or a proxy holds a bad copy. Clear it there, or use another endpoint",
        )

    def _resumable_bytes(self, file: RepoFile) -> int:
        """Count the bytes of an earlier run that can be reused. With no digest, they may be of another version."""
        path = self._folder / file.path
        size = path.stat().st_size if file.digest and path.is_file() else 0
        is_shared = size > 0 and path.stat().st_nlink > 1
        # A file that is linked to a published one is taken whole or not at all, and never written to.
        return size if size == file.size or (size < (file.size or 0) and not is_shared) else 0

    def _write(self, file: RepoFile, path: Path, start: int) -> bool:
        checksum = checksum_of(self._source, file)
        if checksum is None:
            self.verified = False
        if start:
            with path.open("rb") as earlier:
                while chunk := earlier.read(CHUNK_BYTES):
                    self._count(chunk, checksum)
        else:
            path.unlink(missing_ok=True)
        if not start or start != file.size:
            self._append(file, path, start, checksum)
        if checksum and not checksum.matches():
            return False
        return _looks_whole(path) if file.size is None else file.size == path.stat().st_size

    def _append(self, file: RepoFile, path: Path, start: int, checksum: Checksum | None) -> None:
        with contextlib.closing(self._source.stream(file.path, start)) as chunks:
            self._save(file, path, (self._count(chunk, checksum) for chunk in chunks))

    def _save(self, file: RepoFile, path: Path, chunks: Iterator[bytes]) -> None:
        append(path, chunks)

    def _count(self, chunk: bytes, checksum: Checksum | None) -> bytes:
        if self._stop.is_set():
            raise _Stopped
        if checksum:
            checksum.update(chunk)
        self._progress.advance(len(chunk))
        return chunk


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
    return listed_checksum(file) is not None
