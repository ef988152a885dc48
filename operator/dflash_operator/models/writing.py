"""Writes a large file while its next bytes are being made, so that it is on disk soon after the last of them."""

import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from dflash_operator.models.limits import MIB

_BATCH_BYTES = 4 * MIB


def append(path: Path, chunks: Iterable[bytes], *, durably: bool = True) -> None:
    """If `chunks` raises, what it has given is written all the same."""
    with path.open("ab") as output, ThreadPoolExecutor(1) as writer:
        batch: list[bytes] = []
        size, writing = 0, writer.submit(output.flush)
        try:
            for chunk in chunks:
                batch.append(chunk)
                if (size := size + len(chunk)) >= _BATCH_BYTES:
                    writing.result()
                    writing = writer.submit(_write, output, batch, durably)
                    batch, size = [], 0
        finally:
            writing.result()
            _write(output, batch, durably)
        if durably:
            os.fsync(output.fileno())


def _write(output: BinaryIO, batch: list[bytes], durably: bool) -> None:
    start = output.tell()
    output.writelines(batch)
    output.flush()
    if sys.platform == "linux" and durably and batch:
        # On pages that were just written, this starts their write to disk and does not wait for it.
        os.posix_fadvise(output.fileno(), start, output.tell() - start, os.POSIX_FADV_DONTNEED)
