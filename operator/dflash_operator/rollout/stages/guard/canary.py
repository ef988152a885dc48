"""Rejects a canary that crashes, hangs, or does worse than the stable revision on the same traffic."""

from dataclasses import dataclass, replace

from dflash_operator.api import reasons
from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.canary import CanaryOrder, CanaryReading
from dflash_operator.guard.floors import is_missed
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.model.actions import UpdateRevision
from dflash_operator.rollout.model.plan import WatchOrder
from dflash_operator.rollout.model.revision import Revision, Stage
from dflash_operator.rollout.model.step import Step, do
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy import crashes
from dflash_operator.rollout.policy.canary import has_comparable_length, has_comparable_speed
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.placement import ready_place
from dflash_operator.rollout.policy.verdicts import rejected
from dflash_operator.rollout.stages.guard.watching import watch_order
from dflash_operator.rollout.stages.verify import unless_store_is_damaged


def check_canary(world: World, targets: Targets) -> "CanaryCheck | None":
    """Return the check of the candidate, from the moment that it may have traffic as a canary."""
    canary, stable = targets.candidate, targets.stable
    if not (canary and stable and canary.is_gated and world.spec.rollout.canary):
        return None
    if not (canary.state.candidacy.canary_since or any(pod.serving for pod in world.pods_of(canary.id))):
        return None
    own, stable_key = watch_order(world, targets, canary), watch_order(world, targets, stable).key
    length, speed = has_comparable_length(stable, canary), has_comparable_speed(world, stable, canary)
    key = f"{own.key}/{canary.state.verdicts}/{stable.id}"
    order = replace(own, key=key, speed=None, canary=CanaryOrder(stable_key, length, speed))
    readings = (world.observed.readings.get(each, Reading()) for each in (key, stable_key))
    return CanaryCheck(world, canary, stable, order, *readings)


@dataclass(frozen=True)
class CanaryCheck:
    world: World
    canary: Revision
    stable: Revision
    order: WatchOrder
    reading: Reading
    stable_reading: Reading

    @property
    def compared(self) -> CanaryReading:
        return self.reading.canary or CanaryReading()

    def verdict(self) -> Step | None:
        """Return the step that rejects the canary, or that first finds out whether a crash was its fault."""
        return self._judge_failures() or self._judge_traffic()

    def _judge_failures(self) -> Step | None:
        world, canary = self.world, self.canary
        if ready_place(world, canary) is None:
            return None  # Its store is being repaired.
        # A request that kills any engine is not the canary's fault.
        fatal = crashes.CRASHES_IN_A_ROW if self._stable_crashes_too() else 1
        for pod in (pod for pod in world.pods_of(canary.id) if not pod.has_edited_image):
            where = f"in pod {pod.name} on node {pod.node}"
            if hang := self.reading.hung_pods.get(pod.name):
                return self._reject(reasons.ENGINE_HUNG, f"{where}, {hang.summary}")
            has_crashed = crashes.crashes_in_a_row(world, canary, pod) >= fatal
            if failure := crashes.failure_of(world, pod) if has_crashed else crashes.late_start(world, pod):
                verdict = self._reject(failure.reason, f"{where}, {failure.message}")
                return unless_store_is_damaged(world, canary, pod, verdict)
        return None

    def _stable_crashes_too(self) -> bool:
        since, pods = self.canary.state.candidacy.canary_since, self.world.pods_of(self.stable.id)
        return any(since and pod.crash and pod.crash.at and pod.crash.at >= since for pod in pods)

    def _judge_traffic(self) -> Step | None:
        breach = self.reading.breach
        if shortfall := self.compared.shortfall:
            return self._reject(shortfall.reason, shortfall.summary, self.compared.canary.acceptance)
        if breach and breach.reason == reasons.NOT_SPECULATING:
            return self._reject(breach.reason, f"over {breach.basis}, {breach.summary}")
        if breach and self._alone_misses_a_threshold():
            return self._reject(breach.reason, f"on live traffic, {breach.summary}", breach.acceptance)
        return None

    def _alone_misses_a_threshold(self) -> bool:
        """Whether the canary is to blame for a breach. If both miss a threshold, the traffic is too hard for either."""
        ours, theirs = self.compared.canary.acceptance, self.compared.stable.acceptance
        missed = [floor for floor in self.order.floors if ours and is_missed(floor, ours)]
        if not self.stable.speculates or self.stable.state.fallback:
            return bool(missed)
        return self.stable_reading.recovered and any(theirs and not is_missed(floor, theirs) for floor in missed)

    def _reject(self, reason: str, summary: str, acceptance: Acceptance | None = None) -> Step:
        state = rejected(self.world, self.canary, Stage.CANARY, reason, summary, acceptance)
        return do(UpdateRevision(self.canary, state))
