"""What the rules are given: the two repos as they were read, and how they are to be served."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from dflash_operator.api.model import Json
from dflash_operator.api.spec import METHODS_WITH_A_DRAFTER, ScheduleEntry
from dflash_operator.engines.base import Launch
from dflash_operator.engines.profile import Ability, Release, spell
from dflash_operator.engines.registry import DEFAULT_ENGINE, PROFILES
from dflash_operator.models.drafter import DrafterModel
from dflash_operator.models.repo import Repo
from dflash_operator.models.target import Target

USUAL_TOKENS = {"dflash": 15, "eagle3": 3, "mtp": 3, "ngram": 4, "none": 0}
METHODS = tuple(USUAL_TOKENS)


@dataclass(frozen=True)
class PreflightSetup:
    """How the models are to be served. None means that the user did not set the value."""

    engine: str = DEFAULT_ENGINE
    release: Release | None = None
    method: str | None = None
    num_speculative_tokens: int | None = None
    config_overrides: Json | None = None
    gpu_product: str | None = None
    """The one that the models must fit: of a mixed pool, the smallest."""
    gpu_count: int | None = None
    gpu_memory_mib: int | None = None
    tensor_parallel_size: int | None = None
    max_model_len: int | None = None
    max_num_seqs: int | None = None
    extra_args: tuple[str, ...] = ()
    environment: Mapping[str, str | None] = field(default_factory=dict)
    """None for a value that comes from a Secret or a ConfigMap."""
    extra_options: Json = field(default_factory=dict)
    abilities: frozenset[Ability] = frozenset()
    """What the user says that the image can do."""
    served_model_names: tuple[str, ...] = ()
    image: str | None = None
    host_access: tuple[str, ...] = ()
    """The fields that reach into the node, on a cluster that forbids that."""
    schedule: tuple[ScheduleEntry, ...] = ()
    other_gpu_products: tuple[str, ...] = ()
    """The rest of a mixed pool."""
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None

    @property
    def uses_drafter(self) -> bool:
        return self.method is None or self.method in METHODS_WITH_A_DRAFTER


class Facts:
    def __init__(
        self, setup: PreflightSetup, target: Repo, drafter: Repo | None = None, fallback_drafter: Repo | None = None
    ) -> None:
        self.setup, self.fallback_drafter = setup, fallback_drafter
        self.target = Target(target)
        self.drafter = DrafterModel(drafter, setup.config_overrides) if drafter and setup.uses_drafter else None
        self.method = setup.method or ((self.drafter.method or "dflash") if self.drafter else "none")
        from_block = self.drafter.max_tokens if self.drafter and self.method == "dflash" else None
        self.schedule = () if self.method == "none" else setup.schedule
        scheduled = max((entry.tokens for entry in self.schedule), default=None)
        tokens = setup.num_speculative_tokens or scheduled or from_block or USUAL_TOKENS[self.method]
        self.tokens = 0 if self.method == "none" else tokens
        self.parallel_size = setup.tensor_parallel_size or setup.gpu_count or 1
        self.context = setup.max_model_len or self.target.body.context
        self.profile = PROFILES[setup.engine]
        self.engine = f"{self.profile.title} {spell(setup.release)}" if setup.release else self.profile.title
        self.settings = self.profile.settings(self.launch())

    def repos(self) -> Iterator[tuple[str, Repo]]:
        yield "target", self.target.repo
        if self.drafter:
            yield "drafter", self.drafter.repo

    def models(self) -> Iterator[tuple[str, Target | DrafterModel]]:
        yield "target", self.target
        if self.drafter and self.drafter.has_config:
            yield "drafter", self.drafter

    def falling_back_to(self, method: str) -> "Facts":
        setup = replace(self.setup, method=method, num_speculative_tokens=None, config_overrides=None, extra_options={})
        return Facts(replace(setup, schedule=()), self.target.repo, self.fallback_drafter)

    def engine_can(self, ability: Ability) -> bool:
        return ability in self.setup.abilities or self.profile.can(ability, self.setup.release)

    @property
    def dtype(self) -> str:
        """The dtype that the engine and the drafter run in. By default, engines run float32 weights in 16 bits."""
        if self.settings.dtype != "auto":
            return self.settings.dtype
        return "float16" if self.target.dtype == "float16" else "bfloat16"

    def launch(self) -> Launch:
        """Describe the engine process, with placeholders for the paths, the names and the port."""
        return Launch(
            target_path="target",
            served_model_names=(),
            port=0,
            shutdown_seconds=0,
            tensor_parallel_size=self.parallel_size,
            method=self.method,
            num_speculative_tokens=self.tokens,
            max_model_len=self.setup.max_model_len,
            max_num_seqs=self.setup.max_num_seqs,
            extra_args=self.setup.extra_args,
            extra_options=self.setup.extra_options,
            schedule=self.schedule,
            reasoning_parser=self.setup.reasoning_parser,
            tool_call_parser=self.setup.tool_call_parser,
        )


Setup = PreflightSetup  # its name in 0.1.0
