"""The one place that chooses what happens next."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from dflash_operator.api.status import Status
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.actions import (
    Action,
    ApplyService,
    CreateRevision,
    LedgerWrite,
    SetDisruptionBudget,
    UpdateRevision,
)
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Step, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.checkpoints import serves_in_full
from dflash_operator.rollout.policy.fallbacks import Course, choose_course
from dflash_operator.rollout.policy.hold import park_if_stuck
from dflash_operator.rollout.policy.placement import Place
from dflash_operator.rollout.stages.cleanup import keep_house
from dflash_operator.rollout.stages.cutover import Handover, hold_still
from dflash_operator.rollout.stages.fetch import maintain_claim, prepare, prune_host_paths
from dflash_operator.rollout.stages.following.offers import follow, withdraw_stale_offers
from dflash_operator.rollout.stages.following.room import wait_for_room
from dflash_operator.rollout.stages.guard import WatchOrder, guard
from dflash_operator.rollout.stages.preflight import check_spec, record_safe_rung
from dflash_operator.rollout.stages.start import awaited
from dflash_operator.rollout.stages.trial import judge_incoming
from dflash_operator.rollout.status.build import build_status


@dataclass(frozen=True)
class Plan:
    actions: tuple[Action, ...]
    status: Status
    watches: tuple[WatchOrder, ...]
    settled: bool
    """False while it waits for the clock, or for something that is not watched."""
    wake_at: datetime | None = None
    """When to plan again at the latest, even if it is settled and nothing happens."""

    @property
    def writes_ledger(self) -> bool:
        return any(isinstance(action, LedgerWrite) for action in self.actions)


@dataclass(frozen=True)
class _Track:
    """The way of one revision into service."""

    revision: Revision | None = None
    place: Place | None = None
    """Set once it is ready to start."""
    step: Step = field(default_factory=Step)


def plan(world: World) -> Plan:
    course = choose_course(world)
    guarding = guard(world, course)
    checking = check_spec(world, course)

    # Two revisions can be prepared side by side, but only one, the goal, is given pods.
    back = _prepared(world, course.safe)
    forward = _prepared(world, None if checking.progress or _is_fetching(back) else course.candidate)
    if forward.revision and forward.place and (shelving := forward.revision.shelving):
        forward = _Track(
            forward.revision, step=wait_for_room(world, forward.revision, shelving, forward.place, course.safe)
        )
    goal = None
    if forward.revision and forward.place and not (back.place and _must_wait(world, course, forward.revision)):
        goal = forward.revision
        forward = replace(forward, step=_roll_out(world, course, forward.revision, forward.place))
    elif back.revision and back.place and not _is_being_recorded_anew(world, course):
        goal = back.revision
        back = replace(back, step=_roll_out(world, course, back.revision, back.place))

    step = Step()
    for each in guarding:
        step |= each.step
    step |= record_safe_rung(world, course) | checking | back.step | forward.step
    step |= park_if_stuck(world, course, forward.step.progress if back.place else None, back.step.progress)
    step |= maintain_claim(world, forward.revision or back.revision) | (Step() if goal else hold_still(world))
    ahead, behind = checking.progress or forward.step.progress, back.step.progress
    following = follow(world, course, ahead, behind)
    step |= withdraw_stale_offers(world, course) | (following.step if following else Step())
    step |= keep_house(world, course, goal, step.jobs + (following.ended_jobs if following else ()))

    return Plan(
        actions=() if world.spec.suspend else _safe_together(step.actions, course),
        status=build_status(world, course, guarding, ahead, behind, following),
        watches=tuple(each.order for each in guarding),
        settled=world.spec.suspend or not (step.jobs or (step.progress and not step.progress.idle)),
        wake_at=following.wake_at if following else None,
    )


def _safe_together(actions: tuple[Action, ...], course: Course) -> tuple[Action, ...]:
    """A verdict is written down before anything acts on it. But a new record that is refused must hold up nothing."""
    updates = [action for action in actions if isinstance(action, UpdateRevision)]
    records = [action for action in actions if isinstance(action, CreateRevision)]
    others = [action for action in actions if not isinstance(action, LedgerWrite)]
    # Without the record of what is to serve, pods would stop before its own is queued.
    if updates or (course.safe_rung and not course.safe):
        others = [action for action in others if isinstance(action, ApplyService | SetDisruptionBudget)]
    return (*(updates or records)[:1], *others)


def _prepared(world: World, revision: Revision | None) -> _Track:
    if revision is None:
        return _Track()
    outcome = prepare(world, revision)
    return _Track(revision, place=outcome) if isinstance(outcome, Place) else _Track(revision, step=outcome)


def _roll_out(world: World, course: Course, goal: Revision, place: Place) -> Step:
    trusted = course.is_trusted(goal)
    step = judge_incoming(world, course, goal) | Handover(world, goal, place, trusted).step()
    step |= prune_host_paths(world, goal, place)
    progress = awaited(world, goal, place, trusted=trusted)
    return step | waiting(progress) if progress else step


def _is_fetching(track: _Track) -> bool:
    """One fetch at a time, so that both choose one node; but a stuck one must not block the edit that mends it."""
    return bool(track.step.jobs) and not (track.step.progress and track.step.progress.stalled)


def _is_being_recorded_anew(world: World, course: Course) -> bool:
    """Pods whose record was deleted go on serving through preflight and the fetch."""
    serving = {each.revision for each in world.observed.replica_sets.values() if each.serving and each.replicas}
    if course.wanted is None:
        return any(each.revision in serving for each in world.unrecorded)
    return course.candidate is not None and course.candidate.id in serving and not course.candidate.state.promotion


def _must_wait(world: World, course: Course, candidate: Revision) -> bool:
    return _rollback_goes_first(world, candidate) or _service_goes_first(world, course, candidate)


def _service_goes_first(world: World, course: Course, candidate: Revision) -> bool:
    """A checkpoint that waits for room must not take it from a lost pod's successor, or from one more replica."""
    is_waiting = candidate.is_offered and not any(pod.node for pod in world.pods_of(candidate.id))
    is_short = course.safe is not None and not serves_in_full(world, course.safe)
    return is_waiting and is_short and world.spec.rollout.strategy != "Replace"


def _rollback_goes_first(world: World, candidate: Revision) -> bool:
    """A candidate that may never pass must not keep a failed revision in service."""
    timeout = parse_duration(world.spec.rollout.start_timeout)
    pods = world.pods_of(candidate.id)
    under_way = any(pod.started_at and world.now < pod.started_at + timeout for pod in pods)
    return world.failed_revision_serves and not under_way
