"""Sums a pod's containers up into its status."""

from datetime import UTC, datetime

HOST_ADDRESS = "127.0.0.1"


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def pod_status(pod, previous):
    initialized = all(container.lets_the_next_start for container in pod.init_containers)
    sidecars = [container for container in pod.init_containers if container.is_sidecar]
    unready = [container.name for container in sidecars + pod.containers if not container.ready]
    phase = _phase(pod)
    not_ready = None
    if phase in ("Succeeded", "Failed"):
        not_ready = {"reason": "PodCompleted" if phase == "Succeeded" else "PodFailed"}
    elif unready:
        not_ready = {
            "reason": "ContainersNotReady",
            "message": f"containers with unready status: [{' '.join(unready)}]",
        }

    status = {
        "phase": phase,
        "startTime": previous.get("startTime") or now(),
        "hostIP": HOST_ADDRESS,
        "conditions": [
            _condition("PodReadyToStartContainers", None if pod.address and not pod.finished else {}, previous),
            _condition("Initialized", None if initialized else {"reason": "ContainersNotInitialized"}, previous),
            _condition("ContainersReady", not_ready, previous),
            _condition("Ready", not_ready, previous),
        ],
        "initContainerStatuses": [container.status() for container in pod.init_containers],
        "containerStatuses": [container.status() for container in pod.containers],
    }
    if pod.finished and pod.is_past_deadline:
        status |= {"reason": "DeadlineExceeded"}
    if pod.address:
        status |= {"podIP": pod.address, "podIPs": [{"ip": pod.address}]}
    return status


def _phase(pod):
    if pod.finished:
        has_succeeded = all(container.succeeded for container in pod.containers) and not pod.is_past_deadline
        return "Succeeded" if has_succeeded else "Failed"
    return "Running" if all(container.runs for container in pod.containers) else "Pending"


def _condition(kind, why_not, previous):
    # The Nones clear what an earlier patch has set.
    condition = {"type": kind, "status": str(why_not is None), "reason": None, "message": None, **(why_not or {})}
    for old in previous.get("conditions", []):
        if (old["type"], old["status"]) == (kind, condition["status"]):
            return condition | {"lastTransitionTime": old["lastTransitionTime"]}
    return condition | {"lastTransitionTime": now()}
