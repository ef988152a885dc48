"""Finds the engines in a file of Kubernetes objects."""

from dflash_operator.api.model import Json
from dflash_operator.importing.kubernetes.neighbours import secret_values
from dflash_operator.importing.kubernetes.owner import PodOwner
from dflash_operator.importing.kubernetes.shapes import (
    GivenController,
    GivenObject,
    selects,
    without_nulls,
)
from dflash_operator.importing.workload import EngineCommand, FileContext

_REASONS = {
    "Service": "it stays as it is; move the engine's clients once the resource serves",
    "Secret": "it stays as it is",
    "ConfigMap": "it stays as it is",
    "PersistentVolumeClaim": "it stays as it is",
    "HorizontalPodAutoscaler": "point its scaleTargetRef at the new resource",
    "NetworkPolicy": "check that it selects the new pods",
}


def read_objects(documents: list[Json], context: FileContext) -> list[EngineCommand]:
    objects = [GivenObject.read("an object", without_nulls(each)) for each in documents]
    for each in objects:
        if each.kind == "Secret":
            context.secrets.add(secret_values(each))
        elif each.kind == "Service":
            context.service_names.add(each.metadata.name)
    controllers = [(each, controller) for each in objects if (controller := _controller_of(each))]
    commands: list[EngineCommand] = []
    for each in objects:
        controller = next((controller for owner, controller in controllers if owner is each), None)
        if owner := _owner_of(each, controllers):
            context.notes.left_out(each.title, f"it belongs to {owner.title}")
        elif controller and (found := PodOwner(each, controller, objects, context).engine_commands()):
            commands += found
        else:
            context.notes.left_out(each.title, _REASONS.get(each.kind, "it has no container that starts an engine"))
    return commands


def _controller_of(given: GivenObject) -> GivenController | None:
    if given.kind == "Pod":
        template = {"metadata": given.metadata.written(), "spec": given.spec}
        return GivenController.read(given.title, {"template": template})
    match given.spec:
        case {"template": {"spec": {"containers": _}}}:
            return GivenController.read(f"the spec of {given.title}", given.spec)
    return None


def _owner_of(given: GivenObject, controllers: list[tuple[GivenObject, GivenController]]) -> GivenObject | None:
    """Find what made a Pod or a ReplicaSet, as in the output of `kubectl get all`."""
    if given.kind not in ("Pod", "ReplicaSet") or "ownerReferences" not in given.metadata.others:
        return None
    for owner, controller in controllers:
        is_above = owner.kind not in (given.kind, "Pod") and owner.metadata.namespace == given.metadata.namespace
        if is_above and selects(controller.selector.match_labels, given.metadata.labels):
            return owner
    return None
