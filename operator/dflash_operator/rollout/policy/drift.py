"""Undoes what a restore or an edit did to the operator's own objects."""

from collections.abc import Iterator

from dflash_operator.rollout.model import actions
from dflash_operator.rollout.model.plan import Correction
from dflash_operator.rollout.model.world import World


def correct_drift(world: World) -> tuple[Correction, ...]:
    return (*_lost_metadata(world), *_edited_templates(world), *_untried_pods(world))


def _lost_metadata(world: World) -> Iterator[Correction]:
    for child in world.observed.orphans:
        yield Correction(f"{child} has lost its owner", actions.Adopt(child))
    for child in world.observed.mislabelled:
        yield Correction(f"{child} has lost its revision label", actions.Relabel(child))


def _edited_templates(world: World) -> Iterator[Correction]:
    # A write names the version that it was planned on, so one object cannot take two corrections at once.
    busy = {child.revision for child in (*world.observed.orphans, *world.observed.mislabelled)}
    for each in world.observed.replica_sets.values():
        if each.was_edited and each.revision not in busy and (revision := world.revision(each.revision)):
            yield Correction(f"the ReplicaSet of revision {revision.id} was edited", actions.RestoreTemplate(revision))


def _untried_pods(world: World) -> Iterator[Correction]:
    for pod in world.observed.pods:
        replica_set, revision = world.observed.replica_sets.get(pod.revision), world.revision(pod.revision)
        is_untried = replica_set and replica_set.replicas and not replica_set.serving
        if pod.has_edited_template and not pod.terminating:
            yield Correction(f"pod {pod.name} was made from an edited template", actions.DeletePod(pod))
        elif pod.has_edited_image and not (pod.terminating or pod.serving):
            # The guard replaces one that is in service, once it knows that another can start.
            yield Correction(f"the image of pod {pod.name} was edited", actions.DeletePod(pod))
        elif pod.serving and is_untried and revision and not revision.state.good:
            yield Correction(f"pod {pod.name} got traffic before its trial", actions.LabelPod(pod, serving=False))
