"""Lets a candidate share the Service with the stable revision, and promotes it once it has done no worse."""

from dataclasses import dataclass
from datetime import datetime

from dflash_operator.api import reasons
from dflash_operator.api.reports import Finding
from dflash_operator.api.spec import Canary
from dflash_operator.api.status import Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.actions import DeletePod, UpdateRevision
from dflash_operator.rollout.model.revision import Revision, State
from dflash_operator.rollout.model.step import Progress, Step, do, waiting
from dflash_operator.rollout.model.world import World
from dflash_operator.rollout.policy.canary import why_no_canary
from dflash_operator.rollout.policy.crowding import is_crowded_out
from dflash_operator.rollout.policy.fallbacks import Targets
from dflash_operator.rollout.policy.placement import Place
from dflash_operator.rollout.policy.verdicts import promoted
from dflash_operator.rollout.stages.approval import promote_command
from dflash_operator.rollout.stages.cutover import run_beside_stable
from dflash_operator.rollout.stages.guard.canary import CanaryCheck, check_canary
from dflash_operator.rollout.stages.start import judge_start, with_pod_trouble


def run_canary(world: World, targets: Targets, canary: Revision, place: Place, settings: Canary) -> Step:
    return _CanaryRun(world, targets, canary, place, settings, check_canary(world, targets)).step()


@dataclass(frozen=True)
class _CanaryRun:
    world: World
    targets: Targets
    canary: Revision
    place: Place
    settings: Canary
    check: CanaryCheck | None

    def step(self) -> Step:
        world, canary = self.world, self.canary
        size = min(self.settings.replicas, canary.state.candidacy.pods_that_fit or self.settings.replicas)
        pods = run_beside_stable(world, canary, self.place, size=size, serving=True)
        if not world.spec.replicas:
            return pods
        progress = waiting(self._progress())
        if self.check is None and (failed := judge_start(world, self.targets, canary)) != Step():
            return failed | progress
        if self.check and self.check.verdict():
            return progress  # The planner takes that step, as it does in every state.
        if state := self._next_state():
            return do(UpdateRevision(canary, state)) | progress
        return do(*(DeletePod(pod) for pod in world.pods_of(canary.id) if pod.has_edited_image)) | pods | progress

    @property
    def _answering(self) -> int:
        return sum(pod.gets_traffic for pod in self.world.pods_of(self.canary.id))

    @property
    def _due(self) -> datetime | None:
        since = self.canary.state.candidacy.canary_since
        return since + parse_duration(self.settings.duration) if since else None

    def _next_state(self) -> State | None:
        world, state = self.world, self.canary.state
        if state.candidacy.canary_was_ended or self._has_passed():
            return promoted(world, self.targets, self.canary, state.trial)
        if excuse := why_no_canary(world, self.targets, self.canary):
            return self._skipped(*excuse)
        if self._answering and state.candidacy.canary_since is None:
            return state.replace(candidacy=state.candidacy.replace(canary_since=world.now))
        # A pending pod would take the GPUs of a stable pod that is lost.
        placed = sum(pod.node is not None for pod in world.pods_of(self.canary.id))
        if placed and placed != state.candidacy.pods_that_fit and is_crowded_out(world, self.canary):
            return state.replace(candidacy=state.candidacy.replace(pods_that_fit=placed))
        return None

    def _has_passed(self) -> bool:
        is_due = self._due is not None and self.world.now >= self._due
        return is_due and self._answering > 0 and self.check is not None and self.check.compared.is_conclusive

    def _skipped(self, cause: str, fix: str) -> State:
        trial = self.canary.state.trial
        message = f"Revision {self.canary.id} was rolled out with no canary, because {cause}."
        finding = Finding(code=reasons.CANARY_SKIPPED, severity="warning", message=message, fix=fix)
        noted = trial and trial.replace(findings=[*trial.findings, finding])
        return promoted(self.world, self.targets, self.canary, trial).replace(trial=noted)

    def _progress(self) -> Progress:
        world, canary, due = self.world, self.canary, self._due
        if due is None or not self._answering:
            starting = Progress(Phase.CANARY, "CanaryStarting", f"Waiting for the canary pods of revision {canary.id}.")
            return with_pod_trouble(world, canary, self.place, starting)
        if self.check and (blind := self.check.reading.blind):
            message = f"The canary cannot be judged, because the guard cannot read pod {blind}."
            return Progress(
                Phase.CANARY, reasons.SCRAPE_FAILED, f"{message} Let the operator reach its port.", stalled=True
            )
        idle = all(pod.node for pod in world.pods_of(canary.id))
        total = sum(pod.gets_traffic for pod in world.pods)
        sharing = f"Revision {canary.id} is a canary on {self._answering} of the {total} pods behind the Service."
        if world.now < due:
            outlook = f"It is promoted at {due:%Y-%m-%d %H:%M:%S} UTC at the earliest, unless it does worse."
            return Progress(Phase.CANARY, Phase.CANARY, f"{sharing} {outlook}", idle=idle, wake_at=due)
        outlook = (
            f"It goes on past rollout.canary.duration, {self.settings.duration}, because there has been too little"
            f" traffic to compare the two. End it with: {promote_command(world)}"
        )
        return Progress(Phase.CANARY, "CanaryExtended", f"{sharing} {outlook}", idle=idle)
