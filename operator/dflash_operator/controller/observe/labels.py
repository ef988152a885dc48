"""Finds the children that do not have the resource's present labels."""

from collections.abc import Iterator, Mapping, Sequence

from dflash_operator.api.model import Json
from dflash_operator.controller.snapshot import Snapshot
from dflash_operator.kube import kinds
from dflash_operator.kube.pods import has_ended
from dflash_operator.manifests.engine import inherited_by_pods
from dflash_operator.manifests.inheritance import Applied, inherited
from dflash_operator.manifests.metadata import revision_id_of
from dflash_operator.rollout.model.observed import ObjectRef
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import Resource


def with_outdated_labels(
    resource: Resource, snapshot: Snapshot, revisions: Sequence[Revision], claims: Mapping[str, Json]
) -> list[ObjectRef]:
    """The Service has its own check. A Job keeps the labels that it was made with, since its pod template is fixed."""
    labels = inherited(resource.labels)
    plain = {kind: snapshot.owned(kind) for kind in (kinds.REVISION, kinds.BUDGET)} | {kinds.CLAIM: [*claims.values()]}
    found = [ObjectRef(kind.name, _name(each)) for kind in plain for each in plain[kind] if _lacks(each, labels)]
    by_id = {revision.id: revision for revision in revisions}
    for replica_set in snapshot.owned(kinds.REPLICA_SET):
        if revision := by_id.get(revision_id_of(replica_set)):
            found += _of_revision(resource, snapshot, revision, replica_set, labels)
    return found


def _of_revision(
    resource: Resource, snapshot: Snapshot, revision: Revision, replica_set: Json, labels: Applied
) -> Iterator[ObjectRef]:
    for_pods = inherited_by_pods(resource, revision)
    if _lacks(replica_set, labels) or _lacks(replica_set["spec"]["template"], for_pods):
        yield ObjectRef(kinds.REPLICA_SET.name, _name(replica_set), revision.id)
    for pod in snapshot.owned(kinds.POD, by=replica_set):
        if not has_ended(pod) and _lacks(pod, for_pods):
            yield ObjectRef(kinds.POD.name, _name(pod), revision.id)


def _lacks(child: Json, labels: Applied) -> bool:
    return "deletionTimestamp" not in child["metadata"] and not labels.has_reached(child)


def _name(child: Json) -> str:
    return str(child["metadata"]["name"])
