"""The ways in which a model's file can be damaged."""

import codecs
import re
from enum import Enum, auto


class Damage(Enum):
    BROKEN_LINK = auto()
    EMPTY = auto()
    LFS_POINTER = auto()
    WEB_PAGE = auto()
    CUT_SHORT = auto()
    MALFORMED = auto()
    NOT_PLAIN_UTF8 = auto()
    TOO_LARGE = auto()


class DamageError(Exception):
    """A damaged file. The message follows the file's name in a sentence, as in "is empty"."""

    def __init__(self, kind: Damage, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


HEAD_BYTES = 512

_WEB_PAGE = re.compile(rb"\s*<(!doctype\s+html|html|head|body|\?xml|!--)", re.IGNORECASE)


def refuse_impostor(head: bytes) -> None:
    """Raise if the first bytes show a failed download: an empty file, a Git LFS pointer or a web page."""
    head = head[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8)
    if not head:
        raise DamageError(Damage.EMPTY, "is empty")
    if head.startswith(b"version https://git-lfs"):
        raise DamageError(Damage.LFS_POINTER, "is a Git LFS pointer, not the file itself")
    if _WEB_PAGE.match(head):
        raise DamageError(Damage.WEB_PAGE, "is a saved web page (HTML), not the file itself")
