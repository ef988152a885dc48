"""Shows a fetch's progress: in the log, and over HTTP for the operator, since the Job has no right to write status."""

import contextlib
import json
import logging
import socket
import socketserver
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from dflash_operator.models.limits import in_units
from dflash_operator.models.progress import TransferProgress

LOG_SECONDS = 5.0

log = logging.getLogger(__name__)


@contextlib.contextmanager
def logged(progress: TransferProgress) -> Iterator[None]:
    done = threading.Event()

    def report() -> None:
        while not done.wait(LOG_SECONDS):
            if progress.total_bytes:
                log.info("fetched %s of %s", in_units(progress.fetched_bytes), in_units(progress.total_bytes))

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextlib.contextmanager
def served(progress: TransferProgress, host: str, port: int) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path != "/progress":
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            fetched = progress.fetched_bytes
            body = json.dumps({"fetchedBytes": fetched, "totalBytes": max(fetched, progress.total_bytes)}).encode()
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Log nothing, since the operator polls every few seconds."""

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: object) -> None:
            """Ignore a caller that hangs up."""

    try:
        server = Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        log.warning("warning: cannot serve progress on %s port %d: %s", host, port, error)
        yield
        return
    with server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
