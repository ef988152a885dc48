"""Engine pods, and whether a failure is the engine's or its node's."""

from dflash_operator.api import names, reasons
from dflash_operator.api.model import Json
from dflash_operator.api.reports import Fault
from dflash_operator.controller.observe.fields import (
    condition,
    image_edits,
    takeover_of,
    time_of,
)
from dflash_operator.controller.observe.nodes import requests_of
from dflash_operator.controller.observe.obstacles import NOT_A_CRASH, failing_helper, startup_obstacle, unschedulable
from dflash_operator.controller.observe.pods import engine_status, last_exit, url_of
from dflash_operator.controller.snapshot import Details
from dflash_operator.guard.node_faults import fault_in_crash, fault_in_slow_start
from dflash_operator.manifests.metadata import DELETION_COST
from dflash_operator.rollout.model.observed import Crash, Pod
from dflash_operator.rollout.model.obstacle import Obstacle

_HELD_BY_OTHERS = ("ContainersNotReady", "ReadinessGatesNotReady")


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
    if not (engine.get("ready") and unready and unready.get("reason") in _HELD_BY_OTHERS):
        return None
    message = f"The engine of pod {pod['metadata']['name']} is ready, but the pod is not: {unready.get('message')}."
    return Obstacle(unready["reason"], message, time_of(unready.get("lastTransitionTime")))


def _crash(engine: Json, log: str | None) -> Crash | None:
    ended = last_exit(engine)
    if ended is None or ended.get("reason") in NOT_A_CRASH:
        return None
    times = time_of(ended.get("startedAt")), time_of(ended.get("finishedAt"))
    return Crash(ended["exitCode"], ended.get("reason", ""), log or ended.get("message", ""), *times)
