"""The Jobs that the planner asks for. A Job's name hashes what it uses, so it runs again only when that changes."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from pydantic_core import to_jsonable_python

from dflash_operator.api.site import PodDefaults
from dflash_operator.api.spec import Drafter
from dflash_operator.rollout.model.revision import Revision
from dflash_operator.rollout.model.setup import Setup, digest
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

    def inputs(self, world: World) -> object:
        site = world.site
        engine = site.engine_images[self.setup.engine_name], site.gpu_product, site.gpu_count
        return [self.setup, self.commits, self.retry, self.node, engine, _hub_access(world)]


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

    def inputs(self, world: World) -> object:
        revision, prompts = self.revision, world.spec.trial.prompts_config_map_ref
        attempt = revision.id, revision.state.verdicts, revision.state.retry
        where = self.volume, self.node, sorted(self.choices), world.site.engine_port
        # The Job also pulls the engine's image.
        image = revision.pod_template["spec"]["containers"][0]["image"]
        return [attempt, where, image, prompts, _hub_access(world), _node_access(revision.record.defaults)]


@dataclass(frozen=True)
class TrialJob:
    kind: ClassVar[str] = "trial"
    revision: Revision
    url: str
    attempt: str
    min_length: float
    min_rate: float | None
    under_traffic: bool

    def inputs(self, world: World) -> object:
        attempt = self.revision.id, self.revision.state.verdicts, self.attempt
        prompts, defaults = world.spec.trial.prompts_config_map_ref, self.revision.record.defaults
        return [attempt, self.min_length, self.min_rate, prompts, _node_access(defaults)]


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
        return [self.drafter, self.turn, world.resource.retry, _hub_access(world)]


JobRequest = CheckJob | FetchJob | TrialJob | PollJob


def job_name(world: World, request: JobRequest) -> str:
    site = world.site
    inputs = [world.resource.uid, site.job_image, site.priority_class_name, _node_access(site), request.inputs(world)]
    suffix = digest(to_jsonable_python(inputs, exclude_none=True))
    return f"{world.resource.name[:_NAME_PREFIX_LENGTH].rstrip('-')}-{request.kind}-{suffix}"


def _hub_access(world: World) -> object:
    return world.spec.hf_token_secret_ref, world.site.hub_endpoint, world.site.proxy, world.site.ca_bundle


def _node_access(defaults: PodDefaults) -> object:
    return defaults.tolerations, defaults.image_pull_secrets
