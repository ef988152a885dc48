"""Engine pods, and what keeps any pod from starting."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from dflash_operator.api import names, reasons
from dflash_operator.api.model import Json
from dflash_operator.api.reports import Fault
from dflash_operator.controller.observe.fields import (
    condition,
    created_at,
    image_edits,
    parse_message,
    takeover_of,
    time_of,
    warning_about,
)
from dflash_operator.controller.observe.nodes import requests_of
from dflash_operator.controller.snapshot import Details
from dflash_operator.guard.engine_log import masked_ends, telling_lines
from dflash_operator.guard.node_faults import fault_in_crash, fault_in_slow_start
from dflash_operator.manifests.metadata import DELETION_COST, PORT_NAME
from dflash_operator.rollout.model.jobs import FetchJob
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.world import Crash, Pod

_RECENT = timedelta(minutes=15)
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_PULL_PREAMBLE = re.compile(r'^(Back-off pulling|Failed to pull) image "[^"]*"(: [A-Za-z]+(?=: ))?(: )?')
# The runtime could not start the process, or lost it in a reboot, which is the node's fault.
_NOT_A_CRASH = ("StartError", "ContainerCannotRun", "ContainerStatusUnknown", "Unknown")


def has_ended(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def engine_pod(
    body: Json, details: Details, *, has_edited_template: bool = False, stalled_by: str | None = None
) -> Pod:
    metadata, engine = body["metadata"], engine_status(body)
    crash = _crash(engine, details.crash_logs.get(metadata["name"]))
    node_fault = (fault_in_crash(crash.log) if crash else None) or _earlier_fault(metadata["name"], details, stalled_by)
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        revision=metadata["labels"][names.REVISION_LABEL],
        requests=requests_of(body["spec"]),
        node=body["spec"].get("nodeName"),
        url=url_of(body),
        serving=metadata["labels"].get(names.SERVING_LABEL) == "true",
        ready=condition(body, "Ready") is not None,
        terminating="deletionTimestamp" in metadata,
        first_to_stop=metadata.get("annotations", {}).get(DELETION_COST) == "-1",
        started_at=time_of(engine.get("state", {}).get("running", {}).get("startedAt")),
        came_up=bool(engine.get("started")),
        restarts=engine.get("restartCount", 0),
        crash=None if node_fault else crash,
        unschedulable=unschedulable(body, details),
        obstacle=startup_obstacle(body, details)
        or failing_helper(body)
        or _node_obstacle(body, node_fault, details)
        or _held_back(body),
        has_edited_template=has_edited_template,
        has_edited_image=bool(image_edits(body)),
        takeover=takeover_of(body),
    )


def engine_status(pod: Json) -> Json:
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((status for status in statuses if status["name"] == names.ENGINE_CONTAINER), {})


def container_statuses(pod: Json) -> list[Json]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def last_exit(status: Json) -> Json | None:
    ended: Json | None = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated")
    return ended


def url_of(pod: Json) -> str | None:
    address = pod.get("status", {}).get("podIP")
    own = (names.ENGINE_CONTAINER, FetchJob.kind)
    ports = (port for each in pod["spec"]["containers"] if each["name"] in own for port in each.get("ports", ()))
    number = next((port["containerPort"] for port in ports if port.get("name") == PORT_NAME), None)
    if not (address and number):
        return None
    return f"http://[{address}]:{number}" if ":" in address else f"http://{address}:{number}"


def unschedulable(pod: Json, details: Details) -> Obstacle | None:
    if pod["spec"].get("nodeName"):
        return None
    if _lacks_its_claim(pod) and (failure := warning_about(pod, details.warnings, "it has no ResourceClaim")):
        return replace(failure, message=f"{failure.message}. Check gpu.resourceClaimTemplateName.")
    if (refused := condition(pod, "PodScheduled", "False")) is None:
        return None
    # Cut the parts about preemption and deallocation, which add nothing.
    message = re.split(" preemption:| no new claims| still not schedulable", refused.get("message", ""))[0]
    since = time_of(refused.get("lastTransitionTime")) or created_at(pod)
    # The scheduler gives its cause only as text.
    lacks_room = "Insufficient" in message or "cannot allocate all claims" in message
    return Obstacle(reasons.UNSCHEDULABLE, message, since, lacks_room)


def has_cause_in_events(pod: Json) -> bool:
    return is_being_created(pod) or _lacks_its_claim(pod) or any(map(_fails_to_pull, container_statuses(pod)))


def is_being_created(pod: Json) -> bool:
    """Whether the pod still waits for its volumes or sandbox. Until then, only Events show what is wrong."""
    has_sandbox = condition(pod, "PodReadyToStartContainers") is not None
    waits = all("waiting" in each["state"] for each in container_statuses(pod))
    return bool(pod["spec"].get("nodeName")) and waits and not has_sandbox


def startup_obstacle(pod: Json, details: Details) -> Obstacle | None:
    subject = f"Pod {pod['metadata']['name']} cannot start"
    since = time_of(pod.get("status", {}).get("startTime")) or created_at(pod)
    for status in container_statuses(pod):
        waiting = status.get("state", {}).get("waiting", {})
        if _fails_to_pull(status):
            event = details.warnings.get(pod["metadata"]["uid"], {})
            cause = f"its image {status.get('image')} cannot be pulled{_pull_cause(waiting, event)}"
            return Obstacle(
                "ImagePullFailed", f"{subject}: {cause}. Check the image's name and the pull secrets.", since
            )
        if waiting.get("reason") not in (None, *_ORDINARY_WAITS):
            return Obstacle(waiting["reason"], f"{subject}: {waiting.get('message', waiting['reason'])}", since)
        if waiting and (ended := last_exit(status)) and ended.get("reason") in _NOT_A_CRASH:
            fault = fault_in_crash(ended.get("message", ""))
            fault = fault or Fault(reason=ended["reason"], message=ended.get("message", ended["reason"]))
            return Obstacle(fault.reason, f"{subject}: {fault.message}", since)
    return warning_about(pod, details.warnings, subject) if is_being_created(pod) else None


def repeated_eviction(pods: list[Json], now: datetime) -> Obstacle | None:
    """Detect that the kubelet keeps evicting or refusing pods. Each replacement looks healthy by itself."""
    failed = [pod for pod in pods if pod["status"].get("reason") and has_ended(pod) and now < created_at(pod) + _RECENT]
    if len(failed) < 2 or any(condition(pod, "Ready") for pod in pods):
        return None
    status = max(failed, key=created_at)["status"]
    message = f"The kubelet keeps ending the engine's pods ({status['reason']}): {status.get('message', '')}"
    return Obstacle("PodsEvicted", message)


def failing_helper(pod: Json) -> Obstacle | None:
    for status in container_statuses(pod):
        ended = last_exit(status)
        if status["name"] != names.ENGINE_CONTAINER and not status.get("ready") and ended and ended["exitCode"]:
            subject = f"Container {status['name']} of pod {pod['metadata']['name']} failed"
            if (message := parse_message(ended)) and message.fault:
                return Obstacle(message.fault.reason, f"{subject}: {message.fault.message}")
            lines = telling_lines(ended.get("message", ""))
            return Obstacle("ContainerFailed", f"{subject} with status {ended['exitCode']}. {lines}".rstrip())
    return None


def _lacks_its_claim(pod: Json) -> bool:
    return len(pod["spec"].get("resourceClaims", ())) > len(
        pod.get("status", {}).get("resourceClaimStatuses", ())
    ) and (not pod["spec"].get("nodeName"))


def _fails_to_pull(status: Json) -> bool:
    return status.get("state", {}).get("waiting", {}).get("reason") in _PULL_FAILURES


def _pull_cause(waiting: Json, event: Json) -> str:
    """Return the runtime's error. While it backs off, a kubelet before 1.32 gives that only in an Event."""
    texts = (_PULL_PREAMBLE.sub("", text) for text in (waiting.get("message", ""), event.get("message", "")))
    return next((f": {cause}" for text in texts if (cause := masked_ends(text))), "")


