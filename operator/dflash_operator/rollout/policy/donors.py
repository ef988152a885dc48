"""Finds the last good revision, the donor, and gives its speculation and image to one that failed in service."""

from collections.abc import Iterator

from dflash_operator.api.spec import Engine
from dflash_operator.rollout.model.revision import ChainStart, Record, Revision, State
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import follow_interval


def choose_chain(world: World, failed: Revision, start: ChainStart) -> tuple[ChainStart, str | None]:
    """Return where the failed revision's chain starts, and its donor.

    A replacement that fails goes on down the chain that it came from. A new donor each time would lead through every
    old revision, with a restart for each.
    """
    state = failed.state
    is_users_choice = failed.is_of(world.setup) and not follow_interval(world)
    if is_users_choice or not (state.donor or state.fallback):
        donor = _last_good(world, failed)
        return start, donor.id if donor else None
    donor = world.revision(state.donor or "")
    if donor and any(record.id != failed.id for record in borrowing_from(donor, failed)):
        return start, donor.id
    return ChainStart.FALLBACKS, None


def donor_of(world: World, failed: Revision, state: State) -> Revision | None:
    if state.donor:
        return world.revision(state.donor)
    # Release 0.1.0 stored no donor.
    return None if state.fallback else _last_good(world, failed)


def borrowing_from(donor: Revision, failed: Revision) -> Iterator[Record]:
    """Yield the failed revision with the donor's speculation, and then with its image too."""
    record = failed.record
    # Turning speculation on cannot cure an engine that fails without it.
    if failed.speculates:
        yield (record := _with_speculation(record, donor.record))
    if with_image := _with_image(record, donor):
        yield with_image


def returning_to(donor: Revision, revision: Revision) -> Record:
    """Give the revision the donor's speculation and image at once, for a rollback that a person asked for."""
    record = _with_speculation(revision.record, donor.record)
    return _with_image(record, donor) or record


def _with_image(record: Record, donor: Revision) -> Record | None:
    if record.image == donor.record.image or not _takes_the_same_arguments(record, donor.record):
        return None
    as_written = _with_engine(record, donor.record.setup.engine)
    # The site's default image may have changed, so any new revision names the donor's.
    named = donor.record.setup.engine.replace(image=donor.record.image)
    return as_written if as_written.id == donor.id else _with_engine(record, named)


def _last_good(world: World, failed: Revision) -> Revision | None:
    """Find the latest good revision for this target, unless it drafts and runs just like one that has since failed."""
    rejected = [each for each in world.promoted if each is failed or _was_rejected_in_service(each)]
    for good in world.good:
        blamed = [_suspects(r.record) for r in rejected if r is failed or r.state.promotion > good.state.promotion]
        if good.record.target.commit == failed.record.target.commit and _suspects(good.record) not in blamed:
            return good
    return None


def _suspects(record: Record) -> object:
    options = record.setup.speculation.extra_options, record.setup.speculation.tokens_by_concurrency
    return record.setup.method, record.drafter_folder, record.num_speculative_tokens, options, record.image


def _was_rejected_in_service(revision: Revision) -> bool:
    return revision.state.rejection is not None and revision.state.rejection.stage.is_in_service


def _with_speculation(record: Record, donor: Record) -> Record:
    setup = record.setup.with_drafter_of(donor.setup)
    return record.stand_in(
        setup=setup,
        drafter=donor.drafter,
        drafter_config=donor.drafter_config,
        num_speculative_tokens=donor.num_speculative_tokens,
        fallback_drafter=record.fallback_drafter if setup.speculation.fallback_drafter else None,
    )


def _with_engine(record: Record, other: Engine) -> Record:
    engine = record.setup.engine.replace(
        name=other.name, image=other.image, version=other.version, abilities=other.abilities
    )
    return record.replace(setup=record.setup.replace(engine=engine))


def _takes_the_same_arguments(record: Record, donor: Record) -> bool:
    """Whether the donor's image can run with the record's arguments. Those of one engine mean nothing to another."""
    ours, theirs = (_arguments(each.setup.engine) for each in (record, donor))
    return record.setup.engine_name == donor.setup.engine_name or ours == theirs


def _arguments(engine: Engine) -> object:
    return engine.extra_args or [], engine.reasoning_parser, engine.tool_call_parser
