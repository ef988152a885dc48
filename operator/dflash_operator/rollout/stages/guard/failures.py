"""Acts on engines that crash, hang or were edited: replaces the pod once, and rejects the revision if that fails."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from dflash_operator.api import reasons
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.model.actions import DeletePod, UpdateRevision
from dflash_operator.rollout.model.observed import Pod
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import ChainStart, Restart, Revision, Stage
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import crashes
from dflash_operator.rollout.policy.placement import ready_place
from dflash_operator.rollout.policy.verdicts import rejected
from dflash_operator.rollout.stages.guard.decision import (
    Decision,
    nothing_left,
    reject_if_replaceable,
    why_only_reported,
    with_stall,
)
from dflash_operator.rollout.stages.takeover import hand_over
from dflash_operator.rollout.stages.verify import stop_for, unless_store_is_damaged

# A new pod that fails within this time shows that the restart did not help.
_RESTART_REMEMBERED = timedelta(hours=1)


@dataclass(frozen=True)
class FailureCheck:
    world: World
    revision: Revision
    reading: Reading

    def decide(self) -> Decision:
        restart = self.revision.state.restart
        if restart and (pod := next((pod for pod in self._pods if pod.uid in restart.pods), None)):
            return self._replace(pod, Obstacle(restart.reason, restart.message))
        if pod := next((pod for pod in self._pods if pod.has_edited_image and pod.serving), None):
            message = f"The image of pod {pod.name} was edited, so it runs what no trial has passed."
            return self._replace(pod, Obstacle(reasons.POD_EDITED, message))
        if pod := next((pod for pod in self._pods if pod.name in self.reading.hung_pods), None):
            return self._hung(pod)
        return self._judge_pods_that_are_down() or self._awaiting_replacement()

    @cached_property
    def _pods(self) -> list[Pod]:
        return self.world.pods_of(self.revision.id)

    @cached_property
    def _recent_restart(self) -> Restart | None:
        restart = self.revision.state.restart
        return restart if restart and self.world.now < restart.at + _RESTART_REMEMBERED else None

    def _hung(self, pod: Pod) -> Decision:
        failure = Obstacle(reasons.ENGINE_HUNG, self.reading.hung_pods[pod.name].summary)
        if why := why_only_reported(self.world):
            return Decision(alarm=self._alarm(pod, failure, why))
        rejection = self._reject(pod, failure) if self._is_a_replacement(pod) else None
        return Decision(rejection or self._restart(pod, failure))

    def _judge_pods_that_are_down(self) -> Decision | None:
        world, revision = self.world, self.revision
        down = [pod for pod in self._pods if crashes.is_down(pod) and pod.serving]
        # A revision that is returning has its start judged by the start stage.
        is_returning = revision is not world.promoted[0]
        if not down or is_returning or ready_place(world, revision) is None:
            return None
        if (excused := self._excused_exits(down)) != revision.state.excused_exits and not why_only_reported(world):
            return Decision(do(UpdateRevision(revision, revision.state.replace(excused_exits=excused))))
        pod = max(down, key=lambda pod: (self._failure(pod) is not None, pod.crash is not None))
        failure = self._failure(pod)
        decision = self._keeps_failing(pod, failure) if failure else Decision()
        if why := why_only_reported(world):
            return Decision(alarm=self._alarm(pod, failure, why)) if failure else None
        step = unless_store_is_damaged(world, revision, pod, decision.step)
        step = Step(step.actions, jobs=step.jobs, takeovers=step.takeovers)
        return Decision(step, decision.alarm or self._awaiting_replacement().alarm)

    def _excused_exits(self, down: list[Pod]) -> dict[str, int]:
        known = self.revision.state.excused_exits
        counts = {pod.uid: known.get(pod.uid, 0) for pod in self._pods}
        counts |= {pod.uid: crashes.excused_exits(self.world, self.revision, pod) for pod in down}
        return {uid: count for uid, count in counts.items() if count}

    def _failure(self, pod: Pod) -> Obstacle | None:
        count = crashes.crashes_in_a_row(self.world, self.revision, pod)
        if count >= crashes.CRASHES_IN_A_ROW and (failure := crashes.failure_of(self.world, pod)):
            return Obstacle(failure.reason, f"after {count} crashes in a row, {failure.message}")
        return crashes.late_start(self.world, pod)

    def _keeps_failing(self, pod: Pod, failure: Obstacle) -> Decision:
        others_are_sound = any(each.gets_traffic and crashes.is_steady(self.world, each) for each in self._pods)
        if others_are_sound and not self._is_a_replacement(pod):
            return Decision(self._restart(pod, failure))
        if rejection := self._reject(pod, failure):
            return Decision(rejection)
        return Decision(alarm=self._alarm(pod, failure, nothing_left(self.revision)))

    def _is_a_replacement(self, pod: Pod) -> bool:
        return self._recent_restart is not None and pod.uid not in self._recent_restart.older

    def _restart(self, pod: Pod, failure: Obstacle) -> Step:
        """Record the restart before the pod is deleted, so that it is not forgotten if the operator stops."""
        earlier = self._recent_restart
        restart = Restart(
            at=self.world.now,
            reason=failure.reason,
            message=self._alarm(pod, failure, "").message,
            pods=[pod.uid],
            older=earlier.older if earlier else [each.uid for each in self._pods],
        )
        return do(UpdateRevision(self.revision, self.revision.state.replace(restart=restart)))

    def _replace(self, pod: Pod, alarm: Obstacle) -> Decision:
        if why := why_only_reported(self.world):
            return Decision(alarm=Obstacle(alarm.reason, f"{alarm.message} {why}"))
        hang = self.reading.hung_pods.get(pod.name)
        stop = do(DeletePod(pod, drain=alarm.reason != reasons.ENGINE_HUNG))
        # A pod that answers nothing is better gone, whatever becomes of its replacement.
        replace = hand_over if hang and hang.engine is None else stop_for
        step = replace(self.world, pod, self.revision, stop)
        return with_stall(Obstacle(alarm.reason, f"{alarm.message} The pod is replaced."), step)

    def _awaiting_replacement(self) -> Decision:
        restart = self._recent_restart
        if restart is None or any(pod.gets_traffic and pod.uid not in restart.older for pod in self._pods):
            return Decision()
        is_short = self.revision is self.world.promoted[0] and not self.world.serves_in_full(self.revision)
        return Decision(alarm=Obstacle(restart.reason, f"{restart.message} The pod is replaced.") if is_short else None)

    def _reject(self, pod: Pod, failure: Obstacle) -> Step | None:
        again = ", which replaced one that had failed" if self._is_a_replacement(pod) else ""
        summary = f"in pod {pod.name} on node {pod.node}{again}, {failure.message}"
        start = ChainStart.PREVIOUS_REVISION
        state = rejected(self.world, self.revision, Stage.GUARD, failure.reason, summary, chain_start=start)
        return reject_if_replaceable(self.world, self.revision, state)

    def _alarm(self, pod: Pod, failure: Obstacle, advice: str) -> Obstacle:
        found = f"Revision {self.revision.id}, pod {pod.name} on node {pod.node}: {failure.message}."
        return Obstacle(failure.reason, f"{found}{crashes.not_speculation(self.revision)} {advice}".rstrip())
