"""Keeps two facts when a revision's record is deleted: that its checkpoint was rejected, and the best length."""

from collections.abc import Sequence
from itertools import product

from dflash_operator.api.model import Json
from dflash_operator.api.reports import LookReport
from dflash_operator.api.spec import METHODS_WITH_A_DRAFTER
from dflash_operator.rollout.model.actions import DeleteRevision, UpdateRevision
from dflash_operator.rollout.model.revision import Revision, Stage, Tombstones
from dflash_operator.rollout.model.setup import LATER_FIELDS, Setup, digest
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.thresholds import thresholds_at
from dflash_operator.rollout.policy.trial_checks import best_lengths

# At 13 bytes each, far within the 256 KiB of an object's annotations.
_MOST_REJECTIONS = 1000
_MOST_LENGTHS = 64


def retire(world: World, expired: Sequence[Revision]) -> Step:
    """Delete expired records, each only after its tombstones have been copied to a record that stays."""
    survivors = [revision for revision in world.revisions if all(revision is not each for each in expired)]
    if free := [each for each in expired if not survivors or _is_copied(_tombstones_of(each), survivors)]:
        return do(*map(DeleteRevision, free))
    if not expired:
        return Step()
    # One record holds it all, so that the oldest rejections are the ones that are dropped.
    holder = max(survivors, key=lambda revision: len(revision.state.tombstones.rejections))
    oldest = max(reversed(expired), key=lambda revision: len(revision.state.tombstones.rejections))
    tombstones = _joined(holder.state.tombstones, _tombstones_of(oldest))
    return do(UpdateRevision(holder, holder.state.replace(tombstones=tombstones)))


def was_rejected(world: World, target: str, polled: LookReport) -> bool:
    """Whether a tombstone shows that this checkpoint was rejected under the present thresholds."""
    cases = product(map(world.setup.with_method, METHODS_WITH_A_DRAFTER), (polled.content, polled.commit), Stage)
    marks = {_mark(setup, target, version, thresholds_at(stage, world.spec)) for setup, version, stage in cases}
    return any(not marks.isdisjoint(revision.state.tombstones.rejections) for revision in world.revisions)


def _tombstones_of(revision: Revision) -> Tombstones:
    record, rejection, marks = revision.record, revision.state.rejection, []
    if rejection and record.drafter:
        version = record.drafter.content or record.drafter.commit
        marks = [_mark(record.setup, record.target.commit, version, rejection.thresholds)]
    return _joined(revision.state.tombstones, Tombstones(rejections=marks, best_lengths=best_lengths([revision])))


def _mark(setup: Setup, target: str, drafter: str, thresholds: Json) -> str:
    given = {path: value for path, value in thresholds.items() if value is not None or path not in LATER_FIELDS}
    return digest([setup.revision_id(target, drafter), given])


def _is_copied(tombstones: Tombstones, survivors: Sequence[Revision]) -> bool:
    marks, lengths = {m for each in survivors for m in each.state.tombstones.rejections}, best_lengths(survivors)
    return marks.issuperset(tombstones.rejections) and all(
        lengths.get(conditions, 0) >= length for conditions, length in tombstones.best_lengths.items()
    )


def _joined(held: Tombstones, added: Tombstones) -> Tombstones:
    """Merge tombstones. At the limits the oldest of `held` are dropped, and none of `added`."""
    marks = [*(mark for mark in held.rejections if mark not in added.rejections), *added.rejections]
    lengths = [
        *(item for item in held.best_lengths.items() if item[0] not in added.best_lengths),
        *((key, max(length, held.best_lengths.get(key, 0))) for key, length in added.best_lengths.items()),
    ]
    return Tombstones(rejections=marks[-_MOST_REJECTIONS:], best_lengths=dict(lengths[-_MOST_LENGTHS:]))
