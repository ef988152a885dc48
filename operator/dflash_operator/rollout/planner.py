"""The one place that chooses what happens next."""

from dataclasses import dataclass

from dflash_operator.api.status import Status
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.actions import Action, LedgerWrite
from dflash_operator.rollout.checking import check_spec, record_safe_rung
from dflash_operator.rollout.fetching import maintain_claim, prepare
from dflash_operator.rollout.guarding import WatchOrder, guard
from dflash_operator.rollout.handover import Handover, hold_still
from dflash_operator.rollout.housekeeping import keep_house
from dflash_operator.rollout.ladder import Course, choose_course
from dflash_operator.rollout.placement import Place
from dflash_operator.rollout.readiness import awaited
from dflash_operator.rollout.revision import Revision
from dflash_operator.rollout.status import build_status
from dflash_operator.rollout.step import Step, waiting
from dflash_operator.rollout.trying import judge_incoming
from dflash_operator.rollout.world import World


@dataclass(frozen=True)
class Plan:
    actions: tuple[Action, ...]
    status: Status
    watches: tuple[WatchOrder, ...]
    settled: bool
    """False while it waits for the clock, or for something that is not watched."""

    @property
    def writes_ledger(self) -> bool:
        return any(isinstance(action, LedgerWrite) for action in self.actions)


def plan(world: World) -> Plan:
    course = choose_course(world)
    guarding = guard(world, course)
    checking = check_spec(world, course)

    safe, candidate = course.safe, None if checking.progress else course.candidate
    for_safe = prepare(world, safe) if safe else Step()
    # One fetch at a time in a store: each prunes what it does not know to keep.
    held_back = candidate and safe and _is_fetching(for_safe) and _share_storage(safe, candidate)
    for_candidate = prepare(world, candidate) if candidate and not held_back else Step()

    goal = None
    if candidate and isinstance(for_candidate, Place) and not _rollback_goes_first(world, candidate, for_safe):
        goal, for_candidate = candidate, _roll_out(world, course, candidate, for_candidate)
    elif safe and isinstance(for_safe, Place):
        goal, for_safe = safe, _roll_out(world, course, safe, for_safe)
    towards_safe, towards_candidate = (each if isinstance(each, Step) else Step() for each in (for_safe, for_candidate))

    step = Step()
    for each in guarding:
        step |= each.step
    step |= record_safe_rung(world, course) | checking | towards_safe | towards_candidate
    step |= maintain_claim(world, candidate or safe) | (Step() if goal else hold_still(world))
    step |= keep_house(world, course, goal, step.jobs)

    status = build_status(
        world, course, guarding, checking.progress or towards_candidate.progress, towards_safe.progress
    )
    # A verdict is written down before anything acts on it.
    verdicts = [action for action in step.actions if isinstance(action, LedgerWrite)]
    return Plan(
        actions=() if world.spec.suspend else tuple(verdicts[:1]) or step.actions,
        status=status,
        watches=tuple(each.order for each in guarding),
        settled=world.spec.suspend or not (step.progress or step.jobs),
    )


def _roll_out(world: World, course: Course, goal: Revision, place: Place) -> Step:
    trusted = course.is_trusted(goal)
    step = judge_incoming(world, course, goal) | Handover(world, goal, place, trusted).step()
    progress = awaited(world, goal, place, trusted=trusted)
    return step | waiting(progress) if progress else step


def _rollback_goes_first(world: World, candidate: Revision, for_safe: Place | Step) -> bool:
    """A candidate that may never start must not keep a rejected revision in service."""
    serving = (world.revision(pod.revision) for pod in world.pods if pod.serving)
    rejected_serves = any(revision and revision.state.rejection for revision in serving)
    timeout = parse_duration(world.spec.rollout.start_timeout)
    under_way = any(pod.started_at and world.now < pod.started_at + timeout for pod in world.pods_of(candidate.id))
    return rejected_serves and isinstance(for_safe, Place) and not under_way


def _is_fetching(outcome: Place | Step) -> bool:
    return isinstance(outcome, Step) and bool(outcome.jobs)


def _share_storage(one: Revision, other: Revision) -> bool:
    return one.record.setup.storage == other.record.setup.storage
