"""A fleet: copies of one resource that the operator really rolled out, each with a node and an engine of its own.

Some are monitors instead. Each of those gets a copy of the same pod, as if a Deployment had made it.
"""

import contextlib
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from dflash_operator.api.model import Json
from dflash_operator.controller.snapshot import Key
from dflash_operator.kube import kinds
from testbed.harness.bench import spec, stand_in_platform
from testbed.harness.copies import objects_of, put_copy
from testbed.harness.platform import ROOT
from testbed.local_cluster.binaries import install_binaries
from testbed.local_cluster.control_plane import ControlPlane
from testbed.local_cluster.loopback import reserve_address, reserve_port
from testbed.local_cluster.polling import eventually
from testbed.local_cluster.workspace import Workspace

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

_IN_A_NAMESPACE = 50
_NAME, _NODE, _HASH = "the-original", "the-originals-node", "5d8f7b6c49"
_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


@dataclass(frozen=True)
class Original:
    objects: list[Json]
    priority_classes: list[Json]
    settings: Json
    namespace: str
    address: str

    def as_monitored(self) -> list[Json]:
        """Return the node, the engine's pod with none of our labels, and a monitor with the same threshold."""
        node, resource = self.objects[:2]
        pod = next(each for each in self.objects if each.get("status", {}).get("phase") == "Running")
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{_NAME}-{_HASH}", "uid": _HASH}
        theirs = {
            "labels": {"app": _NAME, "pod-template-hash": _HASH},
            "ownerReferences": [owner | {"controller": True}],
        }
        monitor = {
            "apiVersion": kinds.MONITOR.api_version,
            "kind": kinds.MONITOR.name,
            "metadata": {"namespace": self.namespace, "name": _NAME, "uid": "the-monitors-uid"},
            "spec": {"selector": {"matchLabels": {"app": _NAME}}, "port": "http", "guard": resource["spec"]["guard"]},
        }
        return [node, pod | {"metadata": pod["metadata"] | theirs}, monitor]


@dataclass(frozen=True)
class Fleet:
    workspace: Workspace
    control_plane: ControlPlane
    settings: Json
    addresses: dict[Key, str]
    monitors: set[Key]
    """Those of the keys that are monitors."""

    def ask_engines(self, order: str, key: Key | None = None) -> int:
        address = self.addresses[key or next(iter(self.addresses))]
        with DIRECT.open(f"http://{address}:{self.settings['enginePort']}/{order}", timeout=60) as reply:
            return int(reply.read())


def roll_one_out() -> Original:
    with tempfile.TemporaryDirectory() as folder, stand_in_platform(Path(folder)) as benches, benches() as bench:
        bench.add_node(_NODE)
        resource = bench.deployment(_NAME)
        resource.timeout = 300
        resource.apply(spec(guard={"minAcceptanceLength": 2.5, "probation": "24h"}, trial={"baseline": "Auto"}))
        resource.wait_for("Guarded")
        eventually(lambda: len(resource.children("jobs", "batch/v1")) == len(resource.children("pods")) - 1 == 2)
        settings = bench.operator.settings | {"scrapeInterval": "5s"}
        classes = bench.cluster.api.get(_PRIORITY_CLASSES, labelSelector="app.kubernetes.io/managed-by=Helm")["items"]
        address = resource.engine_pods()[0]["status"]["podIP"]
        return Original(objects_of(resource), classes, settings, bench.namespace, address)


@contextlib.contextmanager
def fleet_of(original: Original, size: int, share_of_monitors: float = 0) -> Iterator[Fleet]:
    """Yield a fleet on etcd and an API server with no controllers, so that only the operator writes."""
    with contextlib.ExitStack() as cleanup:
        workspace, (port, reservation) = Workspace(), reserve_port()
        cleanup.callback(workspace.close)
        cleanup.enter_context(reservation)
        control_plane = ControlPlane(workspace, install_binaries(print), port)
        control_plane.start_api()
        addresses = {}
        for number in range(size):
            address, reservation = reserve_address()
            cleanup.enter_context(reservation)
            addresses[Key(f"team-{number // _IN_A_NAMESPACE}", f"model-{number:04}")] = address
        # Spread evenly, so that each namespace has both kinds.
        monitors = {
            key for n, key in enumerate(addresses) if int((n + 1) * share_of_monitors) > int(n * share_of_monitors)
        }
        _prepare(control_plane, original.priority_classes, {key.namespace for key in addresses} | {"others"})

        def copy(key: Key) -> None:
            names = {_NAME: key.name, _NODE: f"node-of-{key.name}", original.namespace: key.namespace}
            objects = original.as_monitored() if key in monitors else original.objects
            put_copy(control_plane.api, objects, names | {original.address: addresses[key]})

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(copy, addresses))
        log, port = workspace.folder / "engines.log", original.settings["enginePort"]
        command = [sys.executable, "-m", "benchmarks.fleet.engines", str(port), *addresses.values()]
        workspace.spawn(command, log=log, env={}, cwd=ROOT)
        eventually(lambda: "listening" in log.read_text())
        yield Fleet(workspace, control_plane, original.settings, addresses, monitors)


def _prepare(control_plane: ControlPlane, priority_classes: list[Json], namespaces: set[str]) -> None:
    api = control_plane.api
    for crd in (yaml.safe_load(path.read_text()) for path in (ROOT / "crds").iterdir()):
        api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        control_plane.wait_for("/apis/{group}/{versions[0][name]}/{names[plural]}".format_map(crd["spec"]))
    for each in priority_classes:
        api.post(_PRIORITY_CLASSES, each | {"metadata": {"name": each["metadata"]["name"]}})
    for namespace in namespaces:
        api.post("/api/v1/namespaces", {"metadata": {"name": namespace}})
        api.post(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
