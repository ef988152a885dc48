"""Finds a stalled revision whose cause may already be fixed in the settings that it was made from."""

from dflash_operator.api import reasons
from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World


def is_outdated(world: World, revision: Revision) -> bool:
    record, status = revision.record, world.resource.status
    has_changed = record.defaults != world.site.pod_defaults or record.hub_token != world.spec.hf_token_secret_ref
    has_run = revision.state.promotion or any(pod.started_at for pod in world.pods_of(revision.id))
    # Deleting the revision takes several passes, and the first one ends the stall.
    ready = status.condition(ConditionType.READY)
    is_stuck = status.holds(ConditionType.STALLED) or (ready is not None and ready.reason == reasons.REMAKING)
    return has_changed and is_stuck and not has_run
