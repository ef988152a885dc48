"""Which revision should serve, and which is on its way in: the rollback table, as a ladder that only goes down."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dflash_operator.api.spec import Fallback
from dflash_operator.rollout.model.revision import Parking, Record, Retreat, Revision, Stage
from dflash_operator.rollout.model.setup import NO_SPECULATION, Setup
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import find_wanted

_DEFAULT_FALLBACKS = (Fallback(method="mtp"), Fallback(method="none"))


@dataclass(frozen=True)
class Rung:
    record: Record
    origins: tuple[Revision, ...]
    """The revisions whose models it uses."""
    revision: Revision | None
    """None until it has been recorded."""
    usable: bool
    is_fallback: bool = False


@dataclass(frozen=True)
class Course:
    wanted: Revision | None
    """What the spec asks for; None until preflight has reported."""
    rungs: tuple[Rung, ...]
    """What can serve in its place, best first."""
    parking: Parking | None = None
    """Why what the spec asks for was set aside."""
    base: Revision | None = None
    """What the spec asks for if no newer checkpoint passes."""

    @property
    def safe_rung(self) -> Rung | None:
        return next((rung for rung in self.rungs if rung.usable), None)

    @property
    def safe(self) -> Revision | None:
        """What serves unless a candidate passes."""
        return self.safe_rung.revision if self.safe_rung else None

    @property
    def candidate(self) -> Revision | None:
        wanted = self.wanted
        return wanted if wanted and wanted is not self.safe and not (wanted.state.rejection or self.parking) else None

    def is_trusted(self, revision: Revision) -> bool:
        """A rollback needs no new trial, but a revision that the user goes back to gets one."""
        return revision is self.safe and revision.state.good

    def is_last_rung(self, revision: Revision) -> bool:
        """Nothing could take its place, so it is never rejected."""
        if revision is self.safe:
            return sum(rung.usable for rung in self.rungs) == 1
        return self.safe_rung is None and not revision.speculates


def choose_course(world: World) -> Course:
    rungs = _rungs_from_the_incumbent(world) if world.promoted else ()
    wanted, base = find_wanted(world, Course(None, rungs).safe)
    if wanted and wanted.state.rejection and not world.promoted:
        rungs = tuple(_fallbacks(world, wanted))
    return Course(wanted, rungs, world.parking_of(wanted) if wanted else None, base)


def _rungs_from_the_incumbent(world: World) -> tuple[Rung, ...]:
    incumbent = world.promoted[0]
    if incumbent.state.good:
        return (Rung(incumbent.record, (incumbent,), incumbent, usable=True),)
    return rungs_below(world, incumbent, incumbent.state.retreat or Retreat.PREVIOUS_REVISION)


def rungs_below(world: World, failed: Revision, retreat: Retreat) -> tuple[Rung, ...]:
    """The target never changes on the way down, since clients depend on its answers."""
    rungs: list[Rung] = []
    if retreat is not Retreat.FALLBACKS and not failed.state.fallback:
        good = [
            revision
            for revision in world.promoted
            if revision.state.good and revision is not failed and revision.record.target == failed.record.target
        ]
        if retreat is Retreat.PREVIOUS_REVISION:
            rungs += (_rung(world, previous.record, previous) for previous in good[:1])
        blamed = {r.record.drafter_folder for r in world.revisions if r is failed or _rejected_by_guard(r)}
        donors = [revision for revision in good if revision.record.drafter_folder not in {None, *blamed}]
        rungs += (_with_drafter_of(world, failed, donor) for donor in donors[:1])
    rungs += _fallbacks(world, failed)
    distinct: dict[str, Rung] = {}
    for rung in rungs:
        distinct.setdefault(rung.record.id, rung)
    return tuple(rung for revision_id, rung in distinct.items() if revision_id != failed.id)


def _fallbacks(world: World, failed: Revision) -> Iterator[Rung]:
    if failed.method == NO_SPECULATION:
        return
    chosen = world.spec.speculation.fallbacks
    fallbacks = list(_DEFAULT_FALLBACKS if chosen is None else chosen)
    setups = [failed.record.setup.falling_back_to(fallback) for fallback in fallbacks]
    below = setups.index(failed.record.setup) + 1 if failed.record.setup in setups else 0
    for setup in setups[below:]:
        if _was_checked(setup, failed.record):
            record = failed.record.replace(
                setup=setup,
                drafter=failed.record.fallback_drafter if setup.drafter else None,
                drafter_config={},
                num_speculative_tokens=(
                    setup.speculation.num_speculative_tokens or failed.record.usable_fallbacks[setup.method] or None
                ),
                fallback_drafter=failed.record.fallback_drafter if setup.speculation.fallback_drafter else None,
            )
            yield replace(_rung(world, record, failed), is_fallback=True)


def _was_checked(fallback: Setup, record: Record) -> bool:
    """The spec may since have named another drafter to fall back to."""
    checked = record.setup.speculation.fallback_drafter
    same_drafter = fallback.drafter is None or (checked is not None and checked.location == fallback.drafter.location)
    return fallback.method in record.usable_fallbacks and same_drafter


def _with_drafter_of(world: World, failed: Revision, donor: Revision) -> Rung:
    record = failed.record.replace(
        setup=failed.record.setup.with_drafter_of(donor.record.setup),
        drafter=donor.record.drafter,
        drafter_config=donor.record.drafter_config,
        num_speculative_tokens=donor.record.num_speculative_tokens,
    )
    return _rung(world, record, failed, donor)


def _rung(world: World, record: Record, *origins: Revision) -> Rung:
    known = world.revision(record.id)
    return Rung(record, origins, known, usable=known is None or not (known.state.rejection or world.parking_of(known)))


def _rejected_by_guard(revision: Revision) -> bool:
    return revision.state.rejection is not None and revision.state.rejection.stage is Stage.GUARD
