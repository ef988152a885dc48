"""Revisions that differ only in their commits all answer to one spec. This says which of them it stands for."""

from collections.abc import Iterator
from datetime import timedelta

from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.revision import Checkpoint, Retreat, Revision, Stage
from dflash_operator.rollout.model.world import World


def follow_interval(world: World) -> timedelta | None:
    drafter = world.setup.drafter
    return parse_duration(drafter.follow_interval) if drafter and drafter.follow_interval else None


def find_wanted(world: World, safe: Revision | None) -> tuple[Revision | None, Revision | None]:
    """What the spec asks for, and what it asks for if no newer checkpoint passes."""
    standing = (revision for revision in _lineage(world) if revision is safe or not _is_passed_over(revision))
    wanted = base = next(standing, None)
    while base and base.is_offered and base is not safe:
        base = next(standing, None)
    if wanted is None or wanted.state.rejection:
        # Nothing has passed, so the latest verdict is the one to tell.
        wanted = next((revision for revision in _lineage(world) if revision.state.rejection), None)
    return wanted, base


def with_same_content(world: World, target: str, commit: str, content: str | None) -> Revision | None:
    """The revision that the spec would make of this checkpoint, but for files that no engine loads."""

    def matches(revision: Revision) -> bool:
        drafter = revision.record.drafter
        return (
            drafter is not None
            and (drafter.commit == commit or (content is not None and drafter.content == content))
            and revision.record.target.commit == target
            and revision.is_of(world.setup)
        )

    def rank(revision: Revision) -> tuple[bool, bool]:
        return revision.state.good, revision.record.commits[1] == commit

    return max(filter(matches, world.revisions), key=rank, default=None)


def serves_in_full(world: World, revision: Revision) -> bool:
    return sum(pod.gets_traffic for pod in world.pods_of(revision.id)) >= world.spec.replicas


def _lineage(world: World) -> Iterator[Revision]:
    """Newest first."""
    setup, names = world.setup, world.setup.source_names
    for revision in world.revisions:
        if names <= set(revision.state.sources) and revision.is_of(setup):
            yield revision


def _is_passed_over(revision: Revision) -> bool:
    """After a change in the traffic, an older checkpoint would do no better."""
    state = revision.state
    if state.checkpoint is Checkpoint.JUDGED and state.rejection:
        return not (state.rejection.stage is Stage.GUARD and state.retreat is Retreat.FALLBACKS)
    return state.checkpoint is Checkpoint.WITHDRAWN
