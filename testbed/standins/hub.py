"""A Hugging Face Hub on loopback, as far as reading models goes, with the quirks of mirrors as switches."""

import hashlib
import json
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from testbed.standins.serving import QuietHandler, Served

SIGNATURE = "signature-of-the-link"

_HELD_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**20
_hashes = {}
_ROUTES = {
    "xet": r"/api/models/(?P<repo>[^/]+/[^/]+)/xet-read-token/(?P<revision>[^/]+)",
    "tree": r"/api/models/(?P<repo>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)/?",
    "commits": r"/api/models/(?P<repo>[^/]+/[^/]+)/commits/(?P<revision>[^/]+)",
    "info": r"/api/models/(?P<repo>[^/]+/[^/]+)(/revision/(?P<revision>.+))?",
    "file": r"/(?P<repo>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<path>.+)",
}


def _hash_of(path, status):
    """Return a file's hash. It is cached, so a big file that several commits share is read once."""
    version = (path, status.st_ino, status.st_size, status.st_mtime_ns)
    if version not in _hashes:
        with path.open("rb") as file:
            _hashes[version] = hashlib.file_digest(file, "sha256").hexdigest()
    return _hashes[version]


class Blob:
    """A file of a commit. A small one is kept in memory, so it survives edits of the folder; a big one is not."""

    def __init__(self, path, hash_if_big):
        self.path, self.size = path, path.stat().st_size
        self.content = path.read_bytes() if self.size <= _HELD_BYTES else None
        self.in_lfs = self.content is None or path.suffix in (".safetensors", ".bin", ".pt")
        if self.content is None and not hash_if_big:
            self.digest = hashlib.sha256(bytes(path)).hexdigest()
        elif self.in_lfs:
            self.digest = hashlib.sha256(self.content).hexdigest() if self.content else _hash_of(path, path.stat())
        else:
            self.digest = hashlib.sha1(b"blob %d\0%s" % (self.size, self.content)).hexdigest()

    def chunks(self, start, end):
        if self.content is not None:
            yield self.content[start:end]
            return
        with self.path.open("rb") as file:
            file.seek(start)
            for position in range(start, end, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, end - position))


@dataclass
class Repo:
    commits: dict = field(default_factory=dict)
    branches: dict = field(default_factory=dict)
    token: str | None = None
    gated: bool = False


class Hub(Served):
    def __init__(self):
        self.repos = {}
        self.requests = []
        self.bytes_sent = 0
        self.fail_with = None
        """A status to answer everything with."""
        self.failure_headers = {}
        self.fail_next = 0
        """So many requests get a 503."""
        self.page_size = 1000
        self.sparse_listing = False
        """The listing has names alone."""
        self.no_hashes = False
        self.no_lengths = False
        self.no_tree = False
        self.no_error_codes = False
        self.ignore_range = False
        self.cdn = None
        """Another Hub with the same repos, to which files in LFS are redirected."""
        self.xet = None
        """A XetStorage, which is offered for files in LFS."""
        self.tamper = None
        """(path, offset, chunk) -> chunk: may change what is sent, cut it short by shortening it, or block."""
        self.tokens_seen = set()

    def handler(self):
        return _Handler

    def publish(self, repo_id, folder, revision="main", hash_big_files=True):
        """Publish a folder as a commit. Big files that are not hashed can be checked, but not fetched."""
        folder = Path(folder)
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): Blob(path, hash_big_files) for path in paths}
        commit = hashlib.sha1(json.dumps({name: blob.digest for name, blob in files.items()}).encode()).hexdigest()
        repo = self.repos.setdefault(repo_id, Repo())
        repo.commits[commit], repo.branches[revision] = files, commit
        return commit

    def require_token(self, repo_id, token, gated=False):
        """Make a repo private, or gated: a gated repo shows its listing to anyone, but its files only to the token."""
        repo = self.repos.setdefault(repo_id, Repo())
        repo.token, repo.gated = token, gated


