"""Reads, watches and annotates DFlashDeployments, and turns API errors into advice for the user."""

import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from urllib.parse import quote

from dflash_operator.api import names
from dflash_operator.api.text import harmless
from dflash_operator.cli.plugin.resource import ResourceView
from dflash_operator.kube.client import ApiError, Connection
from dflash_operator.kube.kinds import RESOURCE
from dflash_operator.kube.kubeconfig import Login
from dflash_operator.models.faults import FaultError, InputError

_TIMEOUT_SECONDS = 15.0
# Flux removes the fields of any manager whose name starts with kubectl.
_FIELD_MANAGER = "dflashctl"


class Outage(FaultError):
    """The cluster cannot answer now, but may later."""


class NoSuchResource(InputError):
    pass


class Cluster(Connection):
    def __init__(self, login: Login, namespace: str | None) -> None:
        super().__init__(login.configuration, _FIELD_MANAGER)
        self.namespace = namespace or login.namespace
        self._path = RESOURCE.path(quote(self.namespace, safe=""))

    async def get(self, name: str, *, seconds: float = _TIMEOUT_SECONDS) -> ResourceView:
        with self._explaining_errors():
            reply = await self.send("GET", f"{self._path}/{name}", seconds=min(seconds, _TIMEOUT_SECONDS))
            return ResourceView.of(json.loads(reply))

    async def list(self, *, everywhere: bool) -> list[ResourceView]:
        with self._explaining_errors():
            reply = await self.send("GET", RESOURCE.path() if everywhere else self._path, seconds=_TIMEOUT_SECONDS)
            return [ResourceView.of(item) for item in json.loads(reply)["items"]]

    async def annotate(self, name: str, annotations: dict[str, str]) -> ResourceView:
        patch, query = {"metadata": {"annotations": annotations}}, {"fieldManager": _FIELD_MANAGER}
        with self._explaining_errors():
            reply = await self.send("PATCH", f"{self._path}/{name}", body=patch, query=query, seconds=_TIMEOUT_SECONDS)
            return ResourceView.of(json.loads(reply))

    async def watch(self, name: str, seconds: int) -> AsyncIterator[ResourceView]:
        """Yield the current state and each change, until time is up, the resource is deleted or the server stops."""
        query = {"watch": "true", "fieldSelector": f"metadata.name={name}", "timeoutSeconds": seconds}
        with self._explaining_errors():
            async for line in self.stream(self._path, query=query, seconds=seconds + 2):
                if (event := json.loads(line))["type"] not in ("ADDED", "MODIFIED"):
                    return
                yield ResourceView.of(event["object"])

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            raise self._explain(error) from error
        except (ValueError, KeyError, TypeError) as error:
            raise Outage("NotKubernetes", f"{self.host} does not answer like a Kubernetes API server") from error

    def _explain(self, error: ApiError) -> FaultError:
        cause = harmless(str(error))
        match error.status:
            case 0:
                return Outage("Unreachable", f"{cause}: check the context and the network")
            case 401:
                return FaultError("Unauthorized", f"the cluster at {self.host} refuses your login: log in again")
            case 403:
                return FaultError("Forbidden", f"{cause}. Reading needs the view role, and a retry needs the edit role")
            case 404 if error.object_name:
                missing = f"namespace {self.namespace} has no {names.KIND} {error.object_name}"
                return NoSuchResource("NotFound", f"{missing}: kubectl dflash status -A lists them all")
            case 404:
                missing = f"the cluster at {self.host} has no {names.KIND} CRD"
                return FaultError("NoCrd", f"{missing}: install the chart, or check the context")
        return Outage("Unavailable", f"{cause}: try again") if error.is_transient else FaultError("Refused", cause)
