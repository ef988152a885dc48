"""A small JSON client for the API server."""

import json
from urllib.parse import urlencode

import urllib3

UNREACHABLE = 0


class ApiError(Exception):
    """`status` is the HTTP status, or 0 when no answer came."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self):
        return self.status in (UNREACHABLE, 429) or self.status >= 500


class Api:
    def __init__(self, url, ssl_context):
        self.url = url
        self._pool = urllib3.connection_from_url(url, ssl_context=ssl_context, maxsize=32, retries=False, timeout=60)

    def get(self, path, **query):
        return self._call("GET", path, query)

    def post(self, path, body, **query):
        return self._call("POST", path, query, body)

    def restore(self, path, body):
        """Create an object as YAML, as a backup tool may. The server then re-encodes a ControllerRevision's data."""
        return self._call("POST", path, {}, body, "application/yaml")

    def put(self, path, body, **query):
        return self._call("PUT", path, query, body)

    def patch(self, path, body, *, strategic=False, **query):
        kind = "strategic-merge-patch" if strategic else "merge-patch"
        return self._call("PATCH", path, query, body, f"application/{kind}+json")

    def delete(self, path, body=None, **query):
        return self._call("DELETE", path, query, body)

    def watch(self, path, **query):
        """Yield (type, object) for each change, until the connection ends."""
        try:
            with self._send("GET", path, {"watch": "true", **query}, preload_content=False, timeout=None) as response:
                pending = b""
                for chunk in response.stream():
                    *lines, pending = (pending + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] == "ERROR":
                            raise ApiError(event["object"]["code"], event["object"]["message"])
                        yield event["type"], event["object"]
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(UNREACHABLE, f"watching {path}: {error}") from error

    def close(self):
        self._pool.close()

    def _call(self, method, path, query, body=None, content_type="application/json"):
        payload = None if body is None else json.dumps(body)
        return _decode(self._send(method, path, query, body=payload, headers={"Content-Type": content_type}))

    def _send(self, method, path, query, **options):
        try:
            response = self._pool.urlopen(method, f"{path}?{urlencode(query)}" if query else path, **options)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(UNREACHABLE, f"{method} {path}: {error}") from error
        if response.status >= 400:
            answer = _decode(response)
            message = answer.get("message") if isinstance(answer, dict) else answer
            raise ApiError(response.status, f"{method} {path}: {response.status} {message}")
        return response


def _decode(response):
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    return response.json() if is_json else response.data.decode(errors="replace")
