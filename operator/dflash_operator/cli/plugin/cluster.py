"""The DFlashDeployments of a cluster: reading, watching and annotating them."""

import contextlib
import json
from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.uri import without_login
from dflash_operator.cli.plugin.failure import Failure, Mistake, NoSuchResource, Outage
from dflash_operator.cli.plugin.kubeconfig import Login
from dflash_operator.cli.plugin.resource import ResourceView
from dflash_operator.kube.kinds import RESOURCE

_TIMEOUT_SECONDS = 15.0
# Flux removes the fields of any manager whose name starts with kubectl.
_FIELD_MANAGER = "dflashctl"
_MOST_MESSAGE_CHARACTERS = 600


class Cluster:
    def __init__(self, login: Login, namespace: str | None) -> None:
        self.namespace = namespace or login.namespace
        self._login, self._host = login, without_login(login.configuration.host)
        with self._reaching():
            self._pool = RESTClientObject(login.configuration).pool_manager

    def get(self, name: str, *, seconds: float = _TIMEOUT_SECONDS) -> ResourceView:
        with self._request("GET", self._path(name), seconds=min(seconds, _TIMEOUT_SECONDS)) as reply:
            return ResourceView.of(json.load(reply))

    def list(self, *, everywhere: bool) -> list[ResourceView]:
        with self._request("GET", RESOURCE.path() if everywhere else self._path()) as reply:
            return [ResourceView.of(item) for item in json.load(reply)["items"]]

    def annotate(self, name: str, annotations: dict[str, str]) -> ResourceView:
        path = f"{self._path(name)}?fieldManager={_FIELD_MANAGER}"
        with self._request("PATCH", path, {"metadata": {"annotations": annotations}}) as reply:
            return ResourceView.of(json.load(reply))

    def watch(self, name: str, seconds: int) -> Iterator[ResourceView]:
        """Its present state and then each change, until the time is up, it is deleted or the server has had enough."""
        query = urlencode({"watch": "true", "fieldSelector": f"metadata.name={name}", "timeoutSeconds": seconds})
        with self._request("GET", f"{self._path()}?{query}", seconds=seconds + 2) as reply:
            for event in map(json.loads, reply):
                if event["type"] not in ("ADDED", "MODIFIED"):
                    return
                yield ResourceView.of(event["object"])

    def _path(self, name: str | None = None) -> str:
        return RESOURCE.path(quote(self.namespace, safe=""), name)

    @contextlib.contextmanager
    def _request(
        self, method: str, path: str, patch: Json | None = None, *, seconds: float = _TIMEOUT_SECONDS
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        with self._reaching():
            reply = self._pool.request(
                method,
                self._login.configuration.host + path,
                body=patch and json.dumps(patch),
                headers=self._headers(),
                timeout=seconds,
                retries=False,
                preload_content=False,
            )
            try:
                if reply.status != HTTPStatus.OK:
                    raise self._refusal(reply)
                yield reply
            except (ValueError, KeyError, TypeError) as error:
                raise Outage("NotKubernetes", f"{self._host} does not answer as an API server does") from error
            finally:
                reply.close()

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, ImportError) as error:
            message = f"cannot reach the cluster at {self._host} ({error.__cause__ or error}): check the context"
            raise Outage("Unreachable", f"{message} and the network") from error

    def _headers(self) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict(
            [("User-Agent", _FIELD_MANAGER), ("Content-Type", "application/merge-patch+json")]
        )
        headers.extend(self._login.impersonation)
        # Asked for each time, since that renews a token that has expired.
        if token := (self._login.configuration.get_api_key_with_prefix("BearerToken") or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise Mistake("BadKubeconfig", "the kubeconfig's token holds characters that no token has")
            headers["Authorization"] = token
        return headers

    def _refusal(self, reply: urllib3.BaseHTTPResponse) -> Failure:
        try:
            answer = json.load(reply)
            said, name = answer["message"][:_MOST_MESSAGE_CHARACTERS], answer.get("details", {}).get("name")
        except (ValueError, KeyError, TypeError):
            said, name = f"{self._host} answered HTTP {reply.status}", None
        if reply.status == HTTPStatus.NOT_FOUND and name:
            message = f"namespace {self.namespace} has no {names.KIND} {name}: kubectl dflash status -A lists them all"
            return NoSuchResource("NotFound", message)
        if reply.status == HTTPStatus.NOT_FOUND:
            message = f"the cluster at {self._host} has no {names.KIND} CRD: install the chart, or check the context"
            return Failure("NoCrd", message)
        if reply.status == HTTPStatus.UNAUTHORIZED:
            return Failure("Unauthorized", f"the cluster at {self._host} does not accept your login: log in again")
        if reply.status == HTTPStatus.FORBIDDEN:
            return Failure("Forbidden", f"{said}. Reading takes the view role, and a retry the edit role")
        if reply.status == HTTPStatus.TOO_MANY_REQUESTS or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return Outage("Unavailable", f"{said}: try again")
        return Failure("Refused", said)
