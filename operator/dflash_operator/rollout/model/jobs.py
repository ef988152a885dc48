"""The Jobs that the planner asks for. A Job's name hashes what it uses, so it runs again only when that changes."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from pydantic_core import to_jsonable_python

from dflash_operator.api.site import PodDefaults
from dflash_operator.api.spec import Drafter
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.setup import Setup, digest
from dflash_operator.rollout.model.sources import with_secrets_of
from dflash_operator.rollout.model.world import World

# With the kind and the digest, a name stays within a label's 63 characters.
_NAME_PREFIX_LENGTH = 40


@dataclass(frozen=True)
class CheckJob:
    kind: ClassVar[str] = "preflight"
    setup: Setup
    commits: dict[str, str]
    """By role, for sources that are already resolved."""
    retry: str | None
    node: str | None
    store_of: Revision | None = None
    """Read the pinned models from this revision's store, and not from their sources."""

    def inputs(self, world: World) -> object:
        site = world.site
        engine = site.engine_images[self.setup.engine_name], site.gpu_product, site.gpu_count
        store = [self.store_of.id] if self.store_of else []
        return [self.setup, self.commits, self.retry, self.node, engine, _source_access(world), *store]


@dataclass(frozen=True)
class FetchJob:
    kind: ClassVar[str] = "fetch"
    revision: Revision
    volume: str
    node: str | None
    choices: tuple[str, ...]
    """With no node: those that the scheduler may choose from, best first."""
    keep: list[str] | None
    """None to prune nothing."""
    reads_prompts: bool = True
    compile_caches: tuple[str, ...] = ()
    """The keys of those to keep."""

    def inputs(self, world: World) -> object:
        revision, prompts = self.revision, world.spec.trial.prompts_config_map_ref
        attempt = revision.id, revision.state.verdicts, revision.state.retry
        where = self.volume, self.node, sorted(self.choices), world.site.engine_port, world.site.ip_families
        # The Job also pulls the engine's image.
        image = revision.pod_template["spec"]["containers"][0]["image"]
        repairs = [revision.state.repair.count] if revision.state.repair else []
        prompts = prompts if self.reads_prompts else None
        sources = with_secrets_of(world.setup, revision.record.setup)
        secrets = [(role, source.secret_ref) for role, source in sources.items() if source.secret_ref]
        access = _source_access(world), _node_access(revision.record.defaults)
        return [attempt, where, image, prompts, *access, *repairs, *secrets]


@dataclass(frozen=True)
class VerifyJob:
    """Checks on a node that a revision's files, image, Secrets and ConfigMaps are still there."""

    kind: ClassVar[str] = "verify"
    revision: Revision
    node: str | None
    pod: str
    """The UID of the pod that is to stop, or that has crashed. An answer holds for that one occasion."""
    reads_prompts: bool = False

    def inputs(self, world: World) -> object:
        state, prompts = self.revision.state, world.spec.trial.prompts_config_map_ref
        attempt = self.revision.id, state.verdicts, state.repair.count if state.repair else 0
        return [attempt, self.node, self.pod, prompts if self.reads_prompts else None]


@dataclass(frozen=True)
class TrialJob:
    kind: ClassVar[str] = "trial"
    revision: Revision
    url: str
    attempt: str
    min_length: float
    min_rate: float | None
    under_traffic: bool
    needs_prompts: bool = True
    """False for a rollback, which must not depend on the user's ConfigMap."""
    cordoned_node: str | None = None
    """The engine's node, if it is cordoned. The Job runs there, since no other node may be open."""
    concurrency: tuple[int, ...] = (1,)
    checks_replies: bool = True

    def inputs(self, world: World) -> object:
        attempt = self.revision.id, self.revision.state.verdicts, self.attempt
        prompts, defaults = world.spec.trial.prompts_config_map_ref, self.revision.record.defaults
        node = [self.cordoned_node] if self.cordoned_node else []
        passes = self.concurrency, self.checks_replies, world.spec.trial.max_tokens, world.spec.trial.rescore
        return [attempt, self.min_length, self.min_rate, prompts, passes, _node_access(defaults), *node]


@dataclass(frozen=True)
class PollJob:
    kind: ClassVar[str] = "look"
    drafter: Drafter
    turn: int
    known: tuple[str, ...]
    settle: timedelta
    node: str | None

    def inputs(self, world: World) -> object:
        """Inputs that name the poll Job. Rollout state is left out, so that a rollout does not trigger a poll."""
        return [self.drafter, self.turn, world.resource.retry, _source_access(world)]


@dataclass(frozen=True)
class PlaceholderJob:
    """Asks for what an engine needs, so that the scheduler finds a node for it or an autoscaler adds one."""

    kind: ClassVar[str] = "placeholder"
    revision: Revision
    volume: str

    def inputs(self, world: World) -> object:
        return [self.revision.id, self.volume]


@dataclass(frozen=True)
class KeepNodeJob:
    """Keeps an autoscaler from removing a node."""

    kind: ClassVar[str] = "keep-node"
    node: str

    def inputs(self, world: World) -> object:
        return [self.node]


JobRequest = CheckJob | FetchJob | VerifyJob | TrialJob | PollJob | PlaceholderJob | KeepNodeJob


def job_name(world: World, request: JobRequest) -> str:
    site = world.site
    inputs = [world.resource.uid, site.job_image, site.priority_class_name, _node_access(site), request.inputs(world)]
    inputs += filter(None, [site.jobs.to_json(), world.spec.jobs, not site.fixed_user])
    suffix = digest(to_jsonable_python(inputs, exclude_none=True))
    return f"{world.resource.name[:_NAME_PREFIX_LENGTH].rstrip('-')}-{request.kind}-{suffix}"


def _source_access(world: World) -> object:
    site = world.site
    registries = site.plain_http_registries or ()
    return world.spec.hf_token_secret_ref, site.hub_endpoint, site.proxy, site.ca_bundle, *registries


def _node_access(defaults: PodDefaults) -> object:
    return defaults.tolerations, defaults.image_pull_secrets
