"""The life of one pod, from its binding to a node to its final deletion."""

import asyncio
import contextlib

from .api import ApiError
from .container import RETRY_INTERVAL, Container
from .errors import Blocked
from .loopback import reserve_address
from .node_object import IPV6_NODE
from .status import HOST_ADDRESS, now, pod_status
from .waiting import first_of


class Pod:
    def __init__(self, node, manifest, folder):
        self.node = node
        self.folder = folder
        self.address = None
        self.volume_folders = {}
        self.finished = False
        self.stopping = asyncio.Event()
        self.containers_have_ended = asyncio.Event()  # Native sidecars stop only then.
        self.is_past_deadline = False
        self._deleted = asyncio.Event()
        self.changed = asyncio.Event()
        self._gone = False
        self._warnings = set()
        self.update(manifest)
        self.namespace, self.name, self.uid = (manifest["metadata"][key] for key in ("namespace", "name", "uid"))
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        spec = manifest["spec"]
        self.init_containers = [Container(self, each, is_init=True) for each in spec.get("initContainers", [])]
        self.containers = [Container(self, each, is_init=False) for each in spec["containers"]]

    @property
    def manifest(self):
        """The pod as last seen, with the addresses that the API server may not have heard of yet."""
        return self._manifest | {"status": {"podIP": self.address, "hostIP": HOST_ADDRESS}}

    def update(self, manifest, *, gone=False):
        self._manifest, self._gone = manifest, gone
        if gone or "deletionTimestamp" in manifest["metadata"]:
            self.stopping.set()
            self._deleted.set()

    def container(self, name=None):
        if name is None:
            return self.containers[0]
        return {container.name: container for container in self.init_containers + self.containers}[name]

    async def run(self):
        self.folder.mkdir(parents=True)
        node = await self._wait_for_node()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publish_status())
            deadline = tasks.create_task(self._enforce_deadline())
            await self._run_containers(node)
            deadline.cancel()
            if self.stopping.is_set() and all(container.lets_the_next_start for container in self.init_containers):
                for container in self.containers:
                    container.abandon()
            self.finished = True
            self.changed.set()
        await self._deleted.wait()
        await self._request(
            self.node.api.delete, self._path, {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
        )

    async def pause(self, seconds):
        await first_of(self.stopping.wait(), timeout=seconds)

    async def grace_period_end(self, began):
        # Polled, since a second deletion may shorten the period.
        while asyncio.get_running_loop().time() < began + self._grace_period():
            await asyncio.sleep(0.05)

    async def warn(self, reason, message):
        """Record a Warning Event, once."""
        if (reason, message) in self._warnings:
            return
        self._warnings.add((reason, message))
        event = {
            "metadata": {"generateName": f"{self.name}-"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": self.namespace,
                "name": self.name,
                "uid": self.uid,
            },
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet", "host": self._manifest["spec"]["nodeName"]},
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        with contextlib.suppress(ApiError):  # A namespace that is being deleted takes no Events.
            await asyncio.to_thread(self.node.api.post, f"/api/v1/namespaces/{self.namespace}/events", event)

    async def _wait_for_node(self):
        path = f"/api/v1/nodes/{self._manifest['spec']['nodeName']}"
        while not (node := await self._request(self.node.api.get, path)) and not self.stopping.is_set():
            await self.pause(RETRY_INTERVAL)
        return node

    async def _enforce_deadline(self):
        if seconds := self._manifest["spec"].get("activeDeadlineSeconds"):
            await asyncio.sleep(seconds)
            self.is_past_deadline = True
            self.stopping.set()

    async def _run_containers(self, node):
        self.changed.set()
        await self._set_up_volumes()
        if self.stopping.is_set():
            return
        self.address, reservation = reserve_address()
        if IPV6_NODE.items() <= node["metadata"].get("labels", {}).items():
            self.address = "::1"
        with reservation:
            async with asyncio.TaskGroup() as sidecars:
                if await self._run_init_containers(sidecars):
                    await asyncio.gather(*(container.run() for container in self.containers))
                self.containers_have_ended.set()

    async def _run_init_containers(self, sidecars):
        for container in self.init_containers:
            if container.is_sidecar:
                sidecars.create_task(container.run())
                await first_of(container.has_started.wait(), self.stopping.wait())
            else:
                await container.run()
            if not container.lets_the_next_start:
                return False
        return True

    async def _set_up_volumes(self):
        while not self.stopping.is_set():
            try:
                self.volume_folders = await asyncio.to_thread(
                    self.node.volumes.set_up, self.manifest, self.folder / "volumes.d"
                )
                return
            except Blocked as error:
                await self.warn("FailedMount", str(error))
            await self.pause(RETRY_INTERVAL)

    async def _publish_status(self):
        published = {}
        while published.get("phase") not in ("Succeeded", "Failed"):
            await self.changed.wait()
            self.changed.clear()
            status = pod_status(self, published)
            if status != published and not self._gone:
                # The uid keeps the patch off a new pod of the same name; `strategic` keeps others' conditions.
                patch = {"metadata": {"uid": self.uid}, "status": status}
                await self._request(self.node.api.patch, f"{self._path}/status", patch, strategic=True)
            published = status

    async def _request(self, method, *arguments, **options):
        """Call the API server until it answers. Return None if the object is gone or has been replaced."""
        while True:
            try:
                return await asyncio.to_thread(method, *arguments, **options)
            except ApiError as error:
                if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in str(error)):
                    return None
                if not error.is_transient:
                    raise
            await asyncio.sleep(RETRY_INTERVAL)

    def _grace_period(self):
        if self._gone:
            return 0
        default = self._manifest["spec"]["terminationGracePeriodSeconds"]
        return self._manifest["metadata"].get("deletionGracePeriodSeconds", default)
