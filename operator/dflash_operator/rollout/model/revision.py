"""The revision history: each revision's fixed record and its changing state.

Both are stored, so keys may only be added. An alias keeps the stored key of a field that has another name in code.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from pydantic import Field

from dflash_operator.api import reasons
from dflash_operator.api.model import Json, Model
from dflash_operator.api.reports import Acceptance, Finding, PinnedModel, SpeedLevel, TrialReport
from dflash_operator.api.requests import RequestAnswer
from dflash_operator.api.site import PodDefaults
from dflash_operator.api.spec import KeyRef
from dflash_operator.engines.profile import Release, parse_release, release_of_image, spell
from dflash_operator.engines.registry import PROFILES
from dflash_operator.models.layout import model_folder
from dflash_operator.rollout.model.capacity import Demand
from dflash_operator.rollout.model.setup import NO_SPECULATION, Setup, digest, source_name

FORMAT_VERSION = 1

_FORWARD_COMPATIBILITY = "VLLM_ENABLE_CUDA_COMPATIBILITY"

_WRONG_METHOD = (reasons.METHOD_MISMATCH, reasons.MTP_MISSING)


class Record(Model):
    """What a revision is made of. It never changes, and neither does the pod template that is rendered from it."""

    format_version: int = FORMAT_VERSION
    setup: Setup
    target: PinnedModel
    drafter: PinnedModel | None = None
    num_speculative_tokens: int | None = None
    drafter_config: dict[str, str] = {}
    usable_fallbacks: dict[str, int] = {}
    fallback_drafter: PinnedModel | None = None
    defaults: PodDefaults
    hub_token: KeyRef | None = None
    """For pods that fill their node's store themselves."""
    baseline_of: str | None = None
    """The candidate that it is measured for. Such a record never serves, and is deleted with its pod."""
    batch_for_tokens: int | None = None
    """The speculative tokens of the revision that it stands in for. It keeps that revision's batch limits, because
    some models cannot start with fewer batched tokens or more sequences."""
    provisional: bool = False
    """Its models are in an archive, and are fetched so that preflight can read them. It never gets a pod."""

    @property
    def commits(self) -> tuple[str, str | None]:
        return self.target.commit, self.drafter.commit if self.drafter else None

    @property
    def commits_by_source(self) -> dict[str, str]:
        sources = self.setup.sources.items()
        return {source_name(*source): commit for source, commit in zip(sources, self.commits, strict=False) if commit}

    @property
    def id(self) -> str:
        own = self.setup.revision_id(*self.commits)
        if self.provisional:
            return digest([own, "provisional"])
        # The same setup may be serving as a fallback.
        return digest([own, self.baseline_of]) if self.baseline_of else own

    @property
    def image(self) -> str:
        return self.setup.engine.image or self.defaults.engine_images[self.setup.engine_name]

    @property
    def release(self) -> Release | None:
        version = self.setup.engine.version
        return parse_release(version) if version else release_of_image(self.image)

    @property
    def gpu_count(self) -> int:
        return self.defaults.gpu_count if self.setup.gpu.count is None else self.setup.gpu.count

    @property
    def min_driver(self) -> int | None:
        has_compatibility = any(each.name == _FORWARD_COMPATIBILITY for each in self.setup.engine.env or ())
        is_checked = self.defaults.check_driver and self.gpu_count and not has_compatibility
        return PROFILES[self.setup.engine_name].min_driver(self.image) if is_checked else None

    @property
    def compile_cache_key(self) -> str | None:
        """Name the cache by the engine and the GPU. One user cannot add to another's files, so that counts too."""
        if not self.defaults.compile_cache:
            return None
        template, gpu = self.setup.pod_template, self.setup.gpu
        pod = template.to_json().get("spec", {}) if template else {}
        users = [each["securityContext"] for each in (pod, *pod.get("containers", ())) if "securityContext" in each]
        products = ",".join(gpu.products_or(self.defaults.gpu_product))
        inputs = [self.image, products, gpu.resource_claim_template_name, users]
        return f"{self.setup.engine_name}-{spell(self.release) if self.release else 'custom'}-{digest(inputs)}"

    def stand_in(self, **changes: object) -> "Record":
        """Derive the record of a fallback or a baseline."""
        tokens = max(self.num_speculative_tokens or 0, self.batch_for_tokens or 0)
        return self.replace(**changes, batch_for_tokens=tokens or None)

    @property
    def target_folder(self) -> str:
        return str(model_folder(self.target.commit))

    @property
    def drafter_folder(self) -> str | None:
        if not (self.drafter and self.setup.drafter):
            return None
        return str(model_folder(self.drafter.commit, self.setup.drafter.config_overrides))

    @property
    def folders(self) -> set[str]:
        spare = str(model_folder(self.fallback_drafter.commit)) if self.fallback_drafter else None
        return {folder for folder in (self.target_folder, self.drafter_folder, spare) if folder}

    @property
    def models(self) -> dict[str, PinnedModel]:
        by_role = {"target": self.target, "drafter": self.drafter, "fallback-drafter": self.fallback_drafter}
        return {role: model for role, model in by_role.items() if model}

    @property
    def sizes(self) -> dict[str, int]:
        return {model.commit: model.size for model in self.models.values()}


