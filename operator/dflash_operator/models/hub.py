"""A model on the Hugging Face Hub, or on a mirror of it."""

import re
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from huggingface_hub import constants, errors, hf_hub_url
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from dflash_operator.api.model import Json
from dflash_operator.api.uri import HubRepo
from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import parse_json
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.hub_client import (
    PAST_THE_END,
    HubClient,
    NotFoundError,
    OddStatusError,
    TransientError,
    retry_wait,
)
from dflash_operator.models.limits import MAX_LISTING_BYTES, in_units
from dflash_operator.models.ranges import first_byte
from dflash_operator.models.source import COMMIT, RepoFile, index_files
from dflash_operator.models.xet import XetDownloads

_MAX_PAGES = 1000
_REPLY_SECONDS = 120
_PARALLEL_CALLS = 8


class HubSource:
    broken_links: tuple[str, ...] = ()

    def __init__(self, repo: HubRepo, commit: str | None = None) -> None:
        try:
            validate_repo_id(repo.repo_id)
        except errors.HFValidationError as error:
            raise InputError("BadAddress", f"{repo.repo_id} is not a repo's name: {error}") from None
        self.name = repo.repo_id
        self.repo_id: str | None = repo.repo_id
        self._client = HubClient(HubRepo(repo.repo_id, commit or repo.revision))
        self._api = f"{self._client.endpoint}/api/models/{repo.repo_id}"
        info = self._revision_info()
        self.commit: str = info["sha"]
        if commit and commit != self.commit:
            raise self._client.no_such_revision()
        self._xet = XetDownloads(self._client, f"{self._api}/xet-read-token/{self.commit}")
        listed = index_files(self.name, self._listing(info))
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            self.files = {file.path: file for file in pool.map(self._completed, listed.values())}

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        file = self.files[path]
        if file.size is not None:
            end = file.size if end is None else min(end, file.size)
            for chunk in self._xet.stream(self._url(path), file.size, start, end):
                start += len(chunk)
                yield chunk
        yield from self._over_http(path, start, end)

    def _over_http(self, path: str, position: int, end: int | None) -> Iterator[bytes]:
        """Yield a file's bytes, resuming after a broken connection. Only tries with no progress use up retries."""
        size, failures, progressed_at = self.files[path].size, 0, time.monotonic()
        while end is None or position < end:
            before = position
            try:
                for chunk in self._one_response(path, position, end):
                    position += len(chunk)
                    yield chunk
                    failures, progressed_at = 0, time.monotonic()
                if size is None:
                    return
                if position == before:
                    raise self._client.outage(f"sent {position:,} of the {size:,} bytes of {path}")
            except NotFoundError:
                raise FaultError(
                    "FileNotServed", f"{self._client.host} lists {path} in {self.name}, but does not serve it (404)"
                ) from None
            except TransientError as error:
                yield from _pause(retry_wait(error, failures, time.monotonic() - progressed_at))
                failures += 1

    def _one_response(self, path: str, start: int, end: int | None) -> Iterator[bytes]:
        headers = {}
        if end is not None:
            # The Hub's CDN sends no more than this in one response.
            headers["range"] = f"bytes={start}-{min(end, start + constants.MAX_HTTP_DOWNLOAD_SIZE) - 1}"
        elif start:
            headers["range"] = f"bytes={start}-"
        with self._client.open("GET", self._url(path), headers) as response:
            if response.status_code == PAST_THE_END:
                return
            # A mirror that ignores Range starts from the top, and is hung up on once it has sent enough.
            sent_range = response.headers.get("content-range")
            if (position := first_byte(sent_range)) > start:
                raise self._client.outage(f"sent the wrong part of {path}")
            for chunk in response.iter_bytes():
                if wanted := chunk[max(0, start - position) : None if end is None else end - position]:
                    yield wanted
                position += len(chunk)
                if end is not None and position >= end and not (sent_range and _is_all_read(response)):
                    return

    def _revision_info(self) -> Json:
        try:
            info, _ = self._get_json(f"{self._api}/revision/{quote(self._client.repo.revision, safe='')}")
        except NotFoundError:
            # A mirror's 404 does not say whether the repo is missing or only the revision.
            self._get_json(self._api)
            raise self._client.no_such_revision() from None
        if not isinstance(info, dict) or not re.fullmatch(COMMIT, str(info.get("sha"))):
            raise self._client.outage("named no commit")
        return info

    def _listing(self, info: Json) -> Iterator[RepoFile]:
        query = "recursive=true"
        for page in range(_MAX_PAGES):
            try:
                entries, next_page = self._get_json(f"{self._api}/tree/{self.commit}?{query}")
            except (NotFoundError, OddStatusError):
                if page:
                    raise self._client.outage("broke off its listing") from None
                entries, next_page = info.get("siblings"), None
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                raise self._client.outage("sent something other than a listing")
            yield from (_listed_file(entry) for entry in entries if entry.get("type", "file") == "file")
            if not next_page:
                return
            # The link's host is not followed, since the token would go with it.
            query = urlsplit(next_page).query
        raise self._client.outage("sent a listing with no end")

    def _completed(self, file: RepoFile) -> RepoFile:
        """Fill in a size or hash that a mirror's listing omits, from the file's HTTP headers."""
        if file.size is not None and file.digest:
            return file
        try:
            size, digest = self._client.call("HEAD", self._url(file.path), _size_and_digest)
        except (NotFoundError, OddStatusError):
            return file
        return RepoFile(file.path, size if file.size is None else file.size, file.digest or digest)

    def _get_json(self, url: str) -> tuple[Any, str | None]:
        return self._client.call("GET", url, self._read_json)

    def _read_json(self, response: httpx2.Response) -> tuple[Any, str | None]:
        body, deadline = bytearray(), time.monotonic() + _REPLY_SECONDS
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_LISTING_BYTES:
                raise InputError("TooManyFiles", f"the listing of {self.name} is over {in_units(MAX_LISTING_BYTES)}")
            if time.monotonic() > deadline:
                raise self._client.outage("answered too slowly")
        try:
            return parse_json(bytes(body)), response.links.get("next", {}).get("url")
        except DamageError as error:
            raise self._client.outage(f"sent a reply that {error}") from None

    def _url(self, path: str) -> str:
        return hf_hub_url(self.name, path, revision=self.commit, endpoint=self._client.endpoint)


