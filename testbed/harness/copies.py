"""All the objects of a resource, taken out of one cluster and put into another that runs no controllers."""

import json
import re

from dflash_operator.api import names
from dflash_operator.kube import kinds

# An owner, or a claim whose UID a record holds, comes before what refers to it.
_IN_ORDER = (kinds.RESOURCE, kinds.CLAIM, kinds.SERVICE, kinds.REVISION, kinds.REPLICA_SET, kinds.JOB, kinds.POD)
_BY_NAME = {kind.name: kind for kind in (kinds.NODE, kinds.MONITOR, *_IN_ORDER)}
_GIVEN_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")


def objects_of(deployment):
    """Return a resource's nodes, the resource itself and its children."""
    api, selector = deployment.cluster.api, f"{names.DEPLOYMENT_LABEL}={deployment.name}"
    objects = [api.get(deployment.path)]
    for kind in _IN_ORDER[1:]:
        items = api.get(kind.path(deployment.namespace), labelSelector=selector)["items"]
        objects += [{"apiVersion": kind.api_version, "kind": kind.name} | item for item in items]
    nodes = {pod["spec"]["nodeName"] for pod in deployment.engine_pods()}
    objects[:0] = [api.get(kinds.NODE.path(name=node)) for node in sorted(nodes)]
    for each in objects:
        each["metadata"].pop("managedFields", None)
    return objects


def put_copy(api, objects, renamed):
    """Create a copy of the objects in an existing namespace. `renamed` maps old text to its replacement."""
    renamed = dict(renamed)
    for original in objects:
        pattern = "|".join(map(re.escape, sorted(renamed, key=len, reverse=True)))
        body = json.loads(re.sub(pattern, lambda found: renamed[found[0]], json.dumps(original)))
        kind, metadata = _BY_NAME[body["kind"]], body["metadata"]
        for field in _GIVEN_BY_THE_SERVER:
            metadata.pop(field, None)
        if kind is kinds.JOB:
            body["spec"]["manualSelector"] = True
        if kind is kinds.SERVICE:
            del body["spec"]["clusterIP"], body["spec"]["clusterIPs"]
        if kind is kinds.REPLICA_SET:
            metadata["annotations"][f"{names.GROUP}/generation"] = "1"
        made = api.restore(kind.path(metadata.get("namespace")), body)
        renamed[original["metadata"]["uid"]] = made["metadata"]["uid"]
        if kind in (kinds.RESOURCE, kinds.CLAIM, kinds.JOB, kinds.POD):
            api.patch(f"{kind.path(metadata['namespace'], metadata['name'])}/status", {"status": body["status"]})
