"""How the models are to be served, as preflight is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dflash_operator.api.model import Json
from dflash_operator.api.spec import METHODS_WITH_A_DRAFTER, ScheduleEntry
from dflash_operator.engines.profile import Ability, Release
from dflash_operator.engines.registry import DEFAULT_ENGINE
from dflash_operator.methods.registry import method_named
from dflash_operator.models.repo import Repo
from dflash_operator.models.target import Target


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
    fallback_method: str = "eagle3"
    """The method of the fallback that has a drafter."""
    insists_on_drafter: bool = False
    """Use the drafter even if the target has an MTP layer of its own."""

    @property
    def uses_drafter(self) -> bool:
        return self.method is None or self.method in METHODS_WITH_A_DRAFTER

    def uses_drafter_for(self, target: Repo) -> bool:
        """Whether to read the drafter. People switch to mtp and leave it in the spec, so a target's own layer wins."""
        is_needless = self.method == "mtp" and method_named("mtp").is_in_target(Target(target))
        return self.uses_drafter and (self.insists_on_drafter or not is_needless)
