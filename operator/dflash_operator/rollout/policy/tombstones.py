"""What must outlive a revision's record: that its checkpoint was rejected, and the best length so far."""

from collections.abc import Sequence
from itertools import product

from dflash_operator.api.model import Json
from dflash_operator.api.reports import LookReport
from dflash_operator.api.spec import METHODS_WITH_A_DRAFTER
from dflash_operator.rollout.model.actions import DeleteRevision, UpdateRevision
from dflash_operator.rollout.model.revision import Legacy, Revision, Stage
from dflash_operator.rollout.model.setup import Setup, digest
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.gates import best_lengths
from dflash_operator.rollout.policy.thresholds import thresholds_at

# At 13 bytes each, far within the 256 KiB of an object's annotations.
_MOST_REJECTIONS = 1000
_MOST_LENGTHS = 64


def retire(world: World, expired: Sequence[Revision]) -> Step:
    """Delete records, each once another holds its legacy."""
    survivors = [revision for revision in world.revisions if all(revision is not each for each in expired)]
    if free := [each for each in expired if not survivors or _is_held(_legacy_of(each), survivors)]:
        return do(*map(DeleteRevision, free))
    if not expired:
        return Step()
    # One record holds it all, so that the oldest rejections are the ones that are dropped.
    heir = max(survivors, key=lambda revision: len(revision.state.legacy.rejections))
    oldest = max(reversed(expired), key=lambda revision: len(revision.state.legacy.rejections))
    return do(UpdateRevision(heir, heir.state.replace(legacy=_joined(heir.state.legacy, _legacy_of(oldest)))))


def was_rejected(world: World, target: str, look: LookReport) -> bool:
    """By thresholds that still have the same values."""
    cases = product(map(world.setup.with_method, METHODS_WITH_A_DRAFTER), (look.content, look.commit), Stage)
    marks = {_mark(setup, target, version, thresholds_at(stage, world.spec)) for setup, version, stage in cases}
    return any(not marks.isdisjoint(revision.state.legacy.rejections) for revision in world.revisions)


def _legacy_of(revision: Revision) -> Legacy:
    record, rejection, marks = revision.record, revision.state.rejection, []
    if rejection and record.drafter:
        version = record.drafter.content or record.drafter.commit
        marks = [_mark(record.setup, record.target.commit, version, rejection.thresholds)]
    return _joined(revision.state.legacy, Legacy(rejections=marks, best_lengths=best_lengths([revision])))


def _mark(setup: Setup, target: str, drafter: str, thresholds: Json) -> str:
    return digest([setup.revision_id(target, drafter), thresholds])


def _is_held(legacy: Legacy, survivors: Sequence[Revision]) -> bool:
    marks, lengths = {m for each in survivors for m in each.state.legacy.rejections}, best_lengths(survivors)
    return marks.issuperset(legacy.rejections) and all(
        lengths.get(conditions, 0) >= length for conditions, length in legacy.best_lengths.items()
    )


def _joined(held: Legacy, added: Legacy) -> Legacy:
    """All of `added` is in the result."""
    marks = [*(mark for mark in held.rejections if mark not in added.rejections), *added.rejections]
    lengths = [
        *(item for item in held.best_lengths.items() if item[0] not in added.best_lengths),
        *((key, max(length, held.best_lengths.get(key, 0))) for key, length in added.best_lengths.items()),
    ]
    return Legacy(rejections=marks[-_MOST_REJECTIONS:], best_lengths=dict(lengths[-_MOST_LENGTHS:]))
