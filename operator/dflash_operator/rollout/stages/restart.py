"""Replaces the pods of the revision in service, one at a time, after a restart was requested.

The ReplicaSet gets one pod more than spec.replicas. When that answers, an old pod goes. If there is no room for it,
rollout.strategy says whether an old pod may go first.
"""

from dataclasses import dataclass
from functools import cached_property

from dflash_operator.api import reasons
from dflash_operator.api.status import Phase
from dflash_operator.rollout.model.actions import DeletePod, MarkFirstToStop
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.crowding import lack_of_room
from dflash_operator.rollout.policy.placement import Place
from dflash_operator.rollout.stages.cutover import run_in_service
from dflash_operator.rollout.stages.start import with_pod_trouble
from dflash_operator.rollout.stages.verify import stop_for


def replace_old_pods(world: World, revision: Revision, place: Place) -> Step:
    return _Restart(world, revision, place).step()


@dataclass(frozen=True)
class _Restart:
    world: World
    revision: Revision
    place: Place

    def step(self) -> Step:
        old = self._next_to_go
        if not old.gets_traffic:
            return self._stop(old) | self._run(surge=0)
        if self._answering > self.world.spec.replicas:
            # A ReplicaSet that shrinks stops the marked pod.
            return self._run(surge=0) if old.first_to_stop else do(MarkFirstToStop(old)) | self._run(surge=1)
        is_starting = any(pod.node and not pod.gets_traffic for pod in self._pods)
        if not is_starting and (blocked := lack_of_room(self.world, self.revision)):
            return self._make_room(blocked) | self._run(surge=1)
        trouble = with_pod_trouble(self.world, self.revision, self.place, self._progress())
        return waiting(trouble) | self._run(surge=1)

    @cached_property
    def _pods(self) -> list[Pod]:
        return self.world.pods_of(self.revision.id)

    @property
    def _answering(self) -> int:
        return sum(pod.gets_traffic for pod in self._pods)

    @property
    def _next_to_go(self) -> Pod:
        def rank(pod: Pod) -> tuple[bool, bool, bool]:
            return pod.gets_traffic, not pod.first_to_stop, not self.world.is_open(pod.node)

        return min(self.world.pods_to_restart(self.revision), key=rank)

    def _make_room(self, blocked: Obstacle) -> Step:
        rollout = self.world.spec.rollout
        no_room = f"There is no room for a new pod of revision {self.revision.id} beside the old ones."
        # If the last pod that stopped was not replaced, stopping another would not help either.
        is_whole = self._answering >= min(self.world.spec.replicas, len(self.revision.state.pods_to_restart))
        # Nothing shows whether one pod less would satisfy a quota, so Auto stops no pod for it.
        may_stop = ("Replace",) if blocked.reason == reasons.QUOTA_EXCEEDED else ("Replace", "Auto")
        old = self._pod_in_the_way() if is_whole else None
        if old is None or rollout.strategy not in may_stop:
            advice = "Free some, or write rollout.strategy: Replace to stop an old pod first."
            advice = advice if old else "Stopping an old pod would not make room: free some, or add a node."
            stall = Obstacle(blocked.reason, f"{no_room} {advice} The cluster said: {blocked.message}", blocked.since)
            return waiting(self._progress().blocked_by(stall, self.world))
        has_waited = rollout.strategy == "Replace" or any(pod.takeover and pod.node is None for pod in self._pods)
        if not has_waited and self.world.is_within_surge_timeout(blocked):
            outlook = (
                f"If none is free within rollout.surgeTimeout, {rollout.surge_timeout}, an old pod is stopped first."
            )
            return waiting(Progress(Phase.STARTING, "WaitingForRoom", f"{no_room} {outlook}"))
        return self._stop(old)

    def _pod_in_the_way(self) -> Pod | None:
        nodes = {node.name: node for node in self.world.nodes_for(self.revision, self.place.pin)}
        old = (pod for pod in self.world.pods_to_restart(self.revision) if pod.node in nodes)
        return next(
            (pod for pod in old if nodes[pod.node or ""].has_room(self.revision.demand, freed=[pod.requests])), None
        )

    def _stop(self, old: Pod) -> Step:
        return stop_for(self.world, old, self.revision, do(DeletePod(old)))

    def _run(self, surge: int) -> Step:
        return waiting(self._progress()) | run_in_service(self.world, self.revision, self.place, surge=surge)

    def _progress(self) -> Progress:
        return Progress(
            Phase.STARTING, "Restarting", f"Replacing the pods of revision {self.revision.id}, one at a time."
        )
