"""Jobs, and what their pods reported."""

from dataclasses import replace

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.reports import Fault, JobMessage
from dflash_operator.controller.observe.fields import condition, created_at, parse_message, time_of, warning_about
from dflash_operator.controller.observe.pods import container_statuses, has_ended, startup_obstacle, unschedulable
from dflash_operator.controller.snapshot import Details
from dflash_operator.guard.engine_log import telling_lines
from dflash_operator.rollout.model.world import Job, Obstacle


def job_of(body: Json, pods: list[Json], details: Details) -> Job:
    metadata, notes = body["metadata"], body["metadata"].get("annotations", {})
    newest_first = sorted(pods, key=created_at, reverse=True)
    active = next((pod for pod in newest_first if not has_ended(pod)), None)
    messages = list(filter(None, map(_message, newest_first)))
    ended = condition(body, "Complete") or condition(body, "Failed")
    nodes = (pod["spec"].get("nodeName") for pod in newest_first)
    keep = notes.get(names.KEEP_ANNOTATION)
    return Job(
        name=metadata["name"],
        created_at=created_at(body),
        node=notes.get(names.NODE_ANNOTATION) or next(filter(None, nodes), None),
        volume=notes.get(names.VOLUME_ANNOTATION),
        running=active is not None and active.get("status", {}).get("phase") == "Running",
        # A result outranks the fault of a later attempt.
        message=min(messages, key=lambda message: message.fault is not None, default=None),
        ended_at=time_of(ended.get("lastTransitionTime")) if ended else None,
        obstacle=_obstacle(body, active, details) if active or not pods else None,
        progress=details.fetch_progress.get(active["metadata"]["name"]) if active else None,
        keep=frozenset(keep.split()) if keep else None,
        report_is_lost=ended is not None and not pods and ended.get("reason") != "DeadlineExceeded",
    )


def _obstacle(job: Json, pod: Json | None, details: Details) -> Obstacle | None:
    subject = f"Job {job['metadata']['name']}"
    if pod is None:
        return warning_about(job, details.warnings, f"{subject} cannot create its pod")
    if refused := unschedulable(pod):
        return replace(refused, message=f"The scheduler cannot place {subject}: {refused.message}")
    return startup_obstacle(pod, details)


def _message(pod: Json) -> JobMessage | None:
    for status in container_statuses(pod):
        ended = status.get("state", {}).get("terminated")
        if ended and (message := parse_message(ended)):
            return message
        if ended and ended["exitCode"]:
            cause = telling_lines(ended.get("message", "")) or ended.get("reason", "")
            text = f"Container {status['name']} exited with status {ended['exitCode']} and no report: {cause}"
            return JobMessage(fault=Fault(reason="JobFailed", message=text))
    return None
