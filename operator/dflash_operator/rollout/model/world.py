"""All that the planner knows: one resource and what was observed around it, at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from dflash_operator.api.reports import FetchProgress, JobMessage
from dflash_operator.api.site import Site
from dflash_operator.api.spec import Spec
from dflash_operator.api.status import Status
from dflash_operator.guard.watch import Reading
from dflash_operator.rollout.model.capacity import Amounts, Node
from dflash_operator.rollout.model.revision import Parking, Revision
from dflash_operator.rollout.model.setup import Setup, digest


@dataclass(frozen=True)
class Resource:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: Spec
    status: Status
    retry: str | None = None

    @property
    def claim_name(self) -> str:
        return f"{self.name}-models"


@dataclass(frozen=True)
class Obstacle:
    """Something about the site that keeps an object from working."""

    reason: str
    message: str
    since: datetime | None = None
    """Set for those that often pass by themselves."""


@dataclass(frozen=True)
class Crash:
    exit_code: int
    reason: str
    log: str


@dataclass(frozen=True)
class Pod:
    """An engine pod that has not ended."""

    name: str
    uid: str
    revision: str
    requests: Amounts = field(default_factory=dict)
    node: str | None = None
    url: str | None = None
    serving: bool = False
    ready: bool = False
    terminating: bool = False
    first_to_stop: bool = False
    started_at: datetime | None = None
    came_up: bool = False
    """The running container has passed its startup probe."""
    restarts: int = 0
    crash: Crash | None = None
    unschedulable: Obstacle | None = None
    obstacle: Obstacle | None = None

    @property
    def gets_traffic(self) -> bool:
        return self.serving and self.ready and not self.terminating


@dataclass(frozen=True)
class ReplicaSet:
    revision: str
    replicas: int
    serving: bool
    node: str | None = None
    obstacle: Obstacle | None = None
    """Why it cannot create a pod, or keep one."""
    version: str = ""
    commits: Mapping[str, str] = field(default_factory=dict)
    """By the name of the source."""


@dataclass(frozen=True)
class Job:
    name: str
    created_at: datetime
    node: str | None = None
    """Where it was sent, or else where the scheduler put it."""
    volume: str | None = None
    running: bool = False
    message: JobMessage | None = None
    """From its latest attempt that has ended."""
    ended_at: datetime | None = None
    """When it succeeded or gave up."""
    obstacle: Obstacle | None = None
    progress: FetchProgress | None = None
    keep: frozenset[str] | None = None
    """For a fetch that prunes: the folders that it spares."""
    report_is_lost: bool = False
    """It ran to its end, and its pods have since been collected."""


@dataclass(frozen=True)
class Claim:
    uid: str
    size: int
    shared: bool = False
    bound: bool = False
    node: str | None = None
    """The node that the scheduler provisioned it for."""
    deleted_with_resource: bool = False
    obstacle: Obstacle | None = None


@dataclass(frozen=True)
class Observed:
    revisions: Sequence[Revision] = ()
    replica_sets: Mapping[str, ReplicaSet] = field(default_factory=dict)
    """By revision id."""
    pods: Sequence[Pod] = ()
    jobs: Mapping[str, Job] = field(default_factory=dict)
    claims: Mapping[str, Claim] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    service_in_order: bool = False
    has_disruption_budget: bool = False
    readings: Mapping[str, Reading] = field(default_factory=dict)
    """By the key of the watch order."""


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
        return Setup.of(self.spec)

    @cached_property
    def revisions(self) -> list[Revision]:
        """Newest first."""
        return sorted(self.observed.revisions, key=lambda revision: revision.number, reverse=True)

    @cached_property
    def promoted(self) -> list[Revision]:
        """Those that ever served, the latest first."""
        served = (revision for revision in self.revisions if revision.state.promotion)
        return sorted(served, key=lambda revision: revision.state.promotion, reverse=True)

    @cached_property
    def pods(self) -> list[Pod]:
        """Those that are not stopping."""
        return sorted((pod for pod in self.observed.pods if not pod.terminating), key=lambda pod: pod.name)

    @property
    def retry_is_pending(self) -> bool:
        retry = self.resource.retry
        return retry is not None and all(revision.state.retry != retry for revision in self.revisions)

    @cached_property
    def request(self) -> str:
        """Changes with a retry and with any edit, except an autoscaler's."""
        return digest([self.spec.replace(replicas=0).to_json(), self.resource.retry])

    @property
    def failed_revision_serves(self) -> bool:
        """Also one whose rejection was lifted while it was leaving: it has yet to pass again."""
        serving = (self.revision(pod.revision) for pod in self.pods if pod.gets_traffic)
        return any(revision and not revision.state.good for revision in serving)

    @property
    def needs_usage(self) -> bool:
        """Whether a decision hangs on what is free on the nodes."""
        return any(pod.unschedulable for pod in self.pods) or any(revision.shelving for revision in self.revisions)

    @cached_property
    def unrecorded(self) -> list[ReplicaSet]:
        """Those in use whose record somebody has deleted, the serving ones first."""
        known, running = {revision.id for revision in self.revisions}, {pod.revision for pod in self.observed.pods}
        in_use = (each for each in self.observed.replica_sets.values() if each.replicas or each.revision in running)
        return sorted((each for each in in_use if each.revision not in known), key=lambda each: not each.serving)

    def parking_of(self, revision: Revision) -> Parking | None:
        parking = revision.state.parking
        return parking if parking and parking.request == self.request else None

    def keeps_models_of(self, revision: Revision) -> bool:
        """A rollback never downloads, so all that it could start from stays. So does what a pod still has open."""
        is_running = any(pod.revision == revision.id for pod in self.observed.pods)
        return revision.state.rejection is None or is_running or revision in self.promoted[:1]

    def is_open(self, node: str | None) -> bool:
        return node is not None and node in self.observed.nodes and self.observed.nodes[node].open

    def revision(self, revision_id: str) -> Revision | None:
        return next((revision for revision in self.revisions if revision.id == revision_id), None)

    def pods_of(self, revision_id: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.revision == revision_id]
