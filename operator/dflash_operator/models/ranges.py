"""Reads the answer to a request for a range of bytes. A server may ignore Range, and send the whole file."""

import re
from collections.abc import Iterator


def first_byte(content_range: str | None) -> int:
    """Return where a body begins in its file, by its Content-Range header."""
    found = re.match(r"bytes ([0-9]{1,18})-", content_range or "")
    return int(found[1]) if found else 0


def within(chunks: Iterator[bytes], position: int, start: int, end: int) -> Iterator[bytes]:
    """Cut a body that begins at `position` to a range."""
    for chunk in chunks:
        if wanted := chunk[max(0, start - position) : end - position]:
            yield wanted
        position += len(chunk)
        # At exactly the end, reading on finishes the response, so that its connection can be reused.
        if position > end:
            return
