"""The Kubernetes client. Objects go in and come out as plain JSON.

`Connection` sends single requests, which is all that the kubectl plugin needs. `Client` adds what the long-running
operator needs: retries, paging, logging in again, and no writes without the Lease.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Self

import aiohttp
import yaml
from aiohttp.http_exceptions import HttpProcessingError
from kubernetes.aio.client import ApiClient, Configuration
from pydantic_core import from_json

from dflash_operator.api.model import Json
from dflash_operator.api.names import OPERATOR
from dflash_operator.api.uri import without_login
from dflash_operator.kube.kinds import NODE, Kind
from dflash_operator.kube.kubeconfig import log_in_operator
from dflash_operator.models.faults import InputError

# The reasons of an ApiError that callers compare. The first two are the API server's own.
ALREADY_EXISTS = "AlreadyExists"
CONFLICT = "Conflict"
NOT_LEADER = "NotLeader"

FORBIDDEN = 403

_PAGE_SIZE = 250
_TIMEOUT_SECONDS = 30.0
_WATCH_SECONDS = 300
_RETRY_PAUSES_SECONDS = (0.1, 0.3, 1.0)
_MAX_RETRY_AFTER_SECONDS = 10
_MAX_MESSAGE_CHARACTERS = 600
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

_Body = Json | Sequence[Json] | str | None


class ApiError(Exception):
    """A failed request. The status is 0 if there was no HTTP response."""

    def __init__(self, status: int, reason: str, message: str, object_name: str | None = None) -> None:
        super().__init__(message)
        self.status, self.reason, self.object_name = status, reason, object_name
        self.retry_after = 0

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class Connection:
    def __init__(self, configuration: Configuration, user_agent: str) -> None:
        self.configuration, self._user_agent = configuration, user_agent

    @property
    def host(self) -> str:
        return without_login(self.configuration.host)

    async def __aenter__(self) -> Self:
        with self._reaching():
            self._api = ApiClient(self.configuration)
        self._api.user_agent = self._user_agent
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._api.close()

    async def send(self, method: str, path: str, **request: Any) -> bytes:
        with self._reaching():
            return await (await self._open(method, path, **request)).read()

    async def stream(self, path: str, **request: Any) -> AsyncIterator[bytes]:
        """Yield the lines of a response as they arrive."""
        with self._reaching(), contextlib.closing(await self._open("GET", path, **request)) as response:
            async for line in response.content:
                yield line

    async def _open(
        self, method: str, path: str, seconds: float, body: _Body = None, query: Json | None = None, accept: str = "*/*"
    ) -> aiohttp.ClientResponse:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        if isinstance(body, Sequence):
            content_type = "application/yaml" if isinstance(body, str) else "application/json-patch+json"
        headers = {"Content-Type": content_type, "Accept": accept}
        # Read for each request, because reading renews a token that has expired.
        if token := (await self.configuration.get_api_key_with_prefix("BearerToken") or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise InputError("BadKubeconfig", "the kubeconfig's token has characters that are not allowed")
            headers["Authorization"] = token
        request = await self._api.param_serialize(
            method, path, query_params=query, header_params=headers, body=body, _host=self.host
        )
        response: aiohttp.ClientResponse = (await self._api.call_api(*request, _request_timeout=seconds)).response
        if response.status >= 400:
            error, wait = _parse_error(response.status, await response.read()), response.headers.get("Retry-After", "")
            error.retry_after = int(wait) if wait.isdecimal() else 0
            raise error
        return response

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            # asyncio says only "Connect call failed", and nothing at all for a timeout.
            code = error.__cause__.errno if isinstance(error.__cause__, ConnectionError) else None
            cause = os.strerror(code) if code else str(error) or "timed out"
            raise ApiError(0, "Unreachable", f"cannot reach {self.host}: {cause}") from error


class Client(Connection):
    def __init__(self, kubeconfig: str | None, context: str | None, namespaces: Sequence[str] = ()) -> None:
        super().__init__(Configuration(), OPERATOR)
        self._kubeconfig, self._context = kubeconfig, context
        self.namespaces = sorted(set(namespaces))
        """The namespaces to watch. Empty means all."""
        self.may_write: Callable[[], bool] = lambda: True

    def sibling(self) -> "Client":
        return Client(self._kubeconfig, self._context, self.namespaces)

    def namespaces_of(self, kind: Kind) -> Sequence[str | None]:
        return self.namespaces if self.namespaces and kind is not NODE else [None]

    async def __aenter__(self) -> Self:
        await self.log_in()
        return await super().__aenter__()

    async def log_in(self) -> None:
        await asyncio.to_thread(log_in_operator, self._kubeconfig, self._context, self.configuration)

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Json | None:
        try:
            return await self._json("GET", kind.path(namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def list(self, kind: Kind, namespace: str | None = None, **query: str) -> list[Json]:
        items: list[Json] = (await self._json("GET", kind.path(namespace), query=query))["items"]
        return items

    async def scan(
        self, kind: Kind, namespaces: Sequence[str | None] = (), *, metadata_only: bool = False, **query: str
    ) -> AsyncIterator[Json]:
        """List objects one page at a time, by default in all watched namespaces."""
        for namespace in namespaces or self.namespaces_of(kind):
            try:
                async for page in self.pages(kind, namespace, query, metadata_only=metadata_only):
                    for item in page["items"] or ():
                        yield item if metadata_only else {"apiVersion": kind.api_version, "kind": kind.name} | item
            except ApiError as error:
                # A deleted namespace takes our RoleBinding with it, and must not stop the work in the others.
                if error.status != FORBIDDEN or namespaces or namespace is None:
                    raise

    async def pages(
        self, kind: Kind, namespace: str | None, query: Json | None = None, *, metadata_only: bool = False
    ) -> AsyncGenerator[Json]:
        accept = _METADATA_ONLY if metadata_only else "application/json"
        query = {"limit": _PAGE_SIZE} | (query or {})
        while True:
            page = await self._json("GET", kind.path(namespace), query=query, accept=accept)
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def watch(self, kind: Kind, namespace: str | None, version: str) -> AsyncIterator[tuple[Json, bool]]:
        """Yield each object that changes after this version of the list, and whether it was deleted, for a while."""
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": _WATCH_SECONDS}
        try:
            async for line in self.stream(kind.path(namespace), query=query, seconds=_WATCH_SECONDS + _TIMEOUT_SECONDS):
                event = from_json(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 0), "WatchFailed", event["object"].get("message", ""))
                yield event["object"], event["type"] == "DELETED"
        except (ValueError, HttpProcessingError) as error:
            raise ApiError(0, "WatchFailed", f"the watch of {kind.plural} was cut in the middle of an event") from error

    async def create(self, kind: Kind, body: Json) -> Json:
        # Sent as YAML, so that the server stores its own JSON encoding. It compares a ControllerRevision's data byte
        # for byte, and with any other encoding it would refuse the first patch as a change to immutable data.
        typed = yaml.safe_dump({"apiVersion": kind.api_version, "kind": kind.name, **body}, default_style='"')
        # Strict, so that a misspelt key in a podTemplate is reported and not dropped.
        query = {"fieldValidation": "Strict"}
        return await self._json("POST", kind.path(body["metadata"]["namespace"]), body=typed, query=query)

    async def patch(self, kind: Kind, namespace: str, name: str, changes: Json | Sequence[Json], **query: str) -> Json:
        """Apply a merge patch, or a JSON patch if `changes` is a list of operations."""
        return await self._json("PATCH", kind.path(namespace, name), body=changes, query=query)

    async def replace(self, kind: Kind, body: Json) -> Json:
        return await self._json("PUT", kind.path(body["metadata"]["namespace"], body["metadata"]["name"]), body=body)

    async def replace_status(self, kind: Kind, body: Json) -> Json:
        metadata = body["metadata"]
        return await self._json("PUT", f"{kind.path(metadata['namespace'], metadata['name'])}/status", body=body)

    async def delete(
        self, kind: Kind, namespace: str, name: str, grace_seconds: int | None = None, **preconditions: str
    ) -> None:
        options: Json = {"propagationPolicy": "Background", "preconditions": preconditions}
        options |= {"gracePeriodSeconds": grace_seconds} if grace_seconds else {}
        try:
            await self.call("DELETE", kind.path(namespace, name), body=options)
        except ApiError as error:
            if error.status != 404:
                raise

    async def call(self, method: str, path: str, **request: Any) -> bytes:
        """Send a request with retries. A failed write may still have happened, so it is retried only after a 429."""
        for pause in _RETRY_PAUSES_SECONDS:
            try:
                return await self._call_once(method, path, **request)
            except ApiError as error:
                if error.status != 429 and not (method == "GET" and error.is_transient):
                    raise
                await asyncio.sleep(max(pause, min(error.retry_after, _MAX_RETRY_AFTER_SECONDS)))
        return await self._call_once(method, path, **request)

    async def _call_once(self, method: str, path: str, **request: Any) -> bytes:
        if method != "GET" and not self.may_write():
            raise ApiError(0, NOT_LEADER, "this replica no longer holds the Lease")
        try:
            return await self.send(method, path, seconds=_TIMEOUT_SECONDS, **request)
        except ApiError as error:
            if error.status == 401:
                await self.log_in()
            raise

    async def _json(self, method: str, path: str, **request: Any) -> Json:
        content = await self.call(method, path, **request)
        try:
            reply: Json = from_json(content)
        except ValueError as error:
            raise ApiError(0, "Unreachable", f"{self.host} does not answer like a Kubernetes API server") from error
        return reply


def _parse_error(status: int, content: bytes) -> ApiError:
    try:
        reply = from_json(content)
        name = (reply.get("details") or {}).get("name")
        return ApiError(status, reply.get("reason") or "Refused", reply["message"][:_MAX_MESSAGE_CHARACTERS], name)
    except (ValueError, KeyError, AttributeError, TypeError):
        return ApiError(status, "Refused", f"the API server answered HTTP {status}")
