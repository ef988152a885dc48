"""Decides whether a candidate has to wait for a person, or go through a canary, before it replaces anything."""

from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.fallbacks import Targets


def replaces_something(world: World, targets: Targets, revision: Revision) -> bool:
    """Whether the revision is a candidate, and another one could serve instead. Only then is there a choice to make."""
    has_stable = bool(world.promoted) and targets.stable_entry is not None
    return revision is targets.candidate and (has_stable or any(each.serving for each in world.unrecorded))


def lacks_approval(world: World, revision: Revision) -> bool:
    candidacy = revision.state.candidacy
    return world.spec.rollout.approval == "Manual" and not (candidacy.approved or candidacy.canary_since)


def needs_approval(world: World, targets: Targets, revision: Revision) -> bool:
    return lacks_approval(world, revision) and replaces_something(world, targets, revision)


def needs_canary(world: World, targets: Targets, revision: Revision) -> bool:
    return world.spec.rollout.canary is not None and replaces_something(world, targets, revision)


def awaits_approval(world: World, targets: Targets, revision: Revision) -> bool:
    """Whether it has come as far as it may go without approval."""
    candidacy = revision.state.candidacy
    return (candidacy.has_passed or candidacy.lacked_room) and needs_approval(world, targets, revision)
