"""A cluster in memory, just real enough for the planner. The integration tests hold the real one to the same ends."""

import hashlib
import itertools
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from dflash_operator.api.names import GPU_PRODUCT_LABEL, GPU_RESOURCE
from dflash_operator.api.reports import (
    Acceptance,
    CheckReport,
    Fault,
    FetchReport,
    Finding,
    JobMessage,
    LookReport,
    PinnedModel,
    SpeedLevel,
    TrialReport,
)
from dflash_operator.api.requests import SteeringRequest, requests_in
from dflash_operator.api.site import Site
from dflash_operator.api.spec import Spec
from dflash_operator.api.speculation import fallback_key
from dflash_operator.api.status import Status
from dflash_operator.controller.observe.nodes import demand_of
from dflash_operator.guard.canary import CanaryReading, Shortfall, Side
from dflash_operator.guard.evidence import Breach
from dflash_operator.guard.hangs import Hang
from dflash_operator.guard.watch import Reading
from dflash_operator.manifests.engine import pod_template
from dflash_operator.rollout.model import actions
from dflash_operator.rollout.model.capacity import Node, total
from dflash_operator.rollout.model.claim import Claim
from dflash_operator.rollout.model.jobs import CheckJob, FetchJob, KeepNodeJob, PlaceholderJob, PollJob, VerifyJob
from dflash_operator.rollout.model.observed import Crash, Job, Observed, Pod, ReplicaSet
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.world import Resource, World
from dflash_operator.rollout.planner import plan
from dflash_operator.rollout.status.events import transitions
from testbed.standins.repos import changed

TICK = timedelta(seconds=5)
COLLAPSED = Acceptance(rate=0.02, length=1.14, per_position=[0.1, 0.04])
# A drafter's name says how it does. "bare" is refused; "crashing" and "hanging" never start.
LENGTHS = {"good": 4.0, "better": 4.4, "weaker": 3.2, "weakest": 2.6, "guessed": 1.1, "mtp": 1.4, "ngram": 1.1}


def spec(drafter="good", **changes):
    source = {"uri": f"acme/{drafter}"} if drafter else None
    base = {"target": {"uri": "acme/target"}, "rollout": {"surgeTimeout": "10s"}, "guard": {"confirmation": "0s"}}
    base |= {"drafter": source} if source else {}
    return Spec.model_validate(changed(base, changes))


def followed(drafter="good", interval="1h", **changes):
    plain = spec(drafter, **changes)
    return plain.replace(drafter=plain.drafter and plain.drafter.replace(follow_interval=interval))


def method_of(drafter):
    """The method that preflight would find, going by the drafter's name."""
    methods = {"eagle": "eagle3", "assistant": "mtp", "small": "draft_model", "novel": "unknown"}
    return next((method for word, method in methods.items() if word in drafter), "dflash")


def kind_of(record):
    if record.drafter is None:
        return record.setup.method
    return (record.drafter.content or record.setup.drafter.location.name.removeprefix("acme/")).split()[0]


def folders_of(revision):
    return revision.record.folders


