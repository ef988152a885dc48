"""The checks of a download against what its source says of it."""

import hashlib
import re
import zlib
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from dflash_operator.models.source import RepoFile, Source


class Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...

    def digest(self) -> bytes: ...


class Checksum:
    def __init__(self, hash_: Hash, expected: bytes) -> None:
        self.update = hash_.update
        self._hash, self._expected = hash_, expected

    def matches(self) -> bool:
        return self._hash.digest() == self._expected


@runtime_checkable
class KeepsChecksums(Protocol):
    """A source whose listing does not say how a file can be verified."""

    def checksum(self, path: str) -> Checksum | None: ...


class Crc32:
    def __init__(self) -> None:
        self._value = 0

    def update(self, data: bytes) -> None:
        self._value = zlib.crc32(data, self._value)

    def digest(self) -> bytes:
        return self._value.to_bytes(4)


class HashOfParts:
    """The hash of the hashes of a file's parts, which all have one size except the last."""

    def __init__(self, new_hash: Callable[[], Hash], part_bytes: int) -> None:
        self._new_hash, self._part_bytes = new_hash, part_bytes
        self._parts: list[Hash] = []
        self._room = 0

    def update(self, data: bytes) -> None:
        while data:
            if not self._room:
                self._parts.append(self._new_hash())
                self._room = self._part_bytes
            piece, data = data[: self._room], data[self._room :]
            self._parts[-1].update(piece)
            self._room -= len(piece)

    def digest(self) -> bytes:
        whole = self._new_hash()
        whole.update(b"".join(part.digest() for part in self._parts))
        return whole.digest()


def checksum_of(source: Source, file: RepoFile) -> Checksum | None:
    return source.checksum(file.path) if isinstance(source, KeepsChecksums) else listed_checksum(file)


def listed_checksum(file: RepoFile) -> Checksum | None:
    digest = file.digest if file.digest and re.fullmatch("[0-9a-f]+", file.digest) else ""
    match len(digest):
        case 64:
            return Checksum(hashlib.sha256(), bytes.fromhex(digest))
        case 40 if file.size is not None:
            return Checksum(hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False), bytes.fromhex(digest))
    return None
