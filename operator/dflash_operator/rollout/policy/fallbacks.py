"""Chooses the desired and the stable revision. After a rejection, the stable one comes from the fallback chain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dflash_operator.api import reasons
from dflash_operator.api.spec import Fallback
from dflash_operator.api.speculation import fallback_key
from dflash_operator.rollout.model.revision import ChainStart, Hold, Record, Revision, Stage, State
from dflash_operator.rollout.model.setup import NO_SPECULATION, Setup
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import find_desired
from dflash_operator.rollout.policy.donors import borrowing_from, donor_of, returning_to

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
    donor: Revision | None = None
    """The good revision whose speculation or image it has."""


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

    def donor_for(self, revision: Revision) -> str | None:
        """Return the donor to remember when a revision enters service."""
        entry = self.stable_entry
        return entry.donor.id if entry and entry.donor and entry.revision is revision else None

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
    # Whoever aborts a first deployment does not want a fallback in its place.
    if desired and desired.state.rejection and not (world.promoted or desired.state.was_rejected_at(Stage.ABORT)):
        chain = tuple(_fallbacks(world, desired))
    return Targets(desired, chain, world.hold_of(desired) if desired else None, base)


def has_fallbacks(world: World, revision: Revision) -> bool:
    return any(entry.usable for entry in _fallbacks(world, revision))


def _chain_from_incumbent(world: World) -> tuple[ChainEntry, ...]:
    incumbent = world.promoted[0]
    hold = world.hold_of(incumbent)
    # Any other hold is from before it served.
    if incumbent.state.good and hold and hold.reason == reasons.SOURCE_CHANGED:
        return tuple(_fallbacks(world, incumbent))
    if incumbent.state.good:
        return (ChainEntry(incumbent.record, (incumbent,), incumbent, usable=True),)
    return fallback_chain(world, incumbent, incumbent.state)


def fallback_chain(world: World, failed: Revision, state: State) -> tuple[ChainEntry, ...]:
    """List what could replace a failed revision, best first. `state` is its state after the rejection.

    Each entry is the failed revision with another speculation or image, since clients depend on all the rest.
    """
    donor = None if state.chain_start is ChainStart.FALLBACKS else donor_of(world, failed, state)
    records = list(borrowing_from(donor, failed)) if donor else []
    if donor and state.was_rejected_at(Stage.ROLLBACK):
        records = [returning_to(donor, failed)]
    chain = [replace(_entry(world, record, failed, donor), donor=donor) for record in records if donor]
    # No fallback is safer than no speculation.
    if not any(record.setup.method == NO_SPECULATION for record in records):
        chain += _fallbacks(world, failed)
    distinct: dict[str, ChainEntry] = {}
    for entry in chain:
        distinct.setdefault(entry.record.id, entry)
    chain = [entry for revision_id, entry in distinct.items() if revision_id != failed.id]
    is_safe = any(entry.usable and entry.record.setup.method == NO_SPECULATION for entry in chain)
    if state.was_rejected_at(Stage.ROLLBACK) and not is_safe:
        # It worked, so it is the last resort if all else fails.
        chain.append(ChainEntry(failed.record, (failed,), failed, usable=True))
    return tuple(chain)


def _fallbacks(world: World, failed: Revision) -> Iterator[ChainEntry]:
    if failed.method == NO_SPECULATION:
        return
    chosen = world.spec.speculation.fallbacks
    fallbacks = list(_DEFAULT_FALLBACKS if chosen is None else chosen)
    setups = [failed.record.setup.falling_back_to(fallback) for fallback in fallbacks]
    # By id, since a setup also holds the names of Secrets, which may have changed.
    ids, own = [setup.revision_id("", "") for setup in setups], failed.record.setup.revision_id("", "")
    below = ids.index(own) + 1 if own in ids else 0
    for setup in setups[below:]:
        if _was_checked(setup, failed.record):
            tokens = setup.speculation.num_speculative_tokens or failed.record.usable_fallbacks[_key(setup)]
            record = failed.record.stand_in(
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
    return _key(fallback) in record.usable_fallbacks and same_drafter


def _key(fallback: Setup) -> str:
    return fallback_key(fallback.method, has_drafter=fallback.drafter is not None)


def _entry(world: World, record: Record, *origins: Revision) -> ChainEntry:
    known = world.revision(record.id)
    usable = known is None or not (_is_ruled_out(known) or world.hold_of(known))
    return ChainEntry(record, origins, known, usable)


def _is_ruled_out(revision: Revision) -> bool:
    """A request does not take away a good revision, or no speculation, as something to fall back to."""
    rejection = revision.state.rejection
    is_safe = revision.state.good or not revision.speculates
    return rejection is not None and not (rejection.stage.is_requested and is_safe)
