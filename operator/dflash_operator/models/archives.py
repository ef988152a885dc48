"""Applies archives to a folder, one over the other, as an image's layers are.

Nothing is written through a link: a link that stands in an entry's way is replaced. Links are followed only at the
end, and only if they stay inside the model.
"""

import contextlib
import gzip
import os
import shutil
import stat
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedIOBase, BufferedReader, FileIO
from pathlib import Path, PurePosixPath

from dflash_operator.models.faults import InputError
from dflash_operator.models.limits import GIB, MAX_FILES, MAX_PATH_BYTES, MIB, in_units
from dflash_operator.models.source import CHUNK_BYTES, is_hidden, stays_inside, too_many_files
from dflash_operator.models.trainer_state import is_trainer_state
from dflash_operator.models.writing import append, one_ahead

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MOST_GROWTH = 100
_ALWAYS_ALLOWED_BYTES = GIB
_MOST_ENTRIES = 25 * MAX_FILES  # with those of a base image
_MOST_HEADER_BYTES = MIB
_BAD_LINK = "a link to nothing in the model"
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


class Tree:
    def __init__(self, name: str, folder: Path, root: str, require_space: Callable[[int], None]) -> None:
        """Only entries under `root` are unpacked. `name` is the model's, for messages."""
        self._name, self._folder, self._root = name, folder.resolve(), PurePosixPath(root)
        self._require_space = require_space

    def add_file(self, path: str, file: Path) -> None:
        file.rename(self._clear(PurePosixPath(path)))

    def add_archive(self, archive: Path) -> None:
        written: set[Path] = set()
        try:
            with _decompressed(archive) as data:
                for tar, entry in self._entries(data, archive.stat().st_size):
                    self._apply(tar, entry, written)
                    if len(written) > MAX_FILES:
                        raise too_many_files(self._name)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, EOFError, ValueError, RecursionError):
            message = f"{self._name} has a layer that is not a whole tar archive: build the model and push it again"
            raise InputError("BadArchive", message) from None

    def finish(self) -> Path:
        """Turn links into files, and return the root. A link to a folder is dropped, as in a model on a claim."""
        root = self._folder / self._root
        links = [path for path in _leaves(root) if path.is_symlink()]
        for link, target in [(link, self._followed(link, root)) for link in links]:
            if target.is_file():
                self._duplicate(target, spare := self._folder.with_name("link"))
                spare.replace(link)
        for link in filter(Path.is_symlink, links):
            link.unlink()
        return root

    def _followed(self, link: Path, root: Path) -> Path:
        with contextlib.suppress(OSError, RecursionError):
            if (target := Path(os.path.realpath(link, strict=True))).is_relative_to(root):
                return target
        raise self._unsafe(str(link.relative_to(self._folder)), _BAD_LINK)

    def _entries(self, data: BufferedIOBase, packed_bytes: int) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
        most_bytes = max(_ALWAYS_ALLOWED_BYTES, _MOST_GROWTH * packed_bytes)
        reader, total = _Rationed(data), 0
        with tarfile.TarFile(fileobj=reader, encoding="utf-8") as tar:  # type: ignore[arg-type]
            for _ in range(_MOST_ENTRIES):
                reader.ration = _MOST_HEADER_BYTES
                if (entry := tar.next()) is None:
                    return
                tar.members.clear()  # type: ignore[attr-defined]
                total += max(entry.size, 0)
                if max(total, tar.offset) > most_bytes:
                    raise self._unsafe(
                        entry.name, f"with which {in_units(packed_bytes)} would grow to {in_units(total)}"
                    )
                reader.ration = entry.size + _MOST_HEADER_BYTES
                yield tar, entry
        raise too_many_files(self._name)

    def _apply(self, tar: tarfile.TarFile, entry: tarfile.TarInfo, written: set[Path]) -> None:
        path = self._path_of(entry.name)
        if path.name.startswith(_WHITEOUT):
            self._white_out(path, written)
            return
        if not path.is_relative_to(self._root) or is_hidden(str(path)) or is_trainer_state(str(path)):
            return
        if entry.isdir():
            # A folder is made with its first file, but it replaces a file at once.
            if stays_inside(str(path)) and not _is_folder(self._folder / path):
                self._clear(path)
            return
        if path == self._root or not stays_inside(str(path)):
            raise self._unsafe(entry.name, "which is not a plain path inside the model")
        written.add(place := self._clear(path))
        if entry.isfile():
            self._require_space(entry.size)
            with contextlib.closing(one_ahead(partial(tar.fileobject(tar, entry).read, CHUNK_BYTES))) as chunks:
                append(place, chunks)
        elif entry.issym():
            place.symlink_to(self._link_target(entry))
        elif entry.islnk():
            self._duplicate(self._earlier_file(entry), place)
        else:
            raise self._unsafe(entry.name, "a device or a pipe")

    def _path_of(self, name: str) -> PurePosixPath:
        """In an image, a path that starts with a slash starts at the image's top."""
        path = PurePosixPath(name.lstrip("/") if self._root.parts else name)
        if path.is_absolute() or ".." in path.parts:
            raise self._unsafe(name, "which leads out of its folder")
        return path

    def _link_target(self, entry: tarfile.TarInfo) -> str:
        if not 0 < len(os.fsencode(entry.linkname)) <= MAX_PATH_BYTES:
            raise self._unsafe(entry.name, _BAD_LINK)
        return f"{self._folder}{entry.linkname}" if entry.linkname.startswith("/") else entry.linkname

    def _earlier_file(self, entry: tarfile.TarInfo) -> Path:
        path = self._path_of(entry.linkname)
        target = self._folder / path
        if not (stays_inside(str(path)) and self._is_reached_directly(path) and _is_file(target)):
            raise self._unsafe(entry.name, _BAD_LINK)
        return target

    def _is_reached_directly(self, path: PurePosixPath) -> bool:
        return all(_is_folder(self._folder / parent) for parent in reversed(path.parents))

    def _white_out(self, marker: PurePosixPath, written: set[Path]) -> None:
        """Remove what earlier layers left at a path. What this layer has put there stays."""
        hidden = marker.parent if marker.name == _OPAQUE else marker.parent / marker.name.removeprefix(_WHITEOUT)
        if self._is_reached_directly(self._path_of(str(hidden))):
            for path in set(_leaves(self._folder / hidden)) - written:
                path.unlink()

    def _clear(self, path: PurePosixPath) -> Path:
        """Make real folders down to a path, remove what is there, and return its place."""
        for parent in (self._folder / each for each in reversed(path.parents)):
            if not _is_folder(parent):
                parent.unlink(missing_ok=True)
                parent.mkdir()
        if _is_folder(place := self._folder / path):
            shutil.rmtree(place)
        place.unlink(missing_ok=True)
        return place

    def _duplicate(self, file: Path, place: Path) -> None:
        place.unlink(missing_ok=True)
        try:
            place.hardlink_to(file)
        except OSError:  # not every file system has hard links
            self._require_space(file.stat().st_size)
            shutil.copyfile(file, place)

    def _unsafe(self, name: str, what: str) -> InputError:
        message = f"an archive of {self._name} holds {name[:200]!a}, {what}: build the model from plain files"
        return InputError("UnsafeArchive", message)


