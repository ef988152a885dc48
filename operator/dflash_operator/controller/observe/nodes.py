"""Nodes, and what pods ask of them."""

from dflash_operator.api.model import Json
from dflash_operator.api.names import CORDON_TAINT
from dflash_operator.controller.observe.fields import amounts, condition
from dflash_operator.rollout.model.capacity import Amounts, Demand, Node, total

# Kubernetes' own taints for a cordoned or sick node come and go with its state.
_STATE_TAINTS = "node.kubernetes.io/"


def node_of(body: Json) -> Node:
    spec = body.get("spec", {})
    taints = spec.get("taints", ())
    unwell = [each for each in taints if each["key"].startswith(_STATE_TAINTS)]
    is_healthy = condition(body, "Ready") is not None and all(each["key"] == CORDON_TAINT for each in unwell)
    is_cordoned = bool(unwell or spec.get("unschedulable"))
    return Node(
        name=body["metadata"]["name"],
        labels=body["metadata"].get("labels", {}),
        allocatable=amounts(body.get("status", {}).get("allocatable", {})),
        taints=[taint for taint in taints if taint not in unwell],
        open=is_healthy and not is_cordoned,
        uid=body["metadata"].get("uid", ""),
        cordoned=is_healthy and is_cordoned,
    )


def demand_of(pod_spec: Json) -> Demand:
    try:
        affinity = pod_spec.get("affinity", {}).get("nodeAffinity", {})
        terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", ())
        return Demand(
            requests_of(pod_spec),
            dict(pod_spec.get("nodeSelector", {})),
            [dict(term) for term in terms],
            [dict(toleration) for toleration in pod_spec.get("tolerations", ())],
        )
    except (AttributeError, TypeError, ValueError):
        # A malformed podTemplate. The API server will say what is wrong with it when it is used.
        return Demand(tolerations=[{"operator": "Exists"}])


def requests_of(pod_spec: Json) -> Amounts:
    """Return what a pod requests. Init containers run alone, so only sidecars add to the sum."""
    inits = pod_spec.get("initContainers", ())
    sidecars = [container for container in inits if container.get("restartPolicy") == "Always"]
    needed = total(map(_requests, [*pod_spec["containers"], *sidecars]))
    for container in inits:
        needed |= total([_requests(container)])
    return dict(needed)


def _requests(container: Json) -> Amounts:
    resources = container.get("resources", {})
    return amounts(resources.get("limits", {}) | resources.get("requests", {}))