def _earlier_fault(pod: str, details: Details, stalled_by: str | None) -> Fault | None:
    """Keep a fault of the node while the log cannot be read, or one failed read would reject the revision."""
    is_unread = None in (details.crash_logs.get(pod, ""), details.slow_start_logs.get(pod, ""))
    if is_unread and stalled_by and stalled_by in reasons.NODE_FAULTS:
        return Fault(reason=stalled_by, message="its log showed this fault, and cannot be read at the moment.")
    return None


def _node_obstacle(pod: Json, certain: Fault | None, details: Details) -> Obstacle | None:
    name, engine = pod["metadata"]["name"], engine_status(pod)
    fault = certain or fault_in_slow_start(details.slow_start_logs.get(name) or "")
    if fault is None or engine.get("started"):
        return None
    since = None if certain else time_of(engine["state"]["running"].get("startedAt"))
    return Obstacle(fault.reason, f"Pod {name} cannot start on node {pod['spec']['nodeName']}: {fault.message}", since)


def _held_back(pod: Json) -> Obstacle | None:
    """Report a pod whose engine is ready while a sidecar or a readiness gate is not."""
    engine, unready = engine_status(pod), condition(pod, "Ready", "False")
    if not (
        engine.get("ready") and unready and unready.get("reason") in ("ContainersNotReady", "ReadinessGatesNotReady")
    ):
        return None
    message = f"The engine of pod {pod['metadata']['name']} is ready, but the pod is not: {unready.get('message')}."
    return Obstacle(unready["reason"], message, time_of(unready.get("lastTransitionTime")))


def _crash(engine: Json, log: str | None) -> Crash | None:
    ended = last_exit(engine)
    if ended is None or ended.get("reason") in _NOT_A_CRASH:
        return None
    times = time_of(ended.get("startedAt")), time_of(ended.get("finishedAt"))
    return Crash(ended["exitCode"], ended.get("reason", ""), log or ended.get("message", ""), *times)
