"""What keeps a pod from being scheduled or from starting."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from dflash_operator.api import names, reasons
from dflash_operator.api.model import Json
from dflash_operator.api.reports import Fault
from dflash_operator.controller.observe.fields import (
    condition,
    created_at,
    parse_message,
    time_of,
    warning_about,
)
from dflash_operator.controller.observe.pods import last_exit
from dflash_operator.controller.snapshot import Details
from dflash_operator.guard.engine_log import masked_ends, telling_lines
from dflash_operator.guard.node_faults import fault_in_crash
from dflash_operator.kube.pods import container_statuses, has_ended
from dflash_operator.rollout.model.obstacle import Obstacle

_RECENT = timedelta(minutes=15)
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_PULL_PREAMBLE = re.compile(r'^(Back-off pulling|Failed to pull) image "[^"]*"(: [A-Za-z]+(?=: ))?(: )?')
# The runtime could not start the process, or lost it in a reboot, which is the node's fault.
NOT_A_CRASH = ("StartError", "ContainerCannotRun", "ContainerStatusUnknown", "Unknown")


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
        if waiting and (ended := last_exit(status)) and ended.get("reason") in NOT_A_CRASH:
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
    wanted, made = pod["spec"].get("resourceClaims", ()), pod.get("status", {}).get("resourceClaimStatuses", ())
    return len(wanted) > len(made) and not pod["spec"].get("nodeName")


def _fails_to_pull(status: Json) -> bool:
    return status.get("state", {}).get("waiting", {}).get("reason") in _PULL_FAILURES


def _pull_cause(waiting: Json, event: Json) -> str:
    """Return the runtime's error. While it backs off, a kubelet before 1.32 gives that only in an Event."""
    texts = (_PULL_PREAMBLE.sub("", text) for text in (waiting.get("message", ""), event.get("message", "")))
    return next((f": {cause}" for text in texts if (cause := masked_ends(text))), "")
