"""Moves pods, and so GPUs and traffic, from the other revisions to the goal."""

from dataclasses import dataclass
from functools import cached_property

from dflash_operator.api.status import Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.actions import (
    AdmitPod,
    CreateReplicaSet,
    DeleteReplicaSet,
    MarkFirstToStop,
    ScaleReplicaSet,
)
from dflash_operator.rollout.model.capacity import Node
from dflash_operator.rollout.model.revision import Checkpoint, Revision
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import Obstacle, Pod, ReplicaSet, World
from dflash_operator.rollout.policy.placement import Place, is_stored, suitable_nodes
from dflash_operator.rollout.stages.fetch import fetch
from dflash_operator.rollout.stages.following.room import shelve_when_overdue
from dflash_operator.rollout.stages.start import replacing

QUOTA_EXCEEDED = "QuotaExceeded"


@dataclass(frozen=True)
class Handover:
    world: World
    goal: Revision
    place: Place
    trusted: bool

    def step(self) -> Step:
        return self._bring_in() | self._release_untried() | self._retire_serving()

    @cached_property
    def _current(self) -> ReplicaSet | None:
        return self.world.observed.replica_sets.get(self.goal.id)

    @cached_property
    def _incoming(self) -> list[Pod]:
        return self.world.pods_of(self.goal.id)

    @cached_property
    def _others(self) -> list[ReplicaSet]:
        sets = self.world.observed.replica_sets.values()
        return sorted((each for each in sets if each is not self._current and each.replicas), key=self._merit)

    @cached_property
    def _nodes(self) -> list[Node]:
        return suitable_nodes(self.world, self.goal, self.place.pin)

    @property
    def _still_serving(self) -> int:
        """Pods left from the goal's earlier time in service, which stay through its new trial."""
        return self._current.replicas if self._current and self._current.serving else 0

    @property
    def _is_checkpoint(self) -> bool:
        """Nobody chose this moment for it, so it may cost no downtime."""
        return self.goal.state.checkpoint is (Checkpoint.JUDGED if self.trusted else Checkpoint.OFFERED)

    @property
    def _size(self) -> int:
        replicas = self.world.spec.replicas
        return replicas if self.trusted else min(replicas, max(1, self._still_serving))

    def _bring_in(self) -> Step:
        current, serving = self._current, self.trusted or self._still_serving > 0
        if current is None:
            return do(CreateReplicaSet(self.goal, self._size, serving, self.place.pin)) if self._size else Step()
        if current.node != self.place.pin and not any(pod.node for pod in self._incoming):
            return do(DeleteReplicaSet(current))
        if (current.replicas, current.serving) != (self._size, serving):
            return do(ScaleReplicaSet(current, self._size, serving))
        return do(*(AdmitPod(pod) for pod in self._incoming if self.trusted and not pod.serving))

    def _release_untried(self) -> Step:
        """The incoming pod is queued before the outgoing one stops, or a waiting stranger would take the GPUs."""
        queued = len(self._incoming) >= self._size or (self._current is not None and self._current.obstacle)
        return do(*(ScaleReplicaSet(each, 0, False) for each in self._others if queued and not each.serving))

    def _retire_serving(self) -> Step:
        outgoing = [each for each in self._others if each.serving]
        allowance = max(0, self.world.spec.replicas - sum(pod.gets_traffic for pod in self._incoming))
        held = sum(each.replicas for each in outgoing)
        if not outgoing or held > allowance:
            return _shrink(outgoing, held - allowance)
        if blocked := self._blocked:
            return self._make_room(blocked, outgoing, is_first=held == allowance)
        # The user may scale up during a long rollout. A scheduled incoming pod counts as one of the replicas.
        room = allowance - held - any(pod.node and not pod.gets_traffic for pod in self._incoming)
        settled = all(pod.node or not self._nodes for pod in self._incoming)
        if room > 0 and settled and not self.trusted and self._is_good(best := outgoing[-1]):
            return do(ScaleReplicaSet(best, best.replicas + room, True))
        return Step()

    @property
    def _blocked(self) -> Obstacle | None:
        """Why an incoming pod cannot start, if an outgoing one may be in its way."""
        if self._current and self._current.obstacle and self._current.obstacle.reason == QUOTA_EXCEEDED:
            return self._current.obstacle
        return next((pod.unschedulable for pod in self._incoming if pod.unschedulable and self._nodes), None)

    def _make_room(self, blocked: Obstacle, outgoing: list[ReplicaSet], *, is_first: bool) -> Step:
        rollout = self.world.spec.rollout
        # A rejected revision must leave service, whatever the strategy.
        urgent = not all(map(self._is_good, outgoing))
        if self._room_is_coming():
            return Step()
        if not urgent and self._is_checkpoint and rollout.strategy != "Replace":
            return Step() if self.trusted else shelve_when_overdue(self.world, self.goal, self.place, blocked)
        if not urgent and rollout.strategy == "Surge":
            return Step()
        if blocked.reason == QUOTA_EXCEEDED:
            # Nothing shows whether one pod less would satisfy the quota, so Auto does not gamble on it.
            may_stop = is_first and (urgent or rollout.strategy == "Replace")
            return _shrink(outgoing, 1) | waiting(replacing(self.goal)) if may_stop else Step()
        # Only a lack of resources is known to end when an old pod stops, so for less a good one is not stopped.
        short_of_room = "Insufficient" in blocked.message and not any(n.has_room(self.goal.demand) for n in self._nodes)
        may_stop = short_of_room or (urgent and is_first)
        pod = self._pod_in_the_way(outgoing, whole_node=urgent or rollout.strategy == "Replace") if may_stop else None
        if pod is None:
            return Step()
        if not is_stored(self.goal, self.place.volume, pod.node):
            return fetch(self.world, self.goal, self.place, pod.node)
        timeout = parse_duration(rollout.surge_timeout)
        # A new node is no help to a pinned pod, and the wait would be spent on a failed revision.
        at_once = rollout.strategy == "Replace" or (urgent and self.place.pin)
        if not at_once and blocked.since and self.world.now < blocked.since + timeout:
            message = (
                f"There is no room for revision {self.goal.id} beside revision {pod.revision}. Unless some comes"
                f" within rollout.surgeTimeout, {rollout.surge_timeout}, an old pod will be stopped first."
            )
            return waiting(Progress(Phase.STARTING, "WaitingForRoom", message))
        return self._stop(pod, outgoing) | waiting(replacing(self.goal))

    def _room_is_coming(self) -> bool:
        """One pod at a time: the last one must have left, and its successor must serve."""
        usable = {node.name for node in self._nodes}
        return (
            any(pod.node and not pod.gets_traffic for pod in self._incoming)
            or any(pod.terminating and pod.node in usable for pod in self.world.observed.pods)
            or any(not each.serving for each in self._others)
        )

    def _pod_in_the_way(self, outgoing: list[ReplicaSet], *, whole_node: bool) -> Pod | None:
        demand = self.goal.demand
        pods = [pod for each in outgoing for pod in self.world.pods_of(each.revision)]
        useful = []
        for node in self._nodes:
            here = [pod for pod in pods if pod.node == node.name]
            for pod in here:
                if node.has_room(demand, freed=[each.requests for each in (here if whole_node else [pod])]):
                    useful.append(pod)
        return min(
            useful,
            key=lambda pod: (pod.ready, not pod.first_to_stop, not is_stored(self.goal, self.place.volume, pod.node)),
            default=None,
        )

    def _stop(self, pod: Pod, outgoing: list[ReplicaSet]) -> Step:
        """Outgoing pods that are still pending go too, since they would compete for the room."""
        scheduled = {each.revision: [p for p in self.world.pods_of(each.revision) if p.node] for each in outgoing}
        if not pod.first_to_stop and any(other.node != pod.node for other in scheduled[pod.revision]):
            return do(MarkFirstToStop(pod))
        sizes = [(each, len(scheduled[each.revision]) - (each.revision == pod.revision)) for each in outgoing]
        return do(*(ScaleReplicaSet(each, size, True) for each, size in sizes if size < each.replicas))

    def _is_good(self, replica_set: ReplicaSet) -> bool:
        return self._merit(replica_set)[0]

    def _merit(self, replica_set: ReplicaSet) -> tuple[bool, int]:
        revision = self.world.revision(replica_set.revision)
        return (revision.state.good, revision.state.promotion) if revision else (True, 0)


def _shrink(worst_first: list[ReplicaSet], excess: int) -> Step:
    step = Step()
    for each in worst_first:
        if cut := min(excess, each.replicas):
            step |= do(ScaleReplicaSet(each, each.replicas - cut, True))
            excess -= cut
    return step


def hold_still(world: World) -> Step:
    """Nothing is ready to come in: what serves stays, within the replicas asked for, and the rest stops."""
    running = [each for each in world.observed.replica_sets.values() if each.replicas]
    serving = [each for each in running if each.serving]
    excess = max(0, sum(each.replicas for each in serving) - world.spec.replicas)
    return do(*(ScaleReplicaSet(each, 0, False) for each in running if not each.serving)) | _shrink(serving, excess)
