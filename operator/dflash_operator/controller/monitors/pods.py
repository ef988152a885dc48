"""Lists a monitor's pods by its selector, and keeps only the few facts that it needs of each."""

import contextlib

from dflash_operator.api.model import Json
from dflash_operator.api.monitor import MonitorSpec
from dflash_operator.controller.observe.fields import condition, created_at, time_of
from dflash_operator.controller.observe.obstacles import NOT_A_CRASH
from dflash_operator.controller.observe.pods import last_exit, url_at
from dflash_operator.kube import kinds
from dflash_operator.kube.client import Client
from dflash_operator.kube.pods import container_statuses
from dflash_operator.monitor.pods import MOST_PODS, PodListing, SelectedPod
from dflash_operator.rollout.policy.crashes import CRASHES_IN_A_ROW, STEADY_AFTER

_PAGE_SIZE = 50
_HAS_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"
# The first that a pod has counts. A LeaderWorkerSet's pods also have the hashes of its many StatefulSets.
_HASH_LABELS = (
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "rollouts-pod-template-hash",
    "pod-template-hash",
    "controller-revision-hash",
)
# These make a new Deployment or StatefulSet for each revision or group, so a pod's owner is not the workload.
_WORKLOAD_LABELS = {"leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet", "serving.knative.dev/service": "Service"}
_REPLICA_SET_OWNERS = {"rollouts-pod-template-hash": "Rollout", "pod-template-hash": "Deployment"}


async def list_pods(client: Client, namespace: str, spec: MonitorSpec) -> PodListing:
    query = {"labelSelector": str(spec.selector), "fieldSelector": _HAS_NOT_ENDED, "limit": _PAGE_SIZE}
    pods: list[SelectedPod] = []
    async with contextlib.aclosing(client.pages(kinds.POD, namespace, query)) as pages:
        async for page in pages:
            staying = (body for body in page["items"] or () if "deletionTimestamp" not in body["metadata"])
            pods += (selected_pod(body, spec.port) for body in staying)
            if len(pods) > MOST_PODS:
                break
    return PodListing(tuple(pods[:MOST_PODS]), len(pods) > MOST_PODS)


def selected_pod(body: Json, port: int | str) -> SelectedPod:
    spec, (template, workload) = body["spec"], _origin(body["metadata"])
    container, declared = _serving_container(spec, port)
    # On the host's network, any other port may be a program of the node's own.
    number = declared or (port if isinstance(port, int) and not spec.get("hostNetwork") else None)
    status = next((each for each in container_statuses(body) if each["name"] == container["name"]), {})
    return SelectedPod(
        name=body["metadata"]["name"],
        template=template,
        workload=workload,
        created_at=created_at(body),
        node=spec.get("nodeName"),
        ready=condition(body, "Ready") is not None,
        url=url_at(body, number),
        declares_port=declared is not None,
        has_probe="readinessProbe" in container or "startupProbe" in container,
        started_at=time_of(status.get("state", {}).get("running", {}).get("startedAt")),
        crash=_crash(status),
    )


def _origin(metadata: Json) -> tuple[str, str]:
    """Return the pod's template hash and workload. With no hash, the UID of its owner or its own stands in."""
    labels = metadata.get("labels", {})
    owners = (each for each in metadata.get("ownerReferences", ()) if each.get("controller"))
    owner = next(owners, metadata | {"kind": "Pod"})
    label = next((each for each in _HASH_LABELS if labels.get(each)), None)
    template = labels[label] if label else owner["uid"][:8]
    for key, kind in _WORKLOAD_LABELS.items():
        if key in labels:
            return template, f"{kind}/{labels[key]}"
    if owner["kind"] == kinds.REPLICA_SET.name and label in _REPLICA_SET_OWNERS:
        return template, f"{_REPLICA_SET_OWNERS[label]}/{owner['name'].removesuffix(f'-{template}')}"
    return template, f"{owner['kind']}/{owner['name']}"


def _serving_container(spec: Json, port: int | str) -> tuple[Json, int | None]:
    """Return the container that declares the port, and the port's number. If none does, guess the first container."""
    sidecars = (each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always")
    for container in (*spec["containers"], *sidecars):
        for each in container.get("ports", ()):
            if port in (each.get("name"), each["containerPort"]) and each.get("protocol", "TCP") == "TCP":
                return container, each["containerPort"]
    return spec["containers"][0], None


def _crash(status: Json) -> str | None:
    ended = last_exit(status)
    if not ended or ended.get("reason") in NOT_A_CRASH or status["restartCount"] < CRASHES_IN_A_ROW:
        return None
    began, finished = time_of(ended.get("startedAt")), time_of(ended.get("finishedAt"))
    if began and finished and finished >= began + STEADY_AFTER:
        return None
    return "ran out of memory" if ended.get("reason") == "OOMKilled" else f"exited with status {ended['exitCode']}"