class _Handler(QuietHandler):
    def do_HEAD(self):  # noqa: N802  named by http.server
        self.do_GET()

    def do_GET(self):  # noqa: N802  named by http.server
        self.hub = hub = self.server.owner
        url = urlsplit(self.path)
        hub.requests.append(url.path)
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        hub.tokens_seen.add(self.token)
        if hub.fail_next:
            hub.fail_next -= 1
            return self.reply(503, {"error": "try again"}, hub.failure_headers)
        if hub.fail_with:
            return self.reply(hub.fail_with, {"error": "failing on purpose"}, hub.failure_headers)
        for route, pattern in _ROUTES.items():
            if found := re.fullmatch(pattern, url.path):
                parts = {name: unquote(value) for name, value in found.groupdict().items() if value}
                return self.route(route, parts, parse_qs(url.query))
        return self.refuse(404, None)

    def route(self, route, parts, query):
        repo = self.hub.repos.get(parts["repo"])
        is_locked = repo is not None and repo.token not in (None, self.token)
        if is_locked and repo.gated and route in ("file", "xet"):
            return self.refuse(403 if self.token else 401, "GatedRepo")
        if is_locked and not repo.gated and self.token:
            return self.refuse(401, None, "Invalid credentials in Authorization header")
        if repo is None or (is_locked and not repo.gated):
            is_stranger = not self.token and not self.hub.no_error_codes
            return (
                self.refuse(401, None, "Invalid username or password.")
                if is_stranger
                else self.refuse(404, "RepoNotFound")
            )
        revision = parts.get("revision", "main")
        commit = repo.branches.get(revision, revision)
        if commit not in repo.commits:
            return self.refuse(404, "RevisionNotFound")
        files = repo.commits[commit]
        if route == "info":
            siblings = [{"rfilename": name} for name in files]
            return self.reply(200, {"id": parts["repo"], "sha": commit, "private": False, "siblings": siblings})
        if route == "xet":
            xet = self.hub.xet
            return self.reply(200, {"casUrl": xet.url, "accessToken": xet.token, "exp": int(time.time()) + 900})
        if route in ("tree", "commits"):
            return self.page(route, repo, files, int(query.get("cursor", [0])[0]))
        if parts["path"] not in files:
            return self.refuse(404, "EntryNotFound")
        return self.file(commit, parts["path"], files[parts["path"]])

    def page(self, route, repo, files, cursor):
        if route == "commits":
            entries = [{"id": commit} for commit in reversed(repo.commits)]
        elif self.hub.no_tree:
            return self.refuse(404, None)
        else:
            entries = [self.entry(name, blob) for name, blob in files.items()]
        end = cursor + self.hub.page_size
        link = f'<{self.hub.url}{urlsplit(self.path).path}?recursive=true&cursor={end}>; rel="next"'
        return self.reply(200, entries[cursor:end], {"Link": link} if end < len(entries) else {})

    def entry(self, name, blob):
        entry = {"type": "file", "path": name}
        if not self.hub.sparse_listing:
            entry["size"] = blob.size
        if self.hub.sparse_listing or self.hub.no_hashes:
            return entry
        if not blob.in_lfs:
            return entry | {"oid": blob.digest}
        pointer_id = hashlib.sha1(blob.digest.encode()).hexdigest()
        return entry | {"oid": pointer_id, "lfs": {"oid": blob.digest, "size": blob.size, "pointerSize": 134}}

    def file(self, commit, name, blob):
        hub = self.hub
        etag = f'"{blob.size}-0"' if hub.no_hashes else f'"{blob.digest}"'
        headers = {"X-Repo-Commit": commit}
        if hub.xet and blob.in_lfs:
            headers["X-Xet-Hash"] = hub.xet.offer(blob)
        if hub.cdn and blob.in_lfs:
            signed = f"{hub.cdn.url}{self.path}?Signature={SIGNATURE}"
            linked = {"Location": signed, "X-Linked-Etag": etag, "X-Linked-Size": blob.size}
            return self.reply(302, {}, headers | linked)
        status, start, end = 200, 0, blob.size
        headers["ETag"] = etag
        if not hub.ignore_range and (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            status, start, end = 206, int(asked[1]), min(int(asked[2] or end) + 1, end)
            if start >= end:
                return self.refuse(416, None)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{blob.size}"
        self.start(status, headers | ({"Connection": "close"} if hub.no_lengths else {"Content-Length": end - start}))
        if self.command == "GET":
            self.send_bytes(name, blob, start, end)
        return None

    def send_bytes(self, name, blob, position, end):
        for chunk in blob.chunks(position, end):
            sent = self.hub.tamper(name, position, chunk) if self.hub.tamper else chunk
            self.hub.bytes_sent += len(sent)
            self.wfile.write(sent)
            position += len(sent)
            if len(sent) < len(chunk):
                self.close_connection = True
                return

    def refuse(self, status, code, message="refused"):
        named = (
            {} if self.hub.no_error_codes else {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
        )
        self.reply(status, {"error": message}, named)

    def reply(self, status, document, headers=None):
        body = json.dumps(document).encode()
        self.start(status, {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {}))
        if self.command == "GET":
            self.wfile.write(body)

    def start(self, status, headers):
        self.send_response_only(status)
        for name, value in ({"Date": self.date_time_string()} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
