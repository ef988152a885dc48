"""Reads a pod's crashes: how its engine fails, how often in a row, and which crashes are not its revision's fault."""

from datetime import datetime, timedelta

from dflash_operator.api import reasons
from dflash_operator.api.values import parse_duration
from dflash_operator.guard.engine_log import telling_lines
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import World

CRASHES_IN_A_ROW = 3
"""So many show that an engine keeps crashing."""

STEADY_AFTER = timedelta(minutes=30)
"""A crash after this long a run is the first of a new series."""


def failure_of(world: World, pod: Pod) -> Obstacle | None:
    """Describe the engine's last crash, or a start that takes too long."""
    if crash := pod.crash:
        how = "ran out of memory" if crash.reason == "OOMKilled" else f"exited with status {crash.exit_code}"
        lines = telling_lines(crash.log)
        return Obstacle(reasons.ENGINE_CRASHED, f"the engine {how}" + (f", and its log says: {lines}" if lines else ""))
    return late_start(world, pod)


def late_start(world: World, pod: Pod) -> Obstacle | None:
    # If the engine has been up, or its node is in trouble, the infrastructure is at fault.
    node_is_sound = world.is_open(pod.node) and not (pod.obstacle and pod.obstacle.reason in reasons.NODE_FAULTS)
    if is_overdue(world, pod.started_at) and is_down(pod) and node_is_sound:
        timeout = world.spec.rollout.start_timeout
        return Obstacle(reasons.START_TIMEOUT, f"the engine was not ready within rollout.startTimeout, {timeout}")
    return None


def is_overdue(world: World, since: datetime | None) -> bool:
    return since is not None and world.now >= since + parse_duration(world.spec.rollout.start_timeout)


def is_down(pod: Pod) -> bool:
    return not (pod.ready or pod.came_up)


def is_steady(world: World, pod: Pod) -> bool:
    return pod.crash is None or (pod.started_at is not None and world.now >= pod.started_at + STEADY_AFTER)


def crashes_in_a_row(world: World, revision: Revision, pod: Pod) -> int:
    return _exits(pod) - excused_exits(world, revision, pod)


def excused_exits(world: World, revision: Revision, pod: Pod) -> int:
    """Count the exits before the present series. The kubelet only gives a total, so this number has to be stored."""
    crash, known = pod.crash, revision.state.excused_exits.get(pod.uid, 0)
    if crash is None or not world.is_healthy(pod.node) or crashed_before_repair(revision, pod):
        return _exits(pod)
    if crash.started_at and crash.at and crash.at >= crash.started_at + STEADY_AFTER:
        return max(known, _exits(pod) - 1)
    return known


def crashed_before_repair(revision: Revision, pod: Pod) -> bool:
    crash, repair = pod.crash, revision.state.repair
    return bool(crash and repair and crash.started_at and crash.started_at <= repair.at)


def not_speculation(revision: Revision) -> str:
    return "" if revision.speculates else " It runs with no speculation, so speculation is not the cause."


def _exits(pod: Pod) -> int:
    awaits_restart = pod.started_at is None and bool(pod.crash or pod.restarts)
    return pod.restarts + awaits_restart
