"""The API server, through the kubernetes client, in plain JSON."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration
from pydantic_core import from_json

from dflash_operator.api.model import Json
from dflash_operator.api.names import OPERATOR
from dflash_operator.api.uri import without_login
from dflash_operator.kube.kinds import NODE, Kind

# The reasons of an ApiError that callers compare. The first two are the API server's own.
ALREADY_EXISTS = "AlreadyExists"
CONFLICT = "Conflict"
NOT_LEADER = "NotLeader"

_PAGE_SIZE = 250
_TIMEOUT_SECONDS = 30.0
_RETRY_PAUSES_SECONDS = (0.1, 0.3, 1.0)
_LONGEST_RETRY_AFTER_SECONDS = 10
_MOST_MESSAGE_CHARACTERS = 600
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

_Body = Json | Sequence[Json] | str | None


class ApiError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason
        self.retry_after = 0

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class NoCredentials(Exception):
    pass


class Client:
    def __init__(self, kubeconfig: str | None, context: str | None, namespaces: Sequence[str] = ()) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self.namespaces = sorted(set(namespaces))
        """Those that are ours to watch; none for all."""
        self.configuration = Configuration()
        self.may_write: Callable[[], bool] = lambda: True

    @property
    def host(self) -> str:
        return without_login(self.configuration.host)

    def sibling(self) -> "Client":
        return Client(self._kubeconfig, self._context, self.namespaces)

    def namespaces_of(self, kind: Kind) -> Sequence[str | None]:
        return self.namespaces if self.namespaces and kind is not NODE else [None]

    async def __aenter__(self) -> "Client":
        await self.log_in()
        self._api = ApiClient(self.configuration)
        self._api.user_agent = OPERATOR
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._api.close()

    async def log_in(self) -> None:
        """As kubectl does: a kubeconfig that is named, else the pod's account, else the default kubeconfig."""
        named = self._kubeconfig or os.environ.get("KUBECONFIG")
        try:
            if not named and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(self.configuration)
            else:
                context = self._context or _first_current_context(named or "")
                await config.load_kube_config(named, context, self.configuration, persist_config=False)
        except yaml.YAMLError as error:
            # The parser's own message would quote the file, which holds credentials.
            raise NoCredentials("the kubeconfig is not valid YAML") from error
        except (config.ConfigException, OSError, TypeError, AttributeError) as error:
            raise NoCredentials(f"cannot use the kubeconfig {named or '~/.kube/config'}: {error}") from error

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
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
        """A page at a time, by default from all of our namespaces."""
        accept = _METADATA_ONLY if metadata_only else "application/json"
        for namespace in namespaces or self.namespaces_of(kind):
            position: dict[str, str] = {}
            while True:
                page = await self._json(
                    "GET", kind.path(namespace), query=query | position | {"limit": _PAGE_SIZE}, accept=accept
                )
                for item in page["items"] or ():
                    yield item if metadata_only else {"apiVersion": kind.api_version, "kind": kind.name} | item
                if not page["metadata"].get("continue"):
                    break
                position = {"continue": page["metadata"]["continue"]}

    async def create(self, kind: Kind, body: Json) -> Json:
        # Sent as YAML, which the server turns into its own spelling of JSON. It keeps a ControllerRevision's data
        # byte for byte, and would take any other spelling for a forbidden change at the first patch.
        typed = yaml.safe_dump({"apiVersion": kind.api_version, "kind": kind.name, **body}, default_style='"')
        # Strict, so that a misspelt key in a podTemplate is reported and not dropped.
        query = {"fieldValidation": "Strict"}
        return await self._json("POST", kind.path(body["metadata"]["namespace"]), body=typed, query=query)

    async def patch(self, kind: Kind, namespace: str, name: str, changes: Json | Sequence[Json], **query: str) -> Json:
        """A merge patch, or a JSON patch's operations."""
        return await self._json("PATCH", kind.path(namespace, name), body=changes, query=query)

    async def replace(self, kind: Kind, body: Json) -> Json:
        return await self._json("PUT", kind.path(body["metadata"]["namespace"], body["metadata"]["name"]), body=body)

    async def replace_status(self, kind: Kind, body: Json) -> Json:
        metadata = body["metadata"]
        return await self._json("PUT", f"{kind.path(metadata['namespace'], metadata['name'])}/status", body=body)

    async def delete(self, kind: Kind, namespace: str, name: str, **preconditions: str) -> None:
        options = {"propagationPolicy": "Background", "preconditions": preconditions}
        try:
            await self.call("DELETE", kind.path(namespace, name), body=options)
        except ApiError as error:
            if error.status != 404:
                raise

    async def call(
        self, method: str, path: str, *, body: _Body = None, query: Json | None = None, accept: str = "*/*"
    ) -> bytes:
        """A write that failed may still have happened, so it is sent again only if it was turned away unread."""
        for pause in _RETRY_PAUSES_SECONDS:
            try:
                return await self._call_once(method, path, body, query, accept)
            except ApiError as error:
                if error.status != 429 and not (method == "GET" and error.is_transient):
                    raise
                await asyncio.sleep(max(pause, min(error.retry_after, _LONGEST_RETRY_AFTER_SECONDS)))
        return await self._call_once(method, path, body, query, accept)

    async def _call_once(self, method: str, path: str, body: _Body, query: Json | None, accept: str) -> bytes:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        if isinstance(body, Sequence):
            content_type = "application/yaml" if isinstance(body, str) else "application/json-patch+json"
        request = await self._api.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Content-Type": content_type, "Accept": accept},
            body=body,
            auth_settings=["BearerToken"],
        )
        if method != "GET" and not self.may_write():
            raise ApiError(0, NOT_LEADER, "this replica no longer holds the Lease")
        try:
            response = await self._api.call_api(*request, _request_timeout=_TIMEOUT_SECONDS)
            content: bytes = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, "Unreachable", f"cannot reach {self.host}: {error!s}") from error
        if response.status == 401:
            await self.log_in()
        if response.status >= 400:
            refusal, wait = _error(response.status, content), response.headers.get("Retry-After", "")
            refusal.retry_after = int(wait) if wait.isdecimal() else 0
            raise refusal
        return content

    async def _json(self, method: str, path: str, **request: Any) -> Json:
        content = await self.call(method, path, **request)
        try:
            reply: Json = from_json(content)
        except ValueError as error:
            raise ApiError(0, "Unreachable", f"what answers at {self.host} is no API server") from error
        return reply


def _first_current_context(files: str) -> str | None:
    """Of several files that set one, kubectl takes the first, and the package would take the last."""
    paths = filter(Path.is_file, map(Path, files.split(os.pathsep)))
    contexts = ((yaml.safe_load(path.read_bytes()) or {}).get("current-context") for path in paths)
    return next(filter(None, contexts), None)


def _error(status: int, content: bytes) -> ApiError:
    try:
        reply = json.loads(content)
        return ApiError(status, reply.get("reason") or "Refused", reply["message"][:_MOST_MESSAGE_CHARACTERS])
    except (ValueError, KeyError, AttributeError, TypeError):
        return ApiError(status, "Refused", f"the API server answered HTTP {status}")
