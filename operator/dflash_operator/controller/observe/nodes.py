"""Nodes, and what pods ask of them."""

from dflash_operator.api.model import Json
from dflash_operator.api.names import CORDON_TAINT
from dflash_operator.controller.observe.fields import amounts, condition
from dflash_operator.rollout.model.capacity import CLAIM_PREFIX, Amounts, Demand, Node, total

# Kubernetes' own taints for a cordoned or sick node come and go with its state.
_STATE_TAINTS = "node.kubernetes.io/"
# An autoscaler is about to remove the node.
_LEAVING_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")
_KARPENTER_LABEL = "karpenter.sh/nodepool"
# The cluster autoscaler labels no node, but marks one that it finds idle, minutes before it removes it.
_IDLE_TAINT = "DeletionCandidateOfClusterAutoscaler"


def node_of(body: Json) -> Node:
    spec, labels = body.get("spec", {}), body["metadata"].get("labels", {})
    taints = spec.get("taints", ())
    unwell = [each for each in taints if each["key"].startswith((_STATE_TAINTS, *_LEAVING_TAINTS))]
    is_healthy = condition(body, "Ready") is not None and all(each["key"] == CORDON_TAINT for each in unwell)
    is_cordoned = bool(unwell or spec.get("unschedulable"))
    return Node(
        name=body["metadata"]["name"],
        labels=labels,
        allocatable=amounts(body.get("status", {}).get("allocatable", {})),
        taints=[taint for taint in taints if taint not in unwell],
        open=is_healthy and not is_cordoned,
        uid=body["metadata"].get("uid", ""),
        cordoned=is_healthy and is_cordoned,
        autoscaled=_KARPENTER_LABEL in labels or any(taint["key"] == _IDLE_TAINT for taint in taints),
    )


def demand_of(pod_spec: Json, min_driver: int | None = None) -> Demand:
    try:
        affinity = pod_spec.get("affinity", {}).get("nodeAffinity", {})
        terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", ())
        return Demand(
            requests_of(pod_spec),
            dict(pod_spec.get("nodeSelector", {})),
            [dict(term) for term in terms],
            [dict(toleration) for toleration in pod_spec.get("tolerations", ())],
            min_driver,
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
    templates = (claim.get("resourceClaimTemplateName") for claim in pod_spec.get("resourceClaims", ()))
    return dict(needed) | {CLAIM_PREFIX + name: 1 for name in templates if name}


def _requests(container: Json) -> Amounts:
    resources = container.get("resources", {})
    return amounts(resources.get("limits", {}) | resources.get("requests", {}))
