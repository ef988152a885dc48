"""What the stand-in hub and Xet's storage share: an HTTP server on a free loopback port."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Served:
    """Serves while in a `with` block. A handler finds it as `self.server.owner`."""

    def handler(self):
        raise NotImplementedError

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), self.handler())
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """Ignore broken connections: tests disconnect and kill clients on purpose."""
