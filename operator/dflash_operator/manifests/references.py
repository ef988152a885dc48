"""A container that does nothing, but can start only if an engine pod's image, Secrets and ConfigMaps all exist.

The operator may not read Secrets, so it lets the kubelet find out.
"""

from typing import Any

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.manifests import pods

_KEY_REFERENCES = {"secretKeyRef", "configMapKeyRef"}
_VOLUME_KINDS = ("secret", "configMap", "projected")


def with_references_of(engine_pod: Json, volumes: pods.Volumes) -> Json:
    containers = [*pods.objects_in(engine_pod, "containers"), *pods.objects_in(engine_pod, "initContainers")]
    sources = [variable.get("valueFrom") for container in containers for variable in pods.objects_in(container, "env")]
    keys = [source for source in sources if any(_requires(source, kind) for kind in _KEY_REFERENCES)]
    env = [{"name": f"REFERENCE_{number}", "valueFrom": source} for number, source in enumerate(keys)]
    mounts = [
        volumes.mount(f"reference-{number}", {kind: volume[kind]}, f"/references/{number}", writable=False)
        for number, volume in enumerate(pods.objects_in(engine_pod, "volumes"))
        for kind in _VOLUME_KINDS
        if _requires(volume, kind)
    ]
    built = pods.tool(names.PULL_CONTAINER, containers[0]["image"], ["true"], [], env, mounts)
    whole = [source for container in containers for source in pods.objects_in(container, "envFrom")]
    return built | ({"envFrom": whole} if whole else {})


def _requires(parent: Any, kind: str) -> bool:
    """Whether it has a reference that must exist. Optional ones, such as a source's Secret, are kept from the image."""
    reference = parent.get(kind) if isinstance(parent, dict) else None
    return isinstance(reference, dict) and not reference.get("optional")
