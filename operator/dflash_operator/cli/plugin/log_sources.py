"""Picks the logs worth showing: runs of containers, and what the status kept of an engine whose pod is gone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.status import HistoryEntry
from dflash_operator.cli.plugin.resource import ResourceView
from dflash_operator.kube.pods import container_statuses

_JOB_LABEL = "batch.kubernetes.io/job-name"


@dataclass(frozen=True)
class ContainerRun:
    """One start of one container. It stays equal to itself when it ends, so that it is printed once."""

    pod: str
    container: str
    number: int
    revision: str | None = field(compare=False)
    is_previous: bool = field(compare=False)
    is_running: bool = field(compare=False)


def revision_of(pod: Json) -> str | None:
    revision: str | None = pod["metadata"]["labels"].get(names.REVISION_LABEL)
    return revision


def job_of(pod: Json) -> str | None:
    job: str | None = pod["metadata"]["labels"].get(_JOB_LABEL)
    return job


def runs_of(pod: Json, container: str) -> Iterator[ContainerRun]:
    """Yield the container's runs, or until it has started, those of the init container that holds it up."""
    status = pod["status"]
    started = [each for each in status.get("containerStatuses", ()) if each["name"] == container and _has_run(each)]
    holding_up = [each for each in status.get("initContainerStatuses", ()) if _has_run(each) and not each.get("ready")]
    for each in started or holding_up[:1]:
        state, where, restarts = each["state"], (pod["metadata"]["name"], each["name"]), each["restartCount"]
        if "waiting" in state:
            # The count goes up only when the next run starts.
            yield ContainerRun(*where, restarts, revision_of(pod), is_previous=True, is_running=False)
            continue
        if "running" in state and each.get("lastState") and not each.get("ready"):
            yield ContainerRun(*where, restarts - 1, revision_of(pod), is_previous=True, is_running=False)
        yield ContainerRun(*where, restarts, revision_of(pod), is_previous=False, is_running="running" in state)


def kept_log(resource: ResourceView, revision: str | None, pods: Sequence[Json]) -> HistoryEntry | None:
    """Find the entry with the log of this revision, or by default of the last rejected one, if its pods are gone."""
    entry = resource.entry(revision) if revision else resource.rejected or resource.rejected_checkpoint
    return entry if entry and entry.log and entry.revision not in map(revision_of, pods) else None


def why_not_started(pod: Json) -> str:
    waits = (each["state"].get("waiting", {}) for each in container_statuses(pod))
    causes = *waits, *pod["status"].get("conditions", ())
    return next((str(cause["reason"]) for cause in causes if cause.get("reason")), "Pending")


def _has_run(container: Json) -> bool:
    return bool(container.get("lastState") or container.get("state", {}).keys() & {"running", "terminated"})
