"""Xet's storage on loopback, as far as the real hf_xet client needs it for a download.

A file is a row of xorbs, and a xorb a row of chunks, each behind a header of 8 bytes. Nothing is compressed or shared.
"""

import hashlib
import json
import re
from urllib.parse import urlsplit

from testbed.standins.hub import SIGNATURE
from testbed.standins.serving import QuietHandler, Served

_CHUNK = 2**16
_STORED_CHUNK = 8 + _CHUNK


class XetStorage(Served):
    token = "token-for-xet"

    def __init__(self, xorb_bytes=2**26):
        self.chunks_a_xorb = xorb_bytes // _CHUNK
        self.blobs, self.tokens_seen, self.bytes_sent = {}, set(), 0
        self.refuse_from = None
        """Xorbs from this offset of a file on get a 403."""
        self.tamper = None
        """chunk -> chunk, of the same length."""

    def handler(self):
        return _Handler

    def offer(self, blob):
        name = hashlib.sha256(blob.digest.encode()).hexdigest()
        self.blobs[name] = blob
        return name

    def reconstruction(self, name, start, end):
        """Say which chunks of which xorbs hold a part of a file, and where to get them."""
        size, terms, xorbs = self.blobs[name].size, [], {}
        chunk, last = start // _CHUNK, -(-min(end, size) // _CHUNK)
        while chunk < last:
            first = chunk - chunk % self.chunks_a_xorb
            stop, xorb = min(last, first + self.chunks_a_xorb), hashlib.sha256(f"{name}{first}".encode()).hexdigest()
            chunks, length = {"start": chunk - first, "end": stop - first}, min(size, stop * _CHUNK) - chunk * _CHUNK
            at = chunks["start"] * _STORED_CHUNK
            span = {"start": at, "end": at + length + 8 * (stop - chunk) - 1}
            url = f"{self.url}/xorbs/{name}/{first}?Signature={SIGNATURE}"
            terms.append({"hash": xorb, "unpacked_length": length, "range": chunks})
            xorbs[xorb] = [{"url": url, "ranges": [{"chunks": chunks, "bytes": span}]}]
            chunk = stop
        return {"offset_into_first_range": start % _CHUNK, "terms": terms, "xorbs": xorbs}


class _Handler(QuietHandler):
    def do_GET(self):  # noqa: N802  named by http.server
        storage, path = self.server.owner, urlsplit(self.path).path
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        storage.tokens_seen.add(token)
        start, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        match path.split("/"):
            case ["", "v2", "reconstructions", name] if token == storage.token:
                if start >= storage.blobs[name].size:
                    return self.start(416, 0)
                body = json.dumps(storage.reconstruction(name, start, last + 1)).encode()
                self.start(200, len(body))
                return self.wfile.write(body)
            case ["", "xorbs", name, first] if storage.refuse_from is None or int(first) * _CHUNK < storage.refuse_from:
                self.start(206, last + 1 - start)
                return self.send_chunks(storage.blobs[name], int(first), start, last)
        return self.start(403, 0)

    def send_chunks(self, blob, first, start, last):
        storage = self.server.owner
        for number in range(first + start // _STORED_CHUNK, first + last // _STORED_CHUNK + 1):
            chunk = b"".join(blob.chunks(number * _CHUNK, min(blob.size, (number + 1) * _CHUNK)))
            storage.bytes_sent += len(chunk)
            # The version and the stored length, then the compression and the plain length.
            self.wfile.write(2 * (b"\0" + len(chunk).to_bytes(3, "little")) + (storage.tamper or bytes)(chunk))

    def start(self, status, length):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