class Stage(StrEnum):
    PREFLIGHT = "Preflight"
    START = "Start"
    TRIAL = "Trial"
    GUARD = "Guard"
    CANARY = "Canary"
    ABORT = "Abort"
    ROLLBACK = "Rollback"

    @property
    def is_in_service(self) -> bool:
        return self in (Stage.GUARD, Stage.ROLLBACK)

    @property
    def is_requested(self) -> bool:
        """Whether a person stopped the revision, which failed no check."""
        return self in (Stage.ABORT, Stage.ROLLBACK)


class ChainStart(StrEnum):
    """Where the fallback chain starts, after the guard has rejected a revision."""

    PREVIOUS_REVISION = "PreviousRevision"
    """Within probation: at the last good speculation, and then its image."""
    PREVIOUS_DRAFTER = "PreviousDrafter"
    """The same, after the trial prompts have failed too."""
    FALLBACKS = "Fallbacks"


class Rejection(Model):
    stage: Stage
    reason: str
    message: str
    at: datetime
    acceptance: Acceptance | None = None
    thresholds: Json = {}
    """The rejection stands until one of these has another value in the spec."""
    evidence: str = ""
    """The end of the message: figures, changes and likely causes."""
    log: str | None = None
    blames_traffic: bool = False
    """The trial prompts still passed, so the revision may do well again once the traffic changes."""

    @property
    def summary(self) -> str:
        return self.message.removesuffix(self.evidence).rstrip()


class Stored(Model):
    volume: str
    """The claim's UID, or the host path."""
    nodes: list[str] = []
    """Nodes that can reach the models and have pulled the engine's image."""
    verified: bool = True


class Concern(Model):
    """A breach after probation, while it is not yet known whether the revision is to blame."""

    since: datetime
    reason: str
    summary: str
    acceptance: Acceptance
    thresholds: Json
    prompts_pass: bool = False


class Restart(Model):
    """Pods that are replaced because they crash or hang. If a later pod fails too, the revision is at fault."""

    at: datetime
    reason: str
    message: str
    pods: list[str]
    """The UIDs of the pods to replace."""
    older: list[str]
    """The UIDs of all pods that ran before the first of these was replaced."""


class Repair(Model):
    """The store had lost a file of the revision's models, so they were fetched again."""

    count: int
    damage: str | None = None
    """What is wrong, until it is repaired."""
    at: datetime
    """When the damage was found, and then when it was repaired. Crashes until then are not the revision's fault."""


class Hold(Model):
    """An infrastructure fault kept the revision from starting. This is not a verdict on it."""

    reason: str
    message: str
    request: str
    """The hold lasts while `World.request` has this value, that is, until an edit or a retry."""


class Checkpoint(StrEnum):
    """Marks a revision that drafter.followInterval brought in, and that the user has not asked for by name."""

    OFFERED = "Offered"
    JUDGED = "Judged"
    WITHDRAWN = "Withdrawn"


class RoomHold(Model):
    """A followed checkpoint found no room beside the serving pods."""

    until: datetime
    """It gets no pod before this time, even if there seems to be room."""
    message: str


class Baseline(Model):
    """The step times with no speculation, and hashes of what they hold for."""

    engine: str
    """The target, the engine and the GPUs."""
    settings: str
    """What the spec says of the trial. If this matches, no new baseline is measured before a trial."""
    trial: str
    """What only a trial shows: the content of the prompts, and the model of its node's GPUs."""
    levels: list[SpeedLevel]


class BaselineAttempt(Model):
    verdicts: int
    """It is for the trial that follows this many verdicts."""
    trial: str | None = None
    """Set for a second attempt, after the revision's own trial found no baseline with this hash."""
    uses_serving_pod: bool = False
    """No GPUs are spare, but the same setup serves with no speculation."""
    is_over: bool = False
    failure: str | None = None
    engine_failed: bool = False


class Candidacy(Model):
    """How far a candidate has come through rollout.approval and rollout.canary."""

    has_passed: bool = False
    """It passed its trial, and keeps its pods beside the stable revision's."""
    lacked_room: bool = False
    """It could go on only by stopping a serving pod, so it has no pod until it is approved."""
    approved: bool = False
    canary_since: datetime | None = None
    pods_that_fit: int | None = None
    """Set if there was no room for all of canary.replicas."""
    canary_was_ended: bool = False
    """By a request to promote it."""


class Tombstones(Model):
    """What is remembered of revisions whose records were deleted."""

    rejections: list[str] = []
    """Oldest first. Each is a hash of a setup, its models' content and the thresholds that rejected it."""
    best_lengths: dict[str, float] = {}
    """By a hash of the trial's conditions."""


