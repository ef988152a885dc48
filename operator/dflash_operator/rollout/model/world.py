"""All that the planner knows: one resource and what was observed around it, at one moment."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from dflash_operator.api.requests import RequestAnswer, SteeringRequest
from dflash_operator.api.site import Site
from dflash_operator.api.spec import Spec
from dflash_operator.api.status import Status
from dflash_operator.api.values import parse_duration
from dflash_operator.rollout.model.capacity import Node
from dflash_operator.rollout.model.claim import Claim
from dflash_operator.rollout.model.observed import Job, Observed, Pod, ReplicaSet, Takeover
from dflash_operator.rollout.model.obstacle import Obstacle
from dflash_operator.rollout.model.revision import Hold, Revision, without_unused_drafter
from dflash_operator.rollout.model.setup import Setup, as_first_released, digest


@dataclass(frozen=True)
class Resource:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: Spec
    status: Status
    retry: str | None = None
    requests: tuple[SteeringRequest, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def claim_name(self) -> str:
        """The name of the first claim that the operator makes. Later ones have a number after it."""
        return f"{self.name}-models"

    @property
    def store_user(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class World:
    resource: Resource
    observed: Observed
    site: Site
    now: datetime

    @property
    def spec(self) -> Spec:
        return self.resource.spec

    @cached_property
    def setup(self) -> Setup:
        return without_unused_drafter(Setup.of(self.spec), self.revisions)

    @cached_property
    def revisions(self) -> list[Revision]:
        """The history, newest first. Baselines and provisional records are not part of it."""
        history = (each for each in self.observed.revisions if not (each.record.baseline_of or each.record.provisional))
        return sorted(history, key=lambda revision: revision.number, reverse=True)

    @property
    def baselines(self) -> list[Revision]:
        return [revision for revision in self.observed.revisions if revision.record.baseline_of]

    @property
    def provisional(self) -> list[Revision]:
        return [revision for revision in self.observed.revisions if revision.record.provisional]

    def digest_of(self, commit: str | None) -> str | None:
        """Find the digest of a model from a registry, if a record has it."""
        models = (model for revision in self.observed.revisions for model in revision.record.models.values())
        return next((model.digest for model in models if model.commit == commit and model.digest), None)

    @cached_property
    def promoted(self) -> list[Revision]:
        """The revisions that ever served, the latest first. The first one is the incumbent."""
        served = (revision for revision in self.revisions if revision.state.promotion)
        return sorted(served, key=lambda revision: revision.state.promotion, reverse=True)

    @property
    def good(self) -> list[Revision]:
        """The promoted revisions that have not been rejected since, the latest first."""
        return [revision for revision in self.promoted if revision.state.good]

    @property
    def next_number(self) -> int:
        return self.revisions[0].number + 1 if self.revisions else 1

    @property
    def next_promotion(self) -> int:
        return self.promoted[0].state.promotion + 1 if self.promoted else 1

    @cached_property
    def pods(self) -> list[Pod]:
        """The engine pods that are not stopping."""
        return sorted((pod for pod in self.observed.pods if not pod.terminating), key=lambda pod: pod.name)

    @cached_property
    def gated(self) -> set[str]:
        return {revision.id for revision in self.revisions if revision.is_gated}

    @cached_property
    def counted_pods(self) -> list[Pod]:
        """The pods that count towards spec.replicas, which leaves out a canary and a pod that waits for approval."""
        return [pod for pod in self.pods if pod.revision not in self.gated]

    @cached_property
    def counted_sets(self) -> list[ReplicaSet]:
        """Likewise, the ReplicaSets that ask for pods."""
        sets = self.observed.replica_sets.values()
        return [each for each in sets if each.replicas and each.revision not in self.gated]

    def pods_to_restart(self, revision: Revision) -> list[Pod]:
        return [pod for pod in self.pods_of(revision.id) if pod.uid in revision.state.pods_to_restart]

    def answer_to(self, request: SteeringRequest) -> RequestAnswer | None:
        """Find the answer in the history, or else in the status, which outlasts an expired record."""
        stored = (answer for revision in self.revisions for answer in revision.state.requests)
        return next(filter(request.is_answered_by, (*stored, *(self.resource.status.requests or ()))), None)

    @property
    def retry_is_pending(self) -> bool:
        retry = self.resource.retry
        return retry is not None and all(revision.state.retry != retry for revision in self.revisions)

    @cached_property
    def request(self) -> str:
        """A hash of what the user asks for. A retry or an edit changes it; scaling does not."""
        return digest([as_first_released(self.spec.replace(replicas=0)), self.resource.retry])

    @property
    def failed_revision_serves(self) -> bool:
        """Whether a revision gets traffic although it is rejected, or was reopened and has not passed again."""
        serving = (self.revision(pod.revision) for pod in self.counted_pods if pod.gets_traffic)
        return any(revision and not revision.state.good for revision in serving)

    @property
    def needs_usage(self) -> bool:
        """Whether a decision depends on what is free on the nodes."""
        is_held = any(revision.room_hold for revision in self.revisions)
        return is_held or self.awaits_node or any(pod.unschedulable for pod in self.pods)

    @property
    def placeholders(self) -> list[Job]:
        return [job for job in self.observed.jobs.values() if job.is_placeholder]

    @property
    def awaits_node(self) -> bool:
        return any(job.node is None for job in self.placeholders)

    @cached_property
    def own_claims(self) -> dict[int, str]:
        """The names of the claims that the operator has made, by their numbers."""
        found = (re.fullmatch(rf"{self.resource.claim_name}(?:-([0-9]+))?", name) for name in self.observed.claims)
        return {int(each[1] or 1): each[0] for each in found if each and each[0] not in self._named_claims}

    @property
    def _named_claims(self) -> set[str | None]:
        return {each.record.setup.storage.claim_name for each in self.revisions} - {self.resource.claim_name}

    @cached_property
    def claim_name(self) -> str:
        """The operator's claim that is in use. Of those in reach: the pods', or one with the models, or the newest."""
        claims, names = self.observed.claims, [name for _, name in sorted(self.own_claims.items(), reverse=True)]
        if len(names) <= 1:
            return names[0] if names else self.resource.claim_name
        usable = [name for name in names if not self.is_stranded(claims[name])] or names[:1]
        nodes = [self.observed.nodes[pod.node] for pod in self.pods if pod.node and pod.node in self.observed.nodes]
        mounted = (name for name in usable if any(map(claims[name].is_disk_of, nodes)))
        volumes = (each.state.stored.volume for each in (*self.promoted, *self.revisions) if each.state.stored)
        filled = (name for uid in volumes for name in usable if claims[name].uid == uid)
        return next(itertools.chain(mounted, filled, usable))

    @property
    def next_claim_name(self) -> str:
        return f"{self.resource.claim_name}-{max(self.own_claims) + 1}" if self.own_claims else self.resource.claim_name

    def claim_name_of(self, setup: Setup) -> str | None:
        return self.claim_name if setup.uses_own_claim else setup.storage.claim_name

    def claim_of(self, revision: Revision) -> Claim | None:
        return self.observed.claims.get(self.claim_name_of(revision.record.setup) or "")

    def is_stranded(self, claim: Claim) -> bool:
        """Whether the claim is on the disk of a node that is drained, dead or gone."""
        in_use = {pod.node for pod in self.pods} | {each.node for each in self._takeovers}
        nodes = (node for node in self.observed.nodes.values() if node.open or node.name in in_use)
        return claim.is_local and not any(map(claim.is_reachable_from, nodes))

    @property
    def _takeovers(self) -> list[Takeover]:
        return [each.takeover for each in self.observed.replica_sets.values() if each.takeover]

    def node(self, name: str) -> Node:
        """Return a known node, with what our own takeovers say about its DRA devices."""
        node = self.observed.nodes[name]
        is_freed = any(each.node == name and self.count_pods_on(name) < each.pods_before for each in self._takeovers)
        return replace(node, has_freed_devices=True) if is_freed else node

    def count_pods_on(self, node: str) -> int:
        return sum(pod.node == node for pod in self.observed.pods)

    def nodes_for(self, revision: Revision, pin: str | None = None) -> list[Node]:
        """List the open nodes that could run the revision if they were empty."""
        known = self.observed.nodes
        nodes = known.values() if pin is None else [known[pin]] if pin in known else []
        return [self.node(node.name) for node in nodes if node.open and node.suits(revision.demand)]

    @cached_property
    def unrecorded(self) -> list[ReplicaSet]:
        """The ReplicaSets in use whose record somebody has deleted, the serving ones first."""
        known = {revision.id for revision in self.observed.revisions}
        running = {pod.revision for pod in self.observed.pods}
        in_use = (each for each in self.observed.replica_sets.values() if each.replicas or each.revision in running)
        return sorted((each for each in in_use if each.revision not in known), key=lambda each: not each.serving)

    @property
    def is_draining(self) -> bool:
        """Whether a pod is stopping, or is about to."""
        stopping = any(pod.terminating and self.is_healthy(pod.node) for pod in self.observed.pods)
        sets = self.observed.replica_sets.values()
        about_to_stop = sum(pod.gets_traffic for pod in self.counted_pods) > self.spec.replicas
        return stopping or about_to_stop or any(each.replicas < len(self.pods_of(each.revision)) for each in sets)

    def hold_of(self, revision: Revision) -> Hold | None:
        hold = revision.state.hold
        return hold if hold and hold.request == self.request else None

    def keeps_models_of(self, revision: Revision) -> bool:
        """Whether its models stay in the store: a pod uses them, or a rollback, which never downloads, could."""
        is_running = any(pod.revision == revision.id for pod in self.observed.pods)
        return revision.state.rejection is None or revision.state.good or is_running or revision in self.promoted[:1]

    def serves_in_full(self, revision: Revision) -> bool:
        return sum(pod.gets_traffic for pod in self.pods_of(revision.id)) >= self.spec.replicas

    def may_pass(self, obstacle: Obstacle) -> bool:
        return obstacle.since is not None and self.now < obstacle.since + parse_duration(self.site.stall_after)

    def is_within_surge_timeout(self, blocked: Obstacle) -> bool:
        return blocked.since is not None and self.now < blocked.since + parse_duration(self.spec.rollout.surge_timeout)

    def is_open(self, node: str | None) -> bool:
        return node is not None and node in self.observed.nodes and self.observed.nodes[node].open

    def is_cordoned(self, node: str | None) -> bool:
        return node is not None and node in self.observed.nodes and self.observed.nodes[node].cordoned

    def is_healthy(self, node: str | None) -> bool:
        return self.is_open(node) or self.is_cordoned(node)

    def revision(self, revision_id: str) -> Revision | None:
        return next((revision for revision in self.observed.revisions if revision.id == revision_id), None)

    def pods_of(self, revision_id: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.revision == revision_id]
