"""The Service, and the patch that brings one up to date and keeps what others have put on it."""

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.service import ServiceSettings
from dflash_operator.manifests.inheritance import Applied, inherited
from dflash_operator.manifests.metadata import PORT_NAME, own_metadata, present, serving_selector
from dflash_operator.rollout.model.world import Resource

_PORT = {"name": PORT_NAME, "port": names.SERVICE_PORT, "targetPort": PORT_NAME}


def service(resource: Resource) -> Json:
    asked = _asked_for(resource)
    return {
        "metadata": asked.added_to(own_metadata(resource, resource.name, "engine")),
        "spec": service_spec(resource) | present({"type": asked.service_type}),
    }


def service_spec(resource: Resource) -> Json:
    return {"selector": serving_selector(resource), "ports": [dict(_PORT)]}


def service_patch(resource: Resource, current: Json) -> Json:
    """Build a merge patch, which is empty if the Service is up to date."""
    asked, spec, selector = _asked_for(resource), current["spec"], serving_selector(resource)
    changes: Json = {}
    if spec.get("selector") != selector:
        changes["selector"] = dict.fromkeys(spec.get("selector", ())) | selector
    if not any(_PORT.items() <= port.items() for port in spec.get("ports", ())):
        # The API server keeps the node port of a port that keeps its name.
        changes["ports"] = [_PORT]
    # Removing the type from the spec must not leave a load balancer open.
    kind = asked.service_type or ("ClusterIP" if Applied.noted_on(current).service_type else None)
    if kind and kind != spec.get("type"):
        # The API server clears the other fields that only a load balancer may have.
        changes |= {"type": kind} | ({} if kind == "LoadBalancer" else {"loadBalancerSourceRanges": None})
    return {part: patch for part, patch in {"metadata": asked.patch_for(current), "spec": changes}.items() if patch}


def _asked_for(resource: Resource) -> Applied:
    settings = resource.spec.service or ServiceSettings()
    labels = inherited(resource.labels).labels | (settings.labels or {})
    return Applied(labels=labels, annotations=settings.annotations or {}, service_type=settings.type)