class State(Model):
    sources: list[str] = []
    """The branches and tags that resolved to this revision's commits."""
    findings: list[Finding] = []
    retry: str | None = None
    """The retry request that was handled last with this revision."""
    stored: Stored | None = None
    trial: TrialReport | None = None
    baseline: Baseline | None = None
    """What its trial is compared with. Other revisions reuse it."""
    baseline_attempt: BaselineAttempt | None = None
    best_length: float | None = None
    """The best length of all comparable trials up to this one, kept here because their records expire."""
    promotion: int = 0
    """Rises each time that a revision enters service; 0 if this one never did."""
    promoted_at: datetime | None = None
    good: bool = False
    """It passed its trial and has not been rejected since. An abort of its return does not count."""
    fallback: bool = False
    concern: Concern | None = None
    rejection: Rejection | None = None
    hold: Hold | None = Field(default=None, alias="parking")
    chain_start: ChainStart | None = Field(default=None, alias="retreat")
    donor: str | None = None
    """The good revision whose speculation and image a rollback takes. It is set on the failed revision and on its
    replacements, so that a second failure goes further down the same chain."""
    restart: Restart | None = None
    excused_exits: dict[str, int] = {}
    """By pod UID: how many of its engine's exits came before the present run of crashes."""
    repair: Repair | None = None
    retries: int = 0
    """How often in a row guard.retryAfter has brought it back."""
    verdicts: int = 0
    """Counts its verdicts, so that each new trial gets a Job with a new name."""
    jobs: dict[str, str] = {}
    """Finished Jobs to keep, by kind."""
    checkpoint: Checkpoint | None = None
    room_hold: RoomHold | None = Field(default=None, alias="shelving")
    tombstones: Tombstones = Field(default=Tombstones(), alias="legacy")
    candidacy: Candidacy = Candidacy()
    requests: list[RequestAnswer] = []
    """The last few answers to each kind of request, oldest first."""
    earlier_requests: list[str] = []
    """Hashes of the requests whose answers were dropped, so that they are not carried out again."""
    pods_to_restart: list[str] = []
    """The UIDs of the pods that ran when a person last asked for a restart. `restart` is the guard's."""

    def next_repair(self, at: datetime, damage: str | None = None) -> Repair:
        return Repair(count=self.repair.count + 1 if self.repair else 1, damage=damage, at=at)

    def was_rejected_at(self, stage: Stage) -> bool:
        return self.rejection is not None and self.rejection.stage is stage

    def without_room(self) -> "State":
        """Wait for approval with no pod. The pod that comes after it has a trial of its own."""
        return self.replace(candidacy=Candidacy(lacked_room=True))

    def after_service(self) -> "State":
        return self.replace(checkpoint=self.checkpoint and Checkpoint.JUDGED)

    def after_trial(self) -> "State":
        """Clear the "followed" mark once the user has asked for this checkpoint by name."""
        return self.replace(checkpoint=Checkpoint.JUDGED if self.checkpoint is Checkpoint.OFFERED else None)


@dataclass(frozen=True)
class Revision:
    id: str
    record: Record
    state: State
    pod_template: Json
    demand: Demand
    number: int
    """Highest for the one that was checked last."""
    created_at: datetime
    version: str = ""
    """The stored object's resourceVersion, so that a write on a stale read fails."""

    @property
    def method(self) -> str:
        return self.record.setup.method

    @property
    def speculates(self) -> bool:
        return self.method != NO_SPECULATION

    def is_of(self, setup: Setup) -> bool:
        """Whether the setup asks for this revision, commits aside. An unset method means the drafter's own method."""
        was_mismatched = any(each.code in _WRONG_METHOD for each in self.state.findings)
        if was_mismatched and setup.speculation.method is None:
            return False
        return self.id == setup.with_method(self.method).revision_id(*self.record.commits)

    @property
    def is_offered(self) -> bool:
        return self.state.checkpoint is Checkpoint.OFFERED

    @property
    def is_gated(self) -> bool:
        """Whether it keeps pods at a gate, after its trial. They are not among spec.replicas."""
        return self.state.candidacy.has_passed

    @property
    def room_hold(self) -> RoomHold | None:
        return self.state.room_hold if self.is_offered else None

    @property
    def refused(self) -> bool:
        return self.state.was_rejected_at(Stage.PREFLIGHT)


def without_unused_drafter(setup: Setup, revisions: Iterable[Revision]) -> Setup:
    """Drop the drafter of an mtp setup, if the newest revision that could tell found an MTP layer in the target."""
    if setup.speculation.method != "mtp":
        return setup
    for revision in revisions:
        checked = revision.record.setup
        if checked.method == "mtp" and not checked.drafter and checked.target.location == setup.target.location:
            lacks_layer = any(each.code == reasons.MTP_MISSING for each in revision.state.findings)
            return setup if lacks_layer else setup.replace(drafter=None)
    return setup
