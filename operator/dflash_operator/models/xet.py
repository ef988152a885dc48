"""Downloads over Xet, the Hub's own protocol, which fetches the parts of a file in parallel.

Xet is only ever a faster way: whatever it does not deliver comes over HTTP, which also names the fault.
"""

import functools
import logging
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

from huggingface_hub import constants

from dflash_operator.models.faults import FaultError
from dflash_operator.models.hub_client import HubClient
from dflash_operator.models.limits import MIB
from dflash_operator.models.source import CHUNK_BYTES

SMALLEST_BYTES = 64 * MIB
"""For less, Xet's three further requests take longer than it saves."""

_SETTINGS = {
    # Its own sizes follow the machine's memory, and reach many gigabytes.
    "HF_XET_RECONSTRUCTION_DOWNLOAD_BUFFER_SIZE": "256mb",
    "HF_XET_RECONSTRUCTION_DOWNLOAD_BUFFER_LIMIT": "256mb",
    "HF_XET_RECONSTRUCTION_DOWNLOAD_BUFFER_PERFILE_SIZE": "0",
    # It would try a blocked host for many minutes.
    "HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "2",
    "HF_XET_CLIENT_RETRY_BASE_DELAY": "100ms",
    "HF_XET_CLIENT_RETRY_MAX_DURATION": "2s",
    "HF_XET_CLIENT_CONNECT_TIMEOUT": "10s",
    "HF_XET_CLIENT_READ_TIMEOUT": "30s",
    # Its log would pile up in the home folder or, if that fails, go to stdout, which holds the command's report.
    "HF_XET_LOG_DEST": os.devnull,
    "HF_XET_TELEMETRY_ENABLED": "0",
}

log = logging.getLogger(__name__)
_starting = threading.Lock()


class XetDownloads:
    def __init__(self, client: HubClient, token_url: str) -> None:
        """The hub also links to its token, but that link is not followed, since the hub token would go with it."""
        self._client, self._token_url = client, token_url
        self._is_usable = not constants.HF_HUB_DISABLE_XET
        self._tried: set[tuple[str, int]] = set()

    def stream(self, url: str, size: int, start: int, end: int) -> Iterator[bytes]:
        """Yield as much of a file's part as Xet delivers, which may be nothing."""
        # A part is asked for again when its hash was wrong.
        if not self._is_usable or end - start < SMALLEST_BYTES or (url, start) in self._tried:
            return
        self._tried.add((url, start))
        if not (xet_hash := self._offered_hash(url)):
            return
        try:
            yield from self._download(xet_hash, size, start, end)
        except Exception as error:  # noqa: BLE001  hf_xet raises many kinds, and their text may hold a signed URL
            if self._is_usable:
                self._is_usable = False
                log.warning(
                    "Xet failed (%s), so the rest of %s comes over HTTP. It needs the hosts under hf.co, and a writable"
                    " HF_HOME",
                    type(error).__name__,
                    self._client.repo.repo_id,
                )

    def _offered_hash(self, url: str) -> str | None:
        """Ask for the file, not the listing: a mirror may pass on the Hub's listing, and yet serve files itself."""
        try:
            with self._client.open("HEAD", url, follow_redirects=False) as response:
                offered = response.headers.get(constants.HUGGINGFACE_HEADER_X_XET_HASH, "")
        except FaultError:
            return None
        return offered if re.fullmatch("[0-9a-f]{64}", offered) else None

    def _download(self, xet_hash: str, size: int, start: int, end: int) -> Iterator[bytes]:
        with _starting:
            hf_xet, session = _library()
        token = {"token_refresh_url": self._token_url, "token_refresh_headers": self._client.headers}
        with session.new_download_stream_group(**token) as group:
            for block in group.download_stream(hf_xet.XetFileInfo(xet_hash, size), start, end):
                yield from (block[at : at + CHUNK_BYTES] for at in range(0, len(block), CHUNK_BYTES))
                start += len(block)
                del block  # up to 64 MiB, which would stay until the next one is there
        if start < end:
            raise EOFError  # hf_xet may end a stream that failed without raising


@functools.cache
def _library() -> tuple[Any, Any]:
    """Import hf_xet, which reads its settings then. One session serves all files, so that they share one buffer."""
    os.environ.update({name: value for name, value in _SETTINGS.items() if name not in os.environ})
    import hf_xet  # type: ignore[import-untyped]

    return hf_xet, hf_xet.XetSession()
