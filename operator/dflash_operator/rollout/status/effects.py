"""Says what of the spec is not in effect, and whether an outage was planned."""

from collections.abc import Iterator
from typing import Literal

from dflash_operator.api import reasons
from dflash_operator.api.reports import Finding
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.comparison import comparison_of
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.verdicts import differing_fields


def rolled_back_fields(targets: Targets) -> list[str]:
    desired, entry = targets.desired, targets.stable_entry
    if desired is None or entry is None or not (desired.state.rejection or targets.hold):
        return []
    return differing_fields(desired.record, entry.record)


def ignored_storage(world: World) -> Iterator[tuple[str, Finding]]:
    """Yield the storage fields that differ from the claim, in which Kubernetes cannot change them."""
    name, storage = world.claim_name, world.spec.storage
    if (claim := world.observed.claims.get(name)) is None:
        return
    for field, wanted, actual in (
        ("storage.accessMode", storage.access_mode, "ReadWriteMany" if claim.shared else "ReadWriteOnce"),
        ("storage.storageClassName", storage.storage_class_name, claim.storage_class),
    ):
        if wanted and wanted != actual:
            message = f"{field} is {wanted}, but the claim {name} was made with {actual or 'none'} and cannot change."
            fix = "Make such a claim yourself, and replace the storage fields with storage.claimName."
            yield field, Finding(code=reasons.CLAIM_UNCHANGED, severity="warning", message=message, fix=fix)


def ignored_min_speedup(world: World, serving: Revision | None) -> Iterator[tuple[str, Finding]]:
    if world.spec.guard.min_speedup and serving and serving.speculates and not comparison_of(serving):
        message = f"guard.minSpeedup is not enforced, because revision {serving.id} has no baseline to estimate from."
        fix = "The next revision gets one if GPUs are spare, or with trial.baseline: Always."
        yield "guard.minSpeedup", Finding(code="SpeedupUnknown", severity="warning", message=message, fix=fix)


def downtime(world: World) -> Literal["Planned", "Unplanned"]:
    """Judge an outage by how it began, so that the rollback after a crash does not make it a planned one."""
    if not (world.spec.replicas and world.promoted):
        return "Planned"
    is_ours = any(each.takeover for each in world.observed.replica_sets.values())
    is_in_trial = any(pod.node for pod in world.pods) and not any(pod.serving for pod in world.pods)
    return world.resource.status.downtime or ("Planned" if is_ours or is_in_trial else "Unplanned")
