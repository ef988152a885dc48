"""The local node: it takes the kubelet's place for every Node of the cluster."""

import asyncio
import logging
import threading

from .log_server import serve_logs
from .pod import Pod
from .watcher import Watcher

logger = logging.getLogger(__name__)


class LocalNode:
    """All pods live on one event loop, in a thread of its own."""

    def __init__(self, api, workspace, volumes, images):
        self.api = api
        self.workspace = workspace
        self.volumes = volumes
        self.images = images
        self._pods = {}  # By uid. A pod stays after its deletion, for its logs.
        self._latest = {}  # By namespace and name.
        self._tasks = set()
        self._closing = asyncio.Event()

    def start(self, log_socket, ssl_context):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._run, args=[log_socket, ssl_context], name="local node", daemon=True
        )
        self._thread.start()
        self._watcher = Watcher(
            self.api,
            "/api/v1/pods",
            lambda manifest, gone: self._loop.call_soon_threadsafe(self._observe, manifest, gone),
            fieldSelector="spec.nodeName!=",
        )

    def close(self):
        self._watcher.close()
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def find_pod(self, namespace, name):
        return self._latest.get((namespace, name))

    def _run(self, log_socket, ssl_context):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # On leaving, it cancels every pod.
            runner.run(serve_logs(self, log_socket, ssl_context, until=self._closing))

    def _observe(self, manifest, gone):
        uid = manifest["metadata"]["uid"]
        if uid not in self._pods:
            # A short folder name, since programs put sockets under TMPDIR and those paths end at 107 bytes.
            pod = Pod(self, manifest, self.workspace.folder / "pods" / str(len(self._pods)))
            self._pods[uid] = self._latest[pod.namespace, pod.name] = pod
            task = self._loop.create_task(self._run_pod(pod))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._pods[uid].update(manifest, gone=gone)

    async def _run_pod(self, pod):
        try:
            await pod.run()
        except Exception:
            logger.exception("The local node failed on pod %s/%s", pod.namespace, pod.name)
