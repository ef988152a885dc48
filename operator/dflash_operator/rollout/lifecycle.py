"""The states of a revision, and the one function that derives them. `planner.py` says what happens next in each.

    Checking -> Fetching -> AwaitingBaseline -> Starting -> InTrial -> (gates) -> Serving <-> Suspect
       |           |                               |           |          |          |           |
    Refused      Held                           Rejected    Rejected   Rejected   Standby     Rejected

The gates are those that spec.rollout asks for: AwaitingApproval, and then InCanary or Approved.

The state is never stored. Each pass derives it from the revision's record and from what runs in the cluster.
"""

from dataclasses import dataclass

from dflash_operator.api import reasons
from dflash_operator.api.spec import Canary
from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.revision import Rejection, Revision, RoomHold
from dflash_operator.rollout.model.sources import sources_of, with_secrets_of
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.baselines import needs_baseline
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.gates import awaits_approval
from dflash_operator.rollout.policy.placement import Place, ready_place


@dataclass(frozen=True)
class Checking:
    """Preflight has not reported on the spec, or on a retry of it, so there is no revision yet."""


@dataclass(frozen=True)
class Recorded:
    """Base of the states that have a revision."""

    revision: Revision


@dataclass(frozen=True)
class Rejected(Recorded):
    """It failed to start, failed its trial or its canary, or was stopped by the guard or by a person."""

    rejection: Rejection


class Refused(Rejected):
    """Preflight found an error in its files or settings."""


class Held(Recorded):
    """An infrastructure fault stalled it while nothing good served, so it gave way to another revision."""


class Outdated(Recorded):
    """It is stalled, its engine never ran, and the site settings or its pods' credentials have changed since."""


class Fetching(Recorded):
    """Its models are not in the store, or not on a node where it can run."""


@dataclass(frozen=True)
class WaitingForRoom(Recorded):
    """A followed checkpoint that does not fit beside the serving pods. It waits without a pod."""

    place: Place
    hold: RoomHold


@dataclass(frozen=True)
class Gated(Recorded):
    """Base of the states in which a candidate is held back, while the stable revision keeps all its replicas."""

    place: Place


class AwaitingApproval(Gated):
    """A person has to approve it: after its trial, or with no spare GPUs, before an old pod is stopped."""


@dataclass(frozen=True)
class InCanary(Gated):
    """It shares the Service with the stable revision, and the two are compared."""

    settings: Canary


class Approved(Gated):
    """It passed its trial, and needs no more approval and no canary."""


@dataclass(frozen=True)
class Runnable(Recorded):
    """Base of the states in which its models are in place, so that it can have pods."""

    place: Place


class AwaitingBaseline(Runnable):
    """The same setup runs with no speculation first, so that its trial has a speed to be compared with."""


class Starting(Runnable):
    """It has to pass a trial, and none of its pods is ready yet."""


@dataclass(frozen=True)
class InTrial(Runnable):
    """One of its pods is ready for the trial's prompts."""

    pod: Pod


class Standby(Runnable):
    """It passed earlier, and another revision has served since. A rollback brings it back with no new trial."""


class Serving(Runnable):
    """It passed its trial and is the latest revision to enter service."""


class Restarting(Runnable):
    """It serves, and some of its pods are from before a request to restart them."""


class Suspect(Runnable):
    """It serves, but acceptance fell after probation. The guard is finding out if the traffic is the cause."""


_Ended = Refused | Rejected | Held
_WithoutPods = Checking | Outdated | Fetching | WaitingForRoom
_OnItsWay = AwaitingBaseline | Starting | InTrial | AwaitingApproval | InCanary | Approved
Lifecycle = _WithoutPods | _OnItsWay | Standby | Serving | Restarting | Suspect | _Ended


def lifecycle_of(world: World, targets: Targets, revision: Revision | None) -> Lifecycle:
    """Derive the state of the desired or the stable revision. The first case that applies wins."""
    if revision is None:
        return Checking()
    if rejection := revision.state.rejection:
        return Refused(revision, rejection) if revision.refused else Rejected(revision, rejection)
    is_stable = revision is targets.stable
    if not is_stable and world.hold_of(revision):
        return Held(revision)
    if not is_stable and _is_outdated(world, revision):
        return Outdated(revision)
    place = ready_place(world, revision)
    if place is None:
        return Fetching(revision)
    if not is_stable and revision.room_hold:
        return WaitingForRoom(revision, place, revision.room_hold)
    return (
        _trusted(world, revision, place)
        if targets.is_trusted(revision)
        else _on_its_way(world, targets, revision, place)
    )


def _on_its_way(world: World, targets: Targets, revision: Revision, place: Place) -> Lifecycle:
    if awaits_approval(world, targets, revision):
        return AwaitingApproval(revision, place)
    if revision.is_gated and revision is targets.candidate:
        canary = world.spec.rollout.canary
        return InCanary(revision, place, canary) if canary else Approved(revision, place)
    if needs_baseline(world, targets, revision):
        return AwaitingBaseline(revision, place)
    ready = next((pod for pod in world.pods_of(revision.id) if pod.ready), None)
    return InTrial(revision, place, ready) if ready else Starting(revision, place)


def _trusted(world: World, revision: Revision, place: Place) -> Lifecycle:
    if revision is not world.promoted[0]:
        return Standby(revision, place)
    # A cutover or a canary that is under way ends first.
    others = [each for each in world.observed.replica_sets.values() if each.replicas and each.revision != revision.id]
    is_alone = all(each.revision in world.gated and not each.serving for each in others)
    if world.pods_to_restart(revision) and world.spec.replicas and is_alone:
        return Restarting(revision, place)
    return Suspect(revision, place) if revision.state.concern else Serving(revision, place)


def _is_outdated(world: World, revision: Revision) -> bool:
    record, status = revision.record, world.resource.status
    has_changed = record.defaults != world.site.pod_defaults or record.hub_token != world.spec.hf_token_secret_ref
    if record.setup.storage.host_path:
        # Each pod fills its own node's store, with the Secrets that the record names.
        has_changed |= with_secrets_of(world.setup, record.setup) != sources_of(record.setup)
    has_run = revision.state.promotion or any(pod.started_at for pod in world.pods_of(revision.id))
    # Deleting the revision takes several passes, and the first one ends the stall.
    ready = status.condition(ConditionType.READY)
    is_stuck = status.holds(ConditionType.STALLED) or (ready is not None and ready.reason == reasons.REMAKING)
    return has_changed and is_stuck and not has_run
