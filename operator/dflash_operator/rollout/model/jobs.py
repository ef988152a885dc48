"""The Jobs that the planner asks for. A name hashes the Job's inputs, so changed inputs make a new Job."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from dflash_operator.api.model import Json
from dflash_operator.api.spec import Drafter, KeyRef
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
        return [self.setup.to_json(), self.commits, self.retry, self.node, _json(world.spec.hf_token_secret_ref)]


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
        refs = (world.spec.hf_token_secret_ref, world.spec.trial.prompts_config_map_ref)
        state = self.revision.state
        return [
            self.revision.id,
            state.verdicts,
            state.retry,
            self.volume,
            self.node,
            sorted(self.choices),
            *map(_json, refs),
        ]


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
        prompts = _json(world.spec.trial.prompts_config_map_ref)
        return [self.revision.id, self.revision.state.verdicts, self.attempt, self.min_length, self.min_rate, prompts]


@dataclass(frozen=True)
class LookJob:
    kind: ClassVar[str] = "look"
    drafter: Drafter
    turn: int
    known: tuple[str, ...]
    settle: timedelta
    node: str | None

    def inputs(self, world: World) -> object:
        """Nothing that a rollout changes, or each would bring the next look forward."""
        return [self.drafter.to_json(), self.turn, world.resource.retry, _json(world.spec.hf_token_secret_ref)]


JobRequest = CheckJob | FetchJob | TrialJob | LookJob


def job_name(world: World, request: JobRequest) -> str:
    inputs = digest([world.resource.uid, world.site.to_json(), request.inputs(world)])
    return f"{world.resource.name[:_NAME_PREFIX_LENGTH].rstrip('-')}-{request.kind}-{inputs}"


def _json(ref: KeyRef | None) -> Json | None:
    return ref.to_json() if ref else None
