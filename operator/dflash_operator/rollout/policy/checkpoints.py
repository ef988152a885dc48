"""Finds the desired revision. Several revisions match one spec when they differ only in their commits."""

from collections.abc import Iterator
from datetime import timedelta

from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.revision import ChainStart, Checkpoint, Revision, Stage
from dflash_operator.rollout.model.world import World


def follow_interval(world: World) -> timedelta | None:
    drafter = world.setup.drafter
    return parse_duration(drafter.follow_interval) if drafter and drafter.follow_interval else None


def find_desired(world: World, stable: Revision | None) -> tuple[Revision | None, Revision | None]:
    """Return the desired revision, and the one that is desired if no newer checkpoint passes."""
    eligible = (revision for revision in _lineage(world) if revision is stable or not _is_passed_over(revision))
    desired = base = next(eligible, None)
    while base and base.is_offered and base is not stable:
        base = next(eligible, None)
    if desired is None or desired.state.rejection:
        # Nothing has passed, so the status reports the latest rejection.
        desired = next((revision for revision in _lineage(world) if revision.state.rejection), None)
    return desired, base


def with_same_content(world: World, target: str, commit: str, content: str | None) -> Revision | None:
    """Find the spec's revision for this checkpoint. Files that no engine loads, such as a model card, may differ."""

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


def _lineage(world: World) -> Iterator[Revision]:
    """Yield the revisions that match the spec, newest first."""
    setup, names = world.setup, world.setup.source_names
    for revision in world.revisions:
        if names <= set(revision.state.sources) and revision.is_of(setup):
            yield revision


def _is_passed_over(revision: Revision) -> bool:
    """Skip a withdrawn or rejected checkpoint, so that an older one is desired.

    If the traffic changed, an older one would do no better. After a rollback by hand, a person has chosen what serves.
    """
    state = revision.state
    if state.checkpoint is Checkpoint.JUDGED and state.rejection:
        blames_traffic = state.was_rejected_at(Stage.GUARD) and state.chain_start is ChainStart.FALLBACKS
        return not (blames_traffic or state.was_rejected_at(Stage.ROLLBACK))
    return state.checkpoint is Checkpoint.WITHDRAWN
