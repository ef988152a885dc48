"""Turns the bytes of a log into lines, and prints them. A log is untrusted, so nothing in it may act on a terminal."""

import codecs
import io
import json
import re
from collections.abc import AsyncIterator, Sequence

from dflash_operator.api.model import Json
from dflash_operator.cli.plugin.terminal import show

_LONGEST_LINE = 2**20
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


async def lines_of(pieces: AsyncIterator[bytes]) -> AsyncIterator[list[str]]:
    """Yield the whole lines in each piece. A carriage return ends a line too, since progress bars write no other."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("backslashreplace"), translate=True)
    unfinished = ""
    async for piece in pieces:
        *lines, unfinished = (unfinished + decoder.decode(piece)).split("\n")
        if len(unfinished) > _LONGEST_LINE:
            lines, unfinished = [*lines, unfinished], ""
        yield lines
    if rest := unfinished + decoder.decode(b"", final=True):
        yield [rest.removesuffix("\n")]


class LogPrinter:
    def __init__(self, *, as_json: bool, is_live: bool) -> None:
        self._as_json, self._is_live = as_json, is_live
        self.items: list[Json] = []
        """For a JSON report that is printed at the end."""

    def print(self, origin: Json, label: str | None, lines: Sequence[str]) -> None:
        if not self._as_json:
            prefix = f"[{label}] " if label else ""
            show(prefix + _COLOUR.sub("", line).expandtabs() for line in lines)
        elif self._is_live:
            show(json.dumps(origin | {"line": line}) for line in lines)
        else:
            self.items += (origin | {"line": line} for line in lines)
