"""The objects under one prefix, as they were when they were listed."""

import hashlib
import re
from collections.abc import Generator, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path, PurePosixPath

from dflash_operator.api.uri import BucketFolder
from dflash_operator.models.checksums import Checksum
from dflash_operator.models.faults import FaultError, InputError, source_changed
from dflash_operator.models.limits import MAX_FILES
from dflash_operator.models.ranges import first_byte
from dflash_operator.models.retrying import OutageError, resumed
from dflash_operator.models.s3.checksums import find_checksum, names_content
from dflash_operator.models.s3.client import Bucket, Reply, bare
from dflash_operator.models.s3.read_ahead import ReadAhead
from dflash_operator.models.s3.settings import CONNECTIONS
from dflash_operator.models.source import RepoFile, index_files, is_hidden, too_many_files
from dflash_operator.models.trainer_state import is_trainer_state, without_trainer_state

_MOST_PAGES = 1000
_MOST_OBJECTS = 5 * MAX_FILES  # with those that are skipped
_UPLOAD_IS_ABANDONED = timedelta(hours=1)


class BucketSource:
    repo_id: str | None = None
    broken_links: tuple[str, ...] = ()

    def __init__(self, folder: BucketFolder, commit: str | None, secret: Path | None) -> None:
        self.name = str(folder)
        self._bucket = Bucket(folder, secret)
        self._prefix = folder.prefix and f"{folder.prefix}/"
        self._on_aws = bool(re.search(r"[.]amazonaws[.]com([.]cn)?$", self._bucket.host))
        self._is_directory_bucket = folder.bucket.endswith("--x-s3")
        self._read_ahead = ReadAhead(CONNECTIONS)
        self._objects = self._list()
        self.files = self._index(self._objects)
        self.commit = _fingerprint(self.files)
        if commit and commit != self.commit:
            now = f"its fingerprint is {self.commit[:12]}" if self.files else "it is empty"
            raise source_changed(self.name, f"{now}, and {commit[:12]} was checked")
        if not self.files:
            fix = "name the folder that holds the model's config.json, and upload the model if it is not there"
            raise InputError("ModelNotFound", f"{self._bucket.host} has no objects under {self.name}/: {fix}")

    def stream(self, path: str, start: int = 0, end: int | None = None) -> Generator[bytes]:
        listed = self._objects[path]
        one_try = partial(self._bucket.read, listed["Key"], listed.get("ETag", ""))
        read = partial(resumed, one_try, cut=self._bucket.outage(f"sent only a part of {path}"))
        return self._read_ahead.stream(read, start, listed["Size"] if end is None else min(end, listed["Size"]))

    def checksum(self, path: str) -> Checksum | None:
        listed = self._objects[path]
        head = self._ask("head_object", Key=listed["Key"], ChecksumMode="ENABLED")
        self._bucket.require_version(listed["Key"], listed.get("ETag", ""), head)
        on_aws = self._on_aws and not self._is_directory_bucket  # whose ETags are random
        return find_checksum(head, partial(self._part_bytes, listed), on_aws=on_aws)

    def require_untouched(self) -> None:
        if _fingerprint(self._index(self._list())) != self.commit:
            raise source_changed(self.name, "it was written to while it was being copied")

    def uploads(self) -> list[str]:
        """List the files that are being uploaded in parts. Until that ends, a listing shows their old versions."""
        recent = datetime.now(UTC) - _UPLOAD_IS_ABANDONED
        paths = []
        for upload in self._ask("list_multipart_uploads", Prefix=self._prefix).get("Uploads", ()):
            path = upload.get("Key", "").removeprefix(self._prefix)
            # An upload that began before the object was last written has been given up, and made again.
            written = self._objects.get(path, {}).get("LastModified", recent)
            if "Initiated" in upload and upload["Initiated"] > max(recent, written):
                paths.append(path)
        return [path for path in paths if not (is_hidden(path) or is_trainer_state(path))]

    def _list(self) -> dict[str, Reply]:
        objects = {
            each["Key"].removeprefix(self._prefix): each
            for each in self._pages()
            if each.get("Key", "").startswith(self._prefix) and "Size" in each
        }
        folders = {str(parent) for path in objects for parent in PurePosixPath(path).parents}
        return {
            path: each
            for path, each in objects.items()
            if not (is_hidden(path) or _marks_a_folder(path, each["Size"], folders))
        }

    def _pages(self) -> Iterator[Reply]:
        following: dict[str, str] = {}
        count = 0
        for _ in range(_MOST_PAGES):
            page = self._bucket.call("list_objects_v2", Prefix=self._prefix, **following)
            if not page.keys() & {"IsTruncated", "Contents", "KeyCount"}:
                raise self._bucket.not_s3()
            if (count := count + len(page.get("Contents", ()))) > _MOST_OBJECTS:
                raise too_many_files(self.name)
            yield from page.get("Contents", ())
            if not page.get("IsTruncated"):
                return
            if page.get("NextContinuationToken") in (None, *following.values()):
                break
            following = {"ContinuationToken": page["NextContinuationToken"]}
        raise self._bucket.outage("sent a listing with no end")

    def _index(self, objects: dict[str, Reply]) -> dict[str, RepoFile]:
        return index_files(self.name, (RepoFile(path, o["Size"], self._digest(o)) for path, o in objects.items()))

    def _digest(self, listed: Reply) -> str:
        etag, size = listed.get("ETag", ""), listed["Size"]
        if names_content(etag, size):
            return f"etag:{bare(etag)}:{size}"
        written = listed["LastModified"].timestamp() if "LastModified" in listed else None
        version = f"{self.name}\0{listed['Key']}\0{etag}\0{size}\0{written}"
        return f"version:{hashlib.sha256(version.encode(errors='replace')).hexdigest()}"

    def _part_bytes(self, listed: Reply, parts: int) -> int | None:
        """Find the size of an upload's parts, if they are even. Not every store gives it in reply to a HEAD."""
        first, last = (self._ask("get_object", Key=listed["Key"], PartNumber=number) for number in (1, parts))
        for reply in filter(None, (first, last)):
            reply["Body"].close()
        size: int = first.get("ContentLength", 0)
        start = first_byte(last.get("ContentRange"))
        is_even = start == (parts - 1) * size and 0 < listed["Size"] - start <= size
        return size if is_even else None

    def _ask(self, operation: str, **arguments: object) -> Reply:
        """Make a call that a store may lack or a policy may forbid. A real fault shows when the object is read."""
        try:
            return self._bucket.call(operation, **arguments)
        except OutageError:
            raise
        except FaultError:
            return {}


def _marks_a_folder(path: str, size: int, folders: set[str]) -> bool:
    """Consoles end a marker with a slash, Hadoop with _$folder$, and others leave an empty object."""
    return not path or path.endswith(("/", "_$folder$")) or (not size and path in folders)


def _fingerprint(files: dict[str, RepoFile]) -> str:
    """Hash the files that a fetch copies. Revisions store the result, so it never changes."""
    listing = "".join(f"{path}\0{file.digest}\0" for path, file in without_trainer_state(files).items())
    return hashlib.sha256(listing.encode()).hexdigest()[:40]