@dataclass
class Simulation:
    spec: Spec
    gpus: dict = field(default_factory=lambda: {"node-1": 2})
    site: Site = field(default_factory=lambda: Site(jobImage="jobs", stallAfter="10s"))
    model_size: int = 10**9

    def __post_init__(self):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.status, self.retry, self.events, self.watches = Status(), None, [], ()
        self.revisions, self.sets, self.pods, self.jobs, self.claims, self.readings = {}, {}, {}, {}, {}, {}
        self.requests, self.passed, self.cordoned = {}, set(), set()
        self.service = self.budget = False
        self.store, self.pulled, self.trials = set(), set(), 0
        self.commits, self.lengths = {}, dict(LENGTHS)
        # By drafter or method: the share that each request in flight adds to a step, and those that garble replies.
        self.draft_costs, self.corrupt = {}, set()
        self.baselines, self.prompts = 0, None
        # Infrastructure faults, as sets of drafters' or methods' names that they strike.
        self.faults = {"fetch": set(), "trial": set(), "mount": set(), "schedule": set(), "verify": set()}
        # What makes an engine crash after its trial: its drafter or method, its image, its pod, or (drafter, node).
        self.crashes_in_service, self.unwell = set(), set()
        # Folders that have lost a file, and (revision, pod) for each stop that a Job has cleared.
        self.damaged, self.verified = set(), set()
        # The pods that were the last to answer, and were stopped although no replacement had been cleared.
        self.unchecked_stops = set()
        self.fault_reason = "Outage"
        # By commit. A checkpoint does as the drafter after which its content is named: "weaker 2".
        self.contents, self.unfinished, self.hub_is_down, self.tried = {}, set(), False, []
        # Pods outlive a record that is deleted.
        self.writes, self.made, self.refused = 0, {}, ()
        self.annotations, self.products = {}, {}
        self._numbers = itertools.count()

    @property
    def serving(self):
        """What gets traffic, by the name of its drafter or method."""
        return sorted(kind_of(self.made[pod.revision].record) for pod in self.pods.values() if pod.gets_traffic)

    @property
    def message(self):
        return self.status.full_message

    def apply(self, new_spec):
        self.spec = new_spec
        return self.settle()

    def push(self, content, uri="acme/good", *, whole=True):
        """A new commit, which with the same content as an earlier one differs only in its model card."""
        commit = self.commits[uri] = hashlib.sha1(b"%d" % next(self._numbers)).hexdigest()
        self.contents[commit] = content
        if not whole:
            self.unfinished.add(commit)
        return self

    def breach(self):
        breach = Breach("LowAcceptanceLength", "acceptance length 1.14 is low", COLLAPSED, 12, self.now.timestamp())
        self.readings |= {
            order.key: Reading(COLLAPSED, breach, has_baseline=True)
            for order in self.watches
            if order.urls.keys() - order.hangs_only
        }
        return self

    def ask(self, verb, revision=None, to=None):
        """Make a request as the plugin does, by default about the revision that the status shows."""
        shown = self.status.candidate_revision if verb in ("promote", "abort") else self.status.serving_revision
        request = SteeringRequest.about(verb, revision or shown or "0" * 10, str(next(self._numbers)), to)
        self.annotations[request.annotation] = request.value
        return self

    def answer(self, verb):
        return next((each for each in self.status.requests or () if each.request == verb), None)

    def revision_of(self, kind):
        return next(each.id for each in self.made.values() if kind_of(each.record) == kind)

    def compare(self, length=4.0, stable_length=4.0, **reading):
        """Give the canary enough traffic for a verdict. It is worse if its length is the lower."""
        ours, theirs = (Side(50, Acceptance(rate=(n - 1) / 7, length=n), 20 * n) for n in (length, stable_length))
        shortfall = Shortfall("CanaryDraftsWorse", f"its length is {length}") if length < stable_length else None
        compared = Reading(has_baseline=True, canary=CanaryReading(ours, theirs, shortfall, True), **reading)
        self.readings |= {order.key: compared for order in self.watches if order.canary}
        return self

    def hang(self, *pods, engine=None):
        """Have the guard find these pods hung, or all that it watches."""
        hang = Hang("the engine has made no progress", self.now.timestamp(), engine)
        for order in self.watches:
            hung = {name: hang for name in order.urls if name in pods or not pods}
            self.readings[order.key] = Reading(has_baseline=True, hung_pods=hung)
        return self

    def crash(self, name, log="ValueError: no"):
        pod = self.pods[name]
        crash = Crash(1, "Error", log, pod.started_at, self.now)
        self.pods[name] = replace(pod, crash=crash, ready=False, came_up=False, started_at=None)
        return self

    def condition(self, kind):
        """The condition's reason if it is true, else None."""
        found = self.status.condition(kind, "True")
        return found and found.reason

    def settle(self, each_tick=lambda: None, most_ticks=400):
        quiet = 0
        for _ in range(most_ticks):
            busy = self.reconcile() | self.advance()
            each_tick()
            quiet = 0 if busy else quiet + 1
            if quiet == 5:
                return self
        raise AssertionError(f"It never settles: {self.status.phase}: {plan(self.world()).actions}")

    def run_for(self, each_tick=lambda: None, **duration):
        for _ in range(timedelta(**duration) // TICK):
            self.reconcile()
            self.advance()
            each_tick()
        return self

    def run_until(self, check, most_ticks=400):
        for _ in range(most_ticks):
            if check():
                return self
            self.run_for(seconds=TICK.seconds)
        raise AssertionError(f"It never happens: {self.status.phase}: {self.message}")

    def reconcile(self, survive=lambda: True):
        """`survive` says whether the operator lives to make one more write."""
        decided = plan(self.world())
        if decided.corrections:
            for correction in decided.corrections:
                self._carry_out(correction.action)
            decided = plan(self.world())
        for action in decided.actions:
            if not survive():
                return True
            if not isinstance(action, self.refused):
                answering = self._answering()
                self._carry_out(action)
                self._note_stops(answering)
            self.writes += 1
        if not decided.writes_history:
            self.events += transitions(self.status, decided.status)
            self.status, self.watches = decided.status, decided.watches
        return bool(decided.actions)

    def advance(self, happens=lambda: True):
        """Let the controllers, the scheduler and the kubelet each take a step. Return whether anything changed."""
        self.now += TICK
        before = (dict(self.pods), dict(self.jobs))
        for pod in list(self.pods.values()):
            if happens():
                self._advance_pod(pod)
        for each in self.sets.values():
            if happens():
                self._fill(each)
        for job in list(self.jobs.values()):
            if isinstance(self.requests[job.name], PlaceholderJob | KeepNodeJob):
                self._place(job)
                continue
            may_retry = not isinstance(self.requests[job.name], PollJob)
            if happens() and (job.message is None or (job.message.fault and may_retry)):
                message = self._run(self.requests[job.name])
                self.jobs[job.name] = replace(job, message=message, ended_at=job.ended_at or self.now)
        return before != (self.pods, self.jobs)

    def world(self):
        observed = Observed(
            list(self.revisions.values()),
            dict(self.sets),
            list(self.pods.values()),
            dict(self.jobs),
            self.claims,
            self._nodes(),
            self.service,
            self.budget,
            self.readings,
        )
        resource = Resource("ns", "qwen", "uid", 1, self.spec, self.status, self.retry, requests_in(self.annotations))
        return World(resource, observed, self.site, self.now)

    def _place(self, job):
        if job.is_placeholder and job.node is None:
            demand = self.requests[job.name].revision.demand
            free = (n.name for n in self._nodes().values() if n.open and n.suits(demand) and n.has_room(demand))
            node, refusal = next(free, None), Obstacle("Unschedulable", "Insufficient nvidia.com/gpu", job.created_at)
            self.jobs[job.name] = replace(job, node=node, obstacle=None if node else replace(refusal, lacks_room=True))

    def _answering(self):
        """The pods that answer, and that their ReplicaSets will keep."""
        hung = {name for reading in self.readings.values() for name in reading.hung_pods}
        kept = (pod for each in self.sets.values() for pod in self._in_order(each)[: each.replicas])
        return {pod.name for pod in kept if pod.gets_traffic} - hung

    def _note_stops(self, answered):
        if self.spec.replicas and answered and not self._answering():
            cleared = {pod for revision, pod in self.verified if revision in self.sets and self.sets[revision].replicas}
            self.unchecked_stops |= set() if answered & cleared else answered

    def _in_order(self, replica_set):
        """The live pods, with those that the ReplicaSet would stop first at the end."""
        live = [pod for pod in self.pods.values() if pod.revision == replica_set.revision and not pod.terminating]
        return sorted(live, key=lambda pod: (pod.node is None, not pod.ready, pod.first_to_stop))

    def _nodes(self):
        return {
            name: Node(
                name,
                {GPU_PRODUCT_LABEL: self.products.get(name, "NVIDIA-RTX-A6000")},
                {GPU_RESOURCE: count, "cpu": 32, "memory": 2**38},
                open=name not in self.cordoned | self.unwell,
                cordoned=name in self.cordoned,
                used=total(pod.requests for pod in self.pods.values() if pod.node == name),
            )
            for name, count in self.gpus.items()
        }

    def _advance_pod(self, pod):
        if pod.terminating or (pod.node and pod.node not in self.gpus):
            del self.pods[pod.name]
            return
        revision = self.made[pod.revision]
        kind = kind_of(revision.record)
        if pod.node is None and kind in self.faults["schedule"]:
            pod = replace(pod, unschedulable=pod.unschedulable or Obstacle("Unschedulable", "anti-affinity", self.now))
        elif pod.node is None:
            pin = self.sets[pod.revision].node
            free = [
                n.name
                for n in self._nodes().values()
                if (n.open or (pod.takeover and pod.takeover.past_cordon))
                and pin in (None, n.name)
                and n.has_room(revision.demand)
            ]
            refused = pod.unschedulable or Obstacle(
                "Unschedulable", "Insufficient nvidia.com/gpu", self.now, lacks_room=True
            )
            pod = replace(pod, node=free[0], unschedulable=None) if free else replace(pod, unschedulable=refused)
        elif pod.started_at is None and kind in self.faults["mount"]:
            pod = replace(pod, obstacle=Obstacle("FailedMount", "no such volume"))
        elif pod.started_at is None:
            assert folders_of(revision) <= self.store, "a model in use was pruned, or never fetched"
            restarts = pod.restarts + (pod.crash is not None)
            pod = replace(
                pod, started_at=self.now, url=f"http://127.0.0.1/{pod.name}", obstacle=None, restarts=restarts
            )
        elif (not pod.ready and folders_of(revision) & self.damaged) or self._crashes_in_service(pod, revision):
            self.crash(pod.name)
            return
        elif kind == "hanging":
            pass
        elif kind == "crashing":
            pod = replace(pod, crash=Crash(1, "Error", "ValueError: no"), restarts=2)
        else:
            pod = replace(pod, ready=True, came_up=True)
        self.pods[pod.name] = pod

    def _crashes_in_service(self, pod, revision):
        kind = kind_of(revision.record)
        causes = {kind, revision.record.image, pod.name, (kind, pod.node)}
        return pod.gets_traffic and not causes.isdisjoint(self.crashes_in_service)

    def _fill(self, replica_set):
        live = self._in_order(replica_set)
        for pod in live[replica_set.replicas :]:
            self.pods[pod.name] = replace(pod, terminating=True)
        for _ in range(replica_set.replicas - len(live)):
            name, requests = f"pod-{next(self._numbers)}", self.made[replica_set.revision].demand.requests
            marks = {"serving": replica_set.serving, "takeover": replica_set.takeover}
            self.pods[name] = Pod(name, name, replica_set.revision, requests, **marks)

    def _run(self, request):
        if isinstance(request, VerifyJob):
            return self._verify(request)
        if self.hub_is_down and self._needs_the_hub(request):
            return JobMessage(fault=Fault(reason="HubUnavailable", message="the hub answered 503"))
        if isinstance(request, PollJob):
            commit = self._head_of(request.drafter.uri)
            unfinished = "model.safetensors is cut short" if commit in self.unfinished else None
            return JobMessage(look=LookReport(commit=commit, content=self.contents[commit], unfinished=unfinished))
        if self._has_been_overwritten(request):
            return JobMessage(fault=Fault(reason="SourceChanged", message="the folder has changed"))
        if isinstance(request, CheckJob):
            return JobMessage(check=self._check(request.setup, request.commits))
        if kind_of(request.revision.record) in self.faults[request.kind]:
            return JobMessage(fault=Fault(reason=self.fault_reason, message="it cannot be done"))
        if isinstance(request, FetchJob):
            self.store = self.store & set(request.keep or self.store) | folders_of(request.revision)
            self.damaged -= folders_of(request.revision)
            self.claims = {name: replace(claim, bound=True) for name, claim in self.claims.items()}
            self.pulled.add((request.revision.id, request.node))
            running = [self.made[pod.revision] for pod in self.pods.values() if pod.started_at]
            assert all(folders_of(revision) <= self.store for revision in running), "a model in use was pruned"
            return JobMessage(fetch=FetchReport(verified=True))
        return self._try(request)

    def _try(self, request):
        record = request.revision.record
        if record.baseline_of:
            self.baselines += 1
        else:
            self.trials += 1
            self.tried.append(record.drafter and record.drafter.content)
        kind = kind_of(record)
        length = self.lengths.get(kind)
        passed = length is None or length >= request.min_length
        reason = "Passed" if passed else "LowAcceptanceLength"
        if passed and request.checks_replies and kind in self.corrupt:
            passed, reason = False, "CorruptReplies"
        steps = {n: 40 * (1 + n * self.draft_costs.get(kind, 0.01 if length else 0)) for n in request.concurrency}
        levels = [SpeedLevel(concurrency=n, step_milliseconds=step, length=length or 1) for n, step in steps.items()]
        if passed:
            self.passed.add(request.revision.id)
        report = TrialReport(
            passed=passed,
            reason=reason,
            message=f"length {length}",
            acceptance=length and Acceptance(rate=(length - 1) / 7, length=length),
            tokens_per_second=20 * (length or 1),
            prompts_digest=self.prompts,
            levels=[] if request.under_traffic else levels,
        )
        return JobMessage(trial=report)

    def _verify(self, request):
        if kind_of(request.revision.record) in self.faults["verify"]:
            return JobMessage(fault=Fault(reason=self.fault_reason, message="it cannot be done"))
        if not folders_of(request.revision) <= self.store - self.damaged:
            return JobMessage(fault=Fault(reason="StoreDamaged", message="model.safetensors has the wrong size"))
        self.verified.add((request.revision.id, request.pod))
        return JobMessage(fetch=FetchReport(verified=True))

    def _needs_the_hub(self, request):
        whole = self.store - self.damaged
        if isinstance(request, CheckJob):
            pinned = {f"v1/repos/{request.commits.get(role)}" for role in request.setup.sources}
            return not (request.store_of and pinned <= whole)
        return isinstance(request, PollJob) or (request.kind == "fetch" and not folders_of(request.revision) <= whole)

    def _has_been_overwritten(self, request):
        """A folder has only its latest content."""
        if isinstance(request, CheckJob):
            drafter, commit = request.setup.drafter, request.commits.get("drafter")
        else:
            drafter, commit = request.revision.record.setup.drafter, request.revision.record.commits[1]
        is_read = commit and f"v1/repos/{commit}" not in self.store and request.kind != "trial"
        return is_read and drafter.uri.startswith("pvc://") and commit != self._head_of(drafter.uri)

    def _check(self, setup, resolved):
        pinned = {
            role: PinnedModel(commit=resolved.get(role) or self._head_of(source.uri), size=self.model_size)
            for role, source in setup.sources.items()
        }
        ok, kind = True, None
        if setup.speculation.method == "mtp" and "mtp" in setup.target.uri:
            pinned.pop("drafter", None)
        if drafter := pinned.get("drafter"):
            pinned["drafter"] = drafter.replace(content=self.contents[drafter.commit])
            kind = self.contents[drafter.commit].split()[0]
            ok = kind != "bare" and drafter.commit not in self.unfinished
        usable = {"none": 0, "ngram": 4, "suffix": 8} | ({"mtp": 3} if "mtp" in setup.target.uri else {})
        findings = [] if ok else [Finding(code="no-config", severity="error", message="No config.json", fix="Add it")]
        made_for, asked = kind and method_of(kind), setup.speculation.method
        if asked == "mtp" and "mtp" not in setup.target.uri and made_for != "mtp":
            findings.append(Finding(code="MtpMissing", severity="error", message="No MTP layer", fix="Add one"))
        elif made_for == "unknown" and not asked:
            findings.append(Finding(code="MethodUnknown", severity="error", message="Unknown", fix="Name the method"))
        elif made_for not in (None, "unknown") and asked not in (None, made_for):
            findings.append(Finding(code="MethodMismatch", severity="error", message="Another method", fix="Use it"))
        if (spare := setup.speculation.drafting_fallback) and method_of(spare.drafter.uri) == spare.method:
            pinned["fallback_drafter"] = PinnedModel(commit=self._head_of(spare.drafter.uri), size=self.model_size)
            usable[fallback_key(spare.method, has_drafter=True)] = 3
        return CheckReport(
            ok=not findings,
            findings=findings,
            method=setup.speculation.method or made_for,
            num_speculative_tokens=None if setup.method == "none" else 7,
            usable_fallbacks=usable,
            **pinned,
        )

    def _head_of(self, uri):
        commit = self.commits.get(uri) or hashlib.sha1(uri.encode()).hexdigest()
        self.contents.setdefault(commit, f"{uri.removeprefix('acme/')} {commit}")
        return commit

    def _carry_out(self, action):  # noqa: C901
        match action:
            case actions.CreateRevision(record, state, number):
                assert record.id not in self.revisions
                template = pod_template(self.world().resource, record)
                demand = demand_of(template["spec"], record.min_driver)
                self.revisions[record.id] = Revision(record.id, record, state, template, demand, number, self.now)
                self.made[record.id] = self.revisions[record.id]
            case actions.UpdateRevision(revision, state, number):
                has_failed = state.rejection and not state.rejection.stage.is_requested
                if has_failed and not any(p.serving for p in self.pods.values() if p.revision == revision.id):
                    self.passed.discard(revision.id)
                self.revisions[revision.id] = replace(revision, state=state, number=number or revision.number)
            case actions.DeleteRevision(revision):
                del self.revisions[revision.id]
            case actions.CreateJob(name, request):
                assert name not in self.jobs
                self.requests[name] = request
                node = getattr(request, "node", None) or next(iter(getattr(request, "choices", ())[-1:]), None)
                keep = frozenset(request.keep) if getattr(request, "keep", None) else None
                volume, is_placeholder = getattr(request, "volume", None), isinstance(request, PlaceholderJob)
                self.jobs[name] = Job(name, self.now, node, volume, keep=keep, is_placeholder=is_placeholder)
            case actions.DeleteJob(name):
                self.jobs.pop(name, None)
            case actions.CreateClaim(name, size):
                shared = self.spec.storage.access_mode == "ReadWriteMany"
                self.claims[name] = Claim(f"claim-{next(self._numbers)}", size, shared)
            case actions.UpdateClaim(size, deleted):
                self.claims["qwen-models"] = replace(
                    self.claims["qwen-models"], size=size, deleted_with_resource=deleted
                )
            case actions.CreateReplicaSet(revision, replicas, serving, node):
                self.sets[revision.id] = ReplicaSet(
                    revision.id, replicas, serving, node, commits=revision.record.commits_by_source
                )
            case actions.ScaleReplicaSet(current, replicas, serving):
                self.sets[current.revision] = replace(current, replicas=replicas, serving=serving)
            case actions.SetTakeover(current, _, takeover):
                self.sets[current.revision] = replace(current, takeover=takeover)
            case actions.DeleteReplicaSet(current):
                del self.sets[current.revision]
                self.pods = {name: pod for name, pod in self.pods.items() if pod.revision != current.revision}
            case actions.LabelPod(pod, serving):
                self.pods[pod.name] = replace(pod, serving=serving)
            case actions.MarkFirstToStop(pod):
                self.pods[pod.name] = replace(pod, first_to_stop=True)
            case actions.DeletePod(pod):
                self.pods[pod.name] = replace(pod, terminating=True)
            case actions.ApplyService():
                self.service = True
            case actions.SetDisruptionBudget(present):
                self.budget = present


def serving(*specs, **cluster):
    """A simulation in which these specs were applied in turn."""
    sim = Simulation(specs[0], **cluster).settle()
    for each in specs[1:]:
        sim.apply(each)
    return sim
