"""The life of one container: waiting, running under its probes, stopping, restarting."""

import asyncio
import contextlib
import itertools

from .errors import Blocked, ImageMissing
from .launcher import Launcher
from .probes import verdicts
from .status import now
from .waiting import exit_of, first_of

RETRY_INTERVAL = 0.5
FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 10  # A kubelet waits from 10 s to 5 min.
GRACE_AFTER_HOOK = 2  # A kubelet gives this much after SIGTERM, even when preStop has used up the grace period.
MESSAGE_BYTES = 4096
FALLBACK_LINES, FALLBACK_BYTES = 80, 2048


class Container:
    def __init__(self, pod, spec, *, is_init):
        self.name = spec["name"]
        self.runs = 0
        self.ready = False
        self._pod = pod
        self._spec = spec
        self.is_sidecar = is_init and spec.get("restartPolicy") == "Always"
        self._is_init = is_init and not self.is_sidecar
        self._stopping = pod.containers_have_ended if self.is_sidecar else pod.stopping
        self.has_started = asyncio.Event()
        self._started = False
        self._last_state = {}
        has_init = "initContainers" in pod.manifest["spec"]
        self._state = {"waiting": {"reason": "PodInitializing" if has_init else "ContainerCreating"}}

    @property
    def running(self):
        return "running" in self._state

    @property
    def succeeded(self):
        return self._state.get("terminated", {}).get("exitCode") == 0

    @property
    def lets_the_next_start(self):
        return self.has_started.is_set() if self.is_sidecar else self.succeeded

    @property
    def previous_run(self):
        """The run that `lastState` describes."""
        return self.runs if "waiting" in self._state else self.runs - 1

    def log_file(self, run):
        """Return the log file of a run. Runs count from 1."""
        return self._pod.folder / f"{self.name}.{run}.log"

    def status(self):
        return {
            "name": self.name,
            "image": self._spec["image"],
            "imageID": f"local://{self._spec['image']}" if self.runs else "",
            "ready": self.succeeded if self._is_init else self.ready,
            "started": self._started,
            "restartCount": max(self.runs - 1, 0),
            "state": self._state,
            "lastState": self._last_state,
        }

    async def run(self):
        """Return when the container has ended for good, or the pod stops."""
        backoff = FIRST_BACKOFF
        while launcher := await self._prepare():
            await self._run_once(launcher)
            if not self._should_restart():
                return
            message = f"back-off {backoff:g}s restarting failed container={self.name}"
            self._enter("waiting", reason="CrashLoopBackOff", message=message)
            await self._pod.warn("BackOff", f"Back-off restarting failed container {self.name}")
            await first_of(self._stopping.wait(), timeout=backoff)
            backoff = min(2 * backoff, LONGEST_BACKOFF)
        if self._last_state:  # Stopped between runs: the last one's end is final.
            self._state = self._last_state

    def abandon(self):
        """Mark the container as terminated, as a kubelet does when a pod is deleted before the container ran."""
        if not self.runs:
            message = "The container could not be located when the pod was terminated"
            self._enter("terminated", exitCode=137, reason="ContainerStatusUnknown", message=message)

    async def _prepare(self):
        folder, log = self._pod.folder / self.name, self.log_file(self.runs + 1)
        for attempt in itertools.count():
            if self._pod.stopping.is_set():
                break
            try:
                return await asyncio.to_thread(Launcher, self._pod, self._spec, folder, log)
            except Blocked as error:
                reason, message, image = "CreateContainerConfigError", str(error), self._spec["image"]
                if isinstance(error, ImageMissing):
                    await self._pod.warn("Failed", f'Failed to pull image "{image}": {error}')
                    reason = "ImagePullBackOff" if attempt else "ErrImagePull"
                    message = f'Back-off pulling image "{image}": ErrImagePull: {error}' if attempt else message
                await self._pod.warn("Failed", f"Error: {reason if isinstance(error, ImageMissing) else error}")
                self._enter("waiting", reason=reason, message=message)
            await self._pod.pause(RETRY_INTERVAL)
        return None

    async def _run_once(self, launcher):
        self.runs += 1
        started_at = now()
        try:
            process = launcher.start()
        except OSError as error:
            times = {"startedAt": "1970-01-01T00:00:00Z", "finishedAt": now()}
            self._enter("terminated", exitCode=128, reason="StartError", message=str(error), **times)
            return
        self._enter("running", startedAt=started_at)
        code = await self._supervise(process, launcher)
        self.ready = self._started = False
        self._enter(
            "terminated",
            exitCode=code,
            reason="Error" if code else "Completed",
            message=self._termination_message(launcher, code),
            startedAt=started_at,
            finishedAt=now(),
        )

    async def _supervise(self, process, launcher):
        ended = asyncio.ensure_future(exit_of(process))
        started = asyncio.Event()
        readiness = asyncio.ensure_future(self._follow_readiness(started))  # It goes on while the container drains.
        try:
            await first_of(asyncio.shield(ended), self._stopping.wait(), self._until_unhealthy(started))
            if not ended.done():
                await first_of(asyncio.shield(ended), self._stop_gracefully(process, launcher))
        finally:
            readiness.cancel()
            process.kill()
        return await ended

    async def _until_unhealthy(self, started):
        if "startupProbe" in self._spec and (cause := await anext(self._verdicts("startupProbe"))):
            await self._pod.warn("Unhealthy", f"Startup probe failed: {cause}")
            return
        self._started = True
        self._pod.changed.set()
        started.set()
        self.has_started.set()
        if "livenessProbe" not in self._spec:
            await asyncio.Future()
        async for cause in self._verdicts("livenessProbe"):
            if cause:
                await self._pod.warn("Unhealthy", f"Liveness probe failed: {cause}")
                return

    async def _follow_readiness(self, started):
        await started.wait()
        if "readinessProbe" not in self._spec:
            self.ready = True
            self._pod.changed.set()
            return
        async for cause in self._verdicts("readinessProbe"):
            self.ready = cause is None
            self._pod.changed.set()
            if cause:
                await self._pod.warn("Unhealthy", f"Readiness probe failed: {cause}")

    def _verdicts(self, probe):
        return verdicts(self._spec[probe], self._spec, self._pod.address)

    async def _stop_gracefully(self, process, launcher):
        """Return when it is time for SIGKILL."""
        began = asyncio.get_running_loop().time()
        await first_of(self._run_pre_stop(launcher), self._pod.grace_period_end(began))
        process.terminate()
        await asyncio.sleep(GRACE_AFTER_HOOK)
        await self._pod.grace_period_end(began)

    async def _run_pre_stop(self, launcher):
        match self._spec.get("lifecycle", {}).get("preStop"):
            case {"sleep": {"seconds": seconds}}:
                await asyncio.sleep(seconds)
            case {"exec": {"command": command}}:
                with contextlib.suppress(OSError):
                    hook = launcher.execute(command)
                    try:
                        if await exit_of(hook) == 0:
                            return
                    finally:
                        hook.kill()
                await self._pod.warn("FailedPreStopHook", "PreStopHook failed")

    def _should_restart(self):
        policy = "Always" if self.is_sidecar else self._pod.manifest["spec"]["restartPolicy"]
        if self._stopping.is_set() or policy == "Never":
            return False
        return not self.succeeded or (policy == "Always" and not self._is_init)

    def _termination_message(self, launcher, code):
        message, limit = launcher.termination_message(), MESSAGE_BYTES
        if not message and code and self._spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            lines = self.log_file(self.runs).read_text(errors="replace").splitlines(keepends=True)
            message, limit = launcher.as_in_container("".join(lines[-FALLBACK_LINES:])), FALLBACK_BYTES
        return message.encode()[-limit:].decode(errors="ignore")

    def _enter(self, state, **details):
        if "terminated" in self._state:
            self._last_state = self._state
        self._state = {state: details}
        self._pod.changed.set()
