"""Acts on live acceptance: rejects a revision on probation, investigates a later breach, and replaces a bad pod."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dflash_operator.api.status import Phase
from dflash_operator.api.values import parse_duration
from dflash_operator.guard.counters import rounded
from dflash_operator.guard.diagnosis import describe_positions
from dflash_operator.guard.evidence import Breach
from dflash_operator.guard.floors import floors_of
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.model.actions import DeletePod, UpdateRevision
from dflash_operator.rollout.model.jobs import TrialJob, job_name
from dflash_operator.rollout.model.plan import WatchOrder
from dflash_operator.rollout.model.revision import ChainStart, Concern, Revision, Stage
from dflash_operator.rollout.model.step import Progress, Step, do, message_of, run_job
from dflash_operator.rollout.model.world import Obstacle, Pod, World
from dflash_operator.rollout.policy.fallbacks import Targets, fallback_chain
from dflash_operator.rollout.policy.thresholds import have_changed, limits_for, thresholds_at
from dflash_operator.rollout.policy.verdicts import rejected

# A second trial that cannot run must not keep a bad revision in service.
_RETRIAL_DEADLINE = timedelta(minutes=10)
_WORKLOAD_SHIFT = "WorkloadShift"

_Decision = tuple[Step, Obstacle | None]  # what to do, and the alarm for the Degraded condition


@dataclass(frozen=True)
class GuardResult:
    order: WatchOrder
    reading: Reading
    step: Step = field(default_factory=Step)
    alarm: Obstacle | None = None


def guard(world: World, targets: Targets) -> list[GuardResult]:
    watched = (revision for revision in world.good if revision.speculates and world.pods_of(revision.id))
    return [_Guard(world, targets, revision).decide() for revision in watched]


class _Guard:
    def __init__(self, world: World, targets: Targets, revision: Revision) -> None:
        self.world, self.revision = world, revision
        self.limits = limits_for(world, targets, revision)
        self.key = f"{revision.id}/{revision.state.promotion}/{self.limits}"
        self.reading = world.observed.readings.get(self.key, Reading())
        self.pods = [pod for pod in world.pods_of(revision.id) if pod.gets_traffic]
        self.retrial = self._retrial()

    def decide(self) -> GuardResult:
        step, alarm = self._judge()
        if not self._enforcing:
            step = Step()
        # The trial's prompts are not live traffic.
        job = self.world.observed.jobs.get(job_name(self.world, self.retrial)) if self.retrial else None
        on_trial = self.retrial.url if self.retrial and job and job.running else None
        urls = {pod.name: pod.url for pod in self.pods if pod.url and pod.url != on_trial}
        engine = self.revision.record.setup.engine_name
        order = WatchOrder(self.key, self.revision.id, engine, floors_of(*self.limits), urls)
        return GuardResult(order, self.reading, step, alarm)

    @property
    def _enforcing(self) -> bool:
        return self.world.spec.guard.mode == "Enforce" and not self.world.spec.suspend

    def _judge(self) -> _Decision:
        breach, concern = self.reading.breach, self.revision.state.concern
        if concern and (self.reading.recovered or have_changed(concern.thresholds, self.world.spec)):
            return self._set_concern(None), None
        if breach and not self._enforcing:
            why = "the resource is suspended" if self.world.spec.suspend else "guard.mode is Observe"
            return Step(), self._alarm(breach, f"Nothing is done, since {why}.")
        if concern:
            return self._investigate(concern, breach)
        if breach and self._in_probation(breach):
            return self._reject(breach, breach.reason, _summary(breach), ChainStart.PREVIOUS_REVISION)
        if breach:
            concern = Concern(
                since=_time_of(breach),
                reason=breach.reason,
                summary=_summary(breach),
                acceptance=rounded(breach.acceptance),
                thresholds=thresholds_at(Stage.GUARD, self.world.spec),
                # ngram drafts from the prompt alone, so only the traffic can be at fault.
                prompts_pass=self.revision.method == "ngram",
            )
            return self._set_concern(concern), None
        bad = next((pod for pod in self.pods if pod.name in self.reading.bad_pods), None)
        return self._replace(bad) if bad else (Step(), None)

    def _investigate(self, concern: Concern, breach: Breach | None) -> _Decision:
        patience = self.world.spec.guard.patience
        settled = concern.prompts_pass or self.world.now >= concern.since + _RETRIAL_DEADLINE
        # Only new evidence shows that the breach has lasted: an idle server waits for more.
        if settled and breach and _time_of(breach) >= concern.since + parse_duration(patience):
            summary = f"{_summary(breach)}, and has been for longer than guard.patience, {patience}"
            reason = _WORKLOAD_SHIFT if concern.prompts_pass else breach.reason
            return self._reject(breach, reason, summary, ChainStart.FALLBACKS)
        if concern.prompts_pass:
            advice = (
                f"The trial prompts still pass, so it is the traffic that changed. If this lasts for guard.patience,"
                f" {patience}, a fallback takes over; lower the threshold to keep this revision."
            )
            return Step(), self._alarm(concern, advice, _WORKLOAD_SHIFT)
        alarm = self._alarm(concern, "The trial prompts are being sent again, to see whether the traffic is to blame.")
        if self.retrial is None:
            return Step(), alarm
        report = message_of(self.world, self.retrial).trial
        if report is None:
            step = run_job(self.world, self.retrial, Progress(Phase.TRYING, alarm.reason, alarm.message))
            return Step(step.actions, jobs=step.jobs), alarm
        if report.passed:
            return self._set_concern(concern.replace(prompts_pass=True)), alarm
        summary = f"{concern.summary}, and the trial prompts now fail too: {report.message}"
        step, still_serving = self._reject(concern, concern.reason, summary, ChainStart.PREVIOUS_DRAFTER)
        return step | Step(jobs=(job_name(self.world, self.retrial),)), still_serving

    def _retrial(self) -> TrialJob | None:
        concern = self.revision.state.concern
        if concern is None or concern.prompts_pass or not self.pods:
            return None
        url, attempt = self.pods[0].url or "", f"{self.pods[0].uid}/{concern.since.isoformat()}"
        return TrialJob(self.revision, url, attempt, *self.limits, under_traffic=True)

    def _reject(self, evidence: Breach | Concern, reason: str, summary: str, chain_start: ChainStart) -> _Decision:
        is_incumbent = self.revision is self.world.promoted[0]
        if is_incumbent and not any(entry.usable for entry in fallback_chain(self.world, self.revision, chain_start)):
            advice = "It stays, since nothing is left to fall back to: add {method: none} to speculation.fallbacks."
            return Step(), self._alarm(evidence, advice, reason)
        state = rejected(self.world, self.revision, Stage.GUARD, reason, summary, evidence.acceptance, chain_start)
        return do(UpdateRevision(self.revision, state)), None

    def _replace(self, bad: Pod) -> tuple[Step, Obstacle]:
        breach = self.reading.bad_pods[bad.name]
        pods = self.world.observed.pods
        busy = len(self.pods) < 2 or any(self.world.is_open(pod.node) and not pod.gets_traffic for pod in pods)
        when = " once the other pods serve" if busy else ""
        fate = f"It is replaced{when}" if self._enforcing else "Delete it to have it replaced"
        message = f"Pod {bad.name} on node {bad.node} alone drafts badly: {breach.summary}. {fate}."
        return Step() if busy else do(DeletePod(bad)), Obstacle("BadPod", message)

    def _in_probation(self, breach: Breach) -> bool:
        promoted_at = self.revision.state.promoted_at
        return promoted_at is None or _time_of(breach) < promoted_at + parse_duration(self.world.spec.guard.probation)

    def _set_concern(self, concern: Concern | None) -> Step:
        return do(UpdateRevision(self.revision, self.revision.state.replace(concern=concern)))

    def _alarm(self, evidence: Breach | Concern, advice: str, reason: str | None = None) -> Obstacle:
        summary = _summary(evidence) if isinstance(evidence, Breach) else evidence.summary
        sentences = (f"Revision {self.revision.id}: {summary}.", describe_positions(evidence.acceptance), advice)
        return Obstacle(reason or evidence.reason, " ".join(filter(None, sentences)))


def _summary(breach: Breach) -> str:
    return f"over {breach.requests} live requests, {breach.summary}"


def _time_of(breach: Breach) -> datetime:
    return datetime.fromtimestamp(breach.at, UTC)
