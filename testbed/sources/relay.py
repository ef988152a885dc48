"""Stands between a client and a real server, to record what passes and to spoil some of it."""

import contextlib
import http.client
import ssl
import threading
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

import trustme

from testbed.standins.serving import QuietHandler


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    """By names in lower case."""
    body: bytes = b""
    cut_at: int | None = None
    """Hang up after this many bytes of the body."""


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    upstream: str

    def forward(self):
        """The Host header stays, so S3's signatures hold and a registry's links lead back to the relay."""
        with contextlib.closing(http.client.HTTPConnection(self.upstream, timeout=30)) as server:
            server.request(self.method, self.path, self.body or None, self.headers)
            reply = server.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            headers.pop("transfer-encoding", None)
            return Reply(reply.status, headers, reply.read())


class Relay:
    """`answer` takes a Request and returns a Reply. Tests replace it."""

    def __init__(self, upstream_url="", *, tls=False):
        self._upstream, self._tls = urlsplit(upstream_url).netloc, tls
        self.answer = Request.forward
        self.requests, self._sent = [], []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.relay, self._server.handle_error = self, lambda *_: None  # Clients hang up.
        if self._tls:
            authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self.ca_bundle = authority.cert_pem.bytes().decode()
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        self.url = f"{'https' if self._tls else 'http'}://{self.address}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def bytes_sent(self):
        return sum(self._sent)

    def forget(self):
        self.answer = Request.forward
        self.requests.clear()
        self._sent.clear()

    def serve(self, method, path, headers, body):
        self.requests.append(request := Request(method, path, headers, body, self._upstream))
        reply = self.answer(request)
        self._sent.append(len(reply.body[: reply.cut_at]))
        return reply


class _Handler(QuietHandler):
    def do_GET(self):  # noqa: N802  named by http.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.relay.serve(self.command, self.path, headers, body)
        length = {} if self.command == "HEAD" else {"content-length": len(reply.body)}
        self.send_response_only(reply.status)
        for name, value in (reply.headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: reply.cut_at])
        self.close_connection = reply.cut_at is not None

    do_HEAD = do_POST = do_GET  # noqa: N815
