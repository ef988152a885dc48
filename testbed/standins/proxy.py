"""A company's proxy: it wants a password, and opens TLS under a CA of its own. It leads to one Hub and nowhere else."""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import threading
from http.client import parse_headers
from urllib.parse import urlsplit

import trustme

# Nothing listens there, so only the proxy can answer for it.
_HUB_HOST = "127.0.0.2"


class Proxy:
    password = "proxy-password-" + "p" * 12

    def __init__(self, hub, unused_port):
        self.hub_endpoint = f"https://{_HUB_HOST}:{unused_port}"
        self.asked_for = set()
        self._hub = urlsplit(hub.url)
        authority = trustme.CA()
        self.ca_bundle = authority.cert_pem.bytes().decode()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(_HUB_HOST).configure_cert(self._tls)

    def __enter__(self):
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self._server.daemon_threads = True
        self.url = f"http://me:{self.password}@127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, client, *_):
        with contextlib.suppress(OSError), client.makefile("rb", buffering=0) as request:
            target = request.readline().split()[1].decode()
            self.asked_for.add(target)
            credentials = base64.b64encode(f"me:{self.password}".encode()).decode()
            if parse_headers(request)["Proxy-Authorization"] != f"Basic {credentials}":
                client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            elif f"https://{target}" != self.hub_endpoint:
                client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            else:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                self._relay(self._tls.wrap_socket(client.dup(), server_side=True))

    def _relay(self, client):
        with client, socket.create_connection((self._hub.hostname, self._hub.port)) as hub:
            while ready := select.select([client, hub], [], [], 60)[0]:
                if not (data := ready[0].recv(2**16)):
                    return
                (hub if ready[0] is client else client).sendall(data)