class _Rationed:
    """A file that gives only so many more bytes, because tarfile reads a header of any length into memory."""

    def __init__(self, data: BufferedIOBase) -> None:
        self._data, self.seek, self.tell, self.seekable = data, data.seek, data.tell, data.seekable
        self.ration = _MOST_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.ration:
            raise tarfile.ReadError("a header is too long")
        self.ration -= size
        return self._data.read(size)


@contextlib.contextmanager
def _decompressed(archive: Path) -> Iterator[BufferedIOBase]:
    """Go by the first bytes, as containerd does, since builders mislabel layers."""
    with BufferedReader(FileIO(archive), CHUNK_BYTES) as file:
        head = file.peek(4)
        if head.startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=file)
        else:
            yield zstd.ZstdFile(file) if head.startswith(b"\x28\xb5\x2f\xfd") else file


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path))


def _is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path))


def _mode(path: Path) -> int:
    """Follow no link. A name that is too long counts as missing."""
    return path.lstat().st_mode if os.path.lexists(path) else 0


def _leaves(path: Path) -> Iterator[Path]:
    """Yield the files and links at or under a path, following no link."""
    paths = [path] if os.path.lexists(path) else []
    while paths:
        if _is_folder(path := paths.pop()):
            paths += path.iterdir()
        else:
            yield path
