"""Reads the settings of a pod and of the engine's container."""

import copy

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.importing.kubernetes.shapes import GivenContainer, GivenPod
from dflash_operator.importing.secrets import Secrets
from dflash_operator.importing.workload import OldWorkload

_CARRIED = (
    *("affinity", "topologySpreadConstraints", "schedulerName", "priorityClassName", "runtimeClassName"),
    *("imagePullSecrets", "serviceAccountName", "automountServiceAccountToken", "shareProcessNamespace"),
    *("dnsConfig", "hostAliases", "imagePullPolicy"),
)
# What the API server fills in. None stands for any value.
_FILLED_IN: Json = {
    **dict.fromkeys(("priority", "preemptionPolicy", "serviceAccount", "enableServiceLinks", "overhead")),
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "serviceAccountName": "default",
    "terminationGracePeriodSeconds": 30,
    "imagePullPolicy": "IfNotPresent",
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_USUAL_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_REASONS = {
    ("livenessProbe", "readinessProbe", "startupProbe"): "the operator sets the probes",
    ("lifecycle", "terminationGracePeriodSeconds"): "the operator drains a pod before it stops",
    ("securityContext",): "the engine runs as a user without privileges, who must be able to read its files",
    ("hostIPC", "hostNetwork", "hostPID"): "access to the node needs site.allowHostPath",
    ("nodeName",): "the scheduler places the pods",
}


def read_pod(pod: GivenPod, container: GivenContainer, workload: OldWorkload, secrets: Secrets) -> None:
    for fields, carried in ((pod.others, workload.pod), (container.others, workload.container)):
        for key, value in fields.items():
            if key in _FILLED_IN and _FILLED_IN[key] in (None, value):
                continue
            if key in _CARRIED and not secrets.are_plainly_in(str(value)):
                carried[key] = copy.deepcopy(value)
            else:
                reasons = (why for keys, why in _REASONS.items() if key in keys)
                workload.notes.left_out(key, next(reasons, "add it to podTemplate if the engine needs it"))
    if container.working_dir:
        workload.working_dir = workload.container["workingDir"] = container.working_dir
    if tolerations := [each for each in pod.tolerations if not _is_filled_in(each)]:
        workload.pod["tolerations"] = tolerations
    if "labelSelector" in str(workload.pod):
        workload.notes.to_do(f"podTemplate places pods by labels. The new pods have {names.DEPLOYMENT_LABEL}: NAME.")
    if container.ports:
        workload.notes.left_out("ports", "the engine listens on a port named http")
    _read_resources(pod, container, workload)
    _read_products(pod, workload)


def _is_filled_in(toleration: Json) -> bool:
    return toleration.get("key") in _USUAL_TOLERATIONS and toleration.get("tolerationSeconds") == 300


def _read_resources(pod: GivenPod, container: GivenContainer, workload: OldWorkload) -> None:
    sections = {"requests": dict(container.resources.requests), "limits": dict(container.resources.limits)}
    requested, limit = (each.pop(names.GPU_RESOURCE, "") for each in sections.values())
    workload.engine["resources"] = {key: each for key, each in sections.items() if each}
    count = limit or requested
    # A count that is not a number follows from the arguments, as that of a claim does.
    workload.gpus = int(count) if count.isdecimal() else None if count else 0
    claimed = [each.get("name") for each in container.resources.claims]
    templates = [each.get("resourceClaimTemplateName") for each in pod.resource_claims if each.get("name") in claimed]
    if not count and len(templates) == 1 and templates[0]:
        workload.spec["gpu"], workload.gpus = {"resourceClaimTemplateName": templates[0]}, None
    elif pod.resource_claims:
        workload.notes.to_do("resourceClaims was skipped. Name one template in gpu.resourceClaimTemplateName.")
    if workload.gpus == 0 and "cpu" not in (workload.image or ""):
        workload.notes.to_do(f"gpu.count is 0, as the container asks for no {names.GPU_RESOURCE}. Check that.")


def _read_products(pod: GivenPod, workload: OldWorkload) -> None:
    selector = dict(pod.node_selector)
    if workload.gpus != 0:
        product = selector.pop(names.GPU_PRODUCT_LABEL, None)
        workload.products = [product] if product else _take_from_affinity(workload.pod)
    if selector:
        workload.pod["nodeSelector"] = selector


def _take_from_affinity(pod: Json) -> list[str]:
    """Return the products that the node affinity requires, and remove the affinity if it says nothing else."""
    match pod.get("affinity"):
        case {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [dict(term)]}}}:
            expressions = term.get("matchExpressions")
        case _:
            return []
    for each in expressions if isinstance(expressions, list) else ():
        match each:
            case {"key": names.GPU_PRODUCT_LABEL, "operator": "In", "values": list(products)}:
                if len(pod["affinity"]) == len(pod["affinity"]["nodeAffinity"]) == 1 and [*term.values()] == [[each]]:
                    del pod["affinity"]
                return list(map(str, products))
    return []
