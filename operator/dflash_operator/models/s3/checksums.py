"""Finds what an object can be verified against: a checksum that was stored with it, or an ETag that is its MD5."""

import base64
import hashlib
import re
from collections.abc import Callable
from functools import partial

from dflash_operator.models.checksums import Checksum, Crc32, Hash, HashOfParts
from dflash_operator.models.s3.client import Reply, bare

_MD5 = partial(hashlib.md5, usedforsecurity=False)
# CRC32C and CRC64NVME are not in Python's library.
_STORED: dict[str, Callable[[], Hash]] = {
    "ChecksumSHA256": hashlib.sha256,
    "ChecksumSHA1": partial(hashlib.sha1, usedforsecurity=False),
    "ChecksumCRC32": Crc32,
}
# Some stores give every object that was uploaded in parts one of these, whatever it holds.
_PLACEHOLDERS = ("0" * 32, _MD5().hexdigest())


def names_content(etag: str, size: int) -> bool:
    """Whether two objects with this ETag and size surely have the same bytes."""
    found = re.fullmatch("([0-9a-f]{32})(-[0-9]{1,5})?", bare(etag))
    return bool(found and (found[1] not in _PLACEHOLDERS or not size))


def find_checksum(head: Reply, part_bytes: Callable[[int], int | None], *, on_aws: bool) -> Checksum | None:
    """`part_bytes` takes the number of parts of a multipart upload, and returns their size if that can be found out."""
    for new_hash, expected, parts in _candidates(head, on_aws):
        if not parts:
            return Checksum(new_hash(), expected)
        if size := part_bytes(int(parts)):
            return Checksum(HashOfParts(new_hash, size), expected)
    return None


def _candidates(head: Reply, on_aws: bool) -> list[tuple[Callable[[], Hash], bytes, str]]:
    etag, candidates = head.get("ETag", ""), []
    md5, _, parts = bare(etag).partition("-")
    for field, new_hash in _STORED.items():
        pattern = r"((?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)(?:-([0-9]{1,5}))?"
        if found := re.fullmatch(pattern, head.get(field, "")):
            is_composite = head.get("ChecksumType") == "COMPOSITE"
            candidates.append((new_hash, base64.b64decode(found[1]), found[2] or parts * is_composite))
    # Of all kinds of encryption, only Amazon's default one is known to leave the MD5 in the ETag.
    is_plain = head.get("ServerSideEncryption") in (None, *["AES256"] * on_aws) and "SSECustomerAlgorithm" not in head
    if is_plain and names_content(etag, head.get("ContentLength", 0)):
        candidates.append((_MD5, bytes.fromhex(md5), parts))
    return candidates
