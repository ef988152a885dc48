"""Chooses the desired and the stable revision. After a rejection, the stable one comes from the fallback chain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dflash_operator.api.spec import Fallback
from dflash_operator.rollout.model.revision import ChainStart, Hold, Record, Revision, Stage
from dflash_operator.rollout.model.setup import NO_SPECULATION, Setup
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import find_desired

_DEFAULT_FALLBACKS = (Fallback(method="mtp"), Fallback(method="none"))


@dataclass(frozen=True)
class ChainEntry:
    """One setup in the fallback chain."""

    record: Record
    origins: tuple[Revision, ...]
    """The revisions whose models it uses."""
    revision: Revision | None
    """None until it has been recorded."""
    usable: bool
    is_fallback: bool = False


@dataclass(frozen=True)
class Targets:
    desired: Revision | None
    """What the spec asks for; None until preflight has reported."""
    chain: tuple[ChainEntry, ...]
    """What can serve in place of the desired revision, best first."""
    hold: Hold | None = None
    """Why the desired revision is on hold."""
    base: Revision | None = None
    """The desired revision if no newer checkpoint passes."""

    @property
    def stable_entry(self) -> ChainEntry | None:
        return next((entry for entry in self.chain if entry.usable), None)

    @property
    def stable(self) -> Revision | None:
        """The revision that serves until a candidate passes."""
        return self.stable_entry.revision if self.stable_entry else None

    @property
    def candidate(self) -> Revision | None:
        """The desired revision, while it is on its way into service."""
        desired = None if self.desired is self.stable or self.hold else self.desired
        return desired if desired and not desired.state.rejection else None

    def is_trusted(self, revision: Revision) -> bool:
        """Whether it may serve without a new trial. A rollback may; a revision that the user goes back to may not."""
        return revision is self.stable and revision.state.good

    def is_last_fallback(self, revision: Revision) -> bool:
        """Whether this is the last fallback. It keeps running even if it fails, because nothing could replace it."""
        if revision is self.stable:
            return sum(entry.usable for entry in self.chain) == 1
        return self.stable_entry is None and not revision.speculates


def choose_targets(world: World) -> Targets:
    chain = _chain_from_incumbent(world) if world.promoted else ()
    desired, base = find_desired(world, Targets(None, chain).stable)
    if desired and desired.state.rejection and not world.promoted:
        chain = tuple(_fallbacks(world, desired))
    return Targets(desired, chain, world.hold_of(desired) if desired else None, base)


def _chain_from_incumbent(world: World) -> tuple[ChainEntry, ...]:
    incumbent = world.promoted[0]
    if incumbent.state.good:
        return (ChainEntry(incumbent.record, (incumbent,), incumbent, usable=True),)
    return fallback_chain(world, incumbent, incumbent.state.chain_start or ChainStart.PREVIOUS_REVISION)


def fallback_chain(world: World, failed: Revision, chain_start: ChainStart) -> tuple[ChainEntry, ...]:
    """List what could replace a failed revision, best first. All keep its target, since clients depend on that."""
    chain: list[ChainEntry] = []
    if chain_start is not ChainStart.FALLBACKS and not failed.state.fallback:
        good = [each for each in world.good if each is not failed and each.record.target == failed.record.target]
        if chain_start is ChainStart.PREVIOUS_REVISION:
            chain += (_entry(world, previous.record, previous) for previous in good[:1])
        blamed = {r.record.drafter_folder for r in world.revisions if r is failed or _rejected_by_guard(r)}
        donors = [revision for revision in good if revision.record.drafter_folder not in {None, *blamed}]
        chain += (_with_drafter_of(world, failed, donor) for donor in donors[:1])
    chain += _fallbacks(world, failed)
    distinct: dict[str, ChainEntry] = {}
    for entry in chain:
        distinct.setdefault(entry.record.id, entry)
    return tuple(entry for revision_id, entry in distinct.items() if revision_id != failed.id)


def _fallbacks(world: World, failed: Revision) -> Iterator[ChainEntry]:
    if failed.method == NO_SPECULATION:
        return
    chosen = world.spec.speculation.fallbacks
    fallbacks = list(_DEFAULT_FALLBACKS if chosen is None else chosen)
    setups = [failed.record.setup.falling_back_to(fallback) for fallback in fallbacks]
    below = setups.index(failed.record.setup) + 1 if failed.record.setup in setups else 0
    for setup in setups[below:]:
        if _was_checked(setup, failed.record):
            tokens = setup.speculation.num_speculative_tokens or failed.record.usable_fallbacks[setup.method]
            record = failed.record.replace(
                setup=setup,
                drafter=failed.record.fallback_drafter if setup.drafter else None,
                drafter_config={},
                num_speculative_tokens=tokens or None,
                fallback_drafter=failed.record.fallback_drafter if setup.speculation.fallback_drafter else None,
            )
            yield replace(_entry(world, record, failed), is_fallback=True)


def _was_checked(fallback: Setup, record: Record) -> bool:
    """Whether preflight passed this fallback. The spec may have named another fallback drafter since."""
    checked = record.setup.speculation.fallback_drafter
    same_drafter = fallback.drafter is None or (checked is not None and checked.location == fallback.drafter.location)
    return fallback.method in record.usable_fallbacks and same_drafter


def _with_drafter_of(world: World, failed: Revision, donor: Revision) -> ChainEntry:
    record = failed.record.replace(
        setup=failed.record.setup.with_drafter_of(donor.record.setup),
        drafter=donor.record.drafter,
        drafter_config=donor.record.drafter_config,
        num_speculative_tokens=donor.record.num_speculative_tokens,
    )
    return _entry(world, record, failed, donor)


def _entry(world: World, record: Record, *origins: Revision) -> ChainEntry:
    known = world.revision(record.id)
    usable = known is None or not (known.state.rejection or world.hold_of(known))
    return ChainEntry(record, origins, known, usable)


def _rejected_by_guard(revision: Revision) -> bool:
    return revision.state.rejection is not None and revision.state.rejection.stage is Stage.GUARD