def _pause(seconds: float) -> Iterator[bytes]:
    """Wait, and yield an empty chunk every second, so that the reader can stop."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 1))
        yield b""


def _is_all_read(response: httpx2.Response) -> bool:
    """Whether the whole body has arrived. If so, finishing the response lets the connection be reused."""
    return str(response.num_bytes_downloaded) == response.headers.get("content-length")


def _listed_file(entry: Json) -> RepoFile:
    """Parse one entry of a listing. For an LFS file, use the LFS hash: the entry's own is that of the pointer."""
    lfs = entry.get("lfs")
    if isinstance(lfs, dict):
        size, digest = lfs.get("size", entry.get("size")), lfs.get("oid") or lfs.get("sha256")
    else:
        size, digest = entry.get("size"), entry.get("oid") or entry.get("blobId")
    return RepoFile(str(entry.get("path") or entry.get("rfilename") or ""), _as_size(size), _as_digest(digest))


def _size_and_digest(response: httpx2.Response) -> tuple[int | None, str | None]:
    """Read the size and hash from the hub's own headers. A CDN's ETags look like hashes but are not."""
    for step in (*response.history, response):
        if "x-linked-etag" in step.headers:
            size = step.headers.get("x-linked-size") or response.headers.get("content-length")
            return _as_size(size), _as_digest(step.headers["x-linked-etag"])
    is_from_hub = "x-repo-commit" in response.headers
    size = None if "content-encoding" in response.headers else response.headers.get("content-length")
    return _as_size(size), _as_digest(response.headers.get("etag")) if is_from_hub else None


def _as_size(value: object) -> int | None:
    return int(str(value)) if re.fullmatch("[0-9]{1,18}", str(value)) else None


def _as_digest(value: object) -> str | None:
    found = re.fullmatch(r'(?:W/)?"?([0-9a-f]{40}|[0-9a-f]{64})"?', str(value))
    return found[1] if found else None
