"""What must be known of an engine to read its command line."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dflash_operator.api.model import Json
from dflash_operator.engines.dialects.options import GivenOptions


@dataclass
class Drafting:
    """How a command line speculates."""

    method: str = "none"
    """The operator's name for it, or the engine's if the operator lacks the method. Unknown if only the drafter
    can tell."""
    model: str | None = None
    revision: str | None = None
    tokens: int | None = None
    schedule: list[Json] | None = None
    options: Json = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)
    """What the operator will do in another way."""


@dataclass(frozen=True)
class Dialect:
    launchers: tuple[tuple[str, ...], ...]
    """The words that start the server, of which the first may have a folder."""
    telltale_flags: tuple[str, ...]
    """Flags that identify the engine, when an image's name does not."""
    port: int
    count_units: Mapping[str, int]
    model: tuple[str, ...]
    max_model_len: tuple[str, ...]
    max_num_seqs: tuple[str, ...]
    tensor_parallel_size: tuple[str, ...]
    other_parallel_sizes: tuple[tuple[str, ...], ...]
    """Sizes that multiply the number of GPUs."""
    take_drafting: Callable[[GivenOptions, str], Drafting]
    """Takes the speculative options out. It is given the target."""
    secret_flags: Mapping[str, str] = field(default_factory=dict)
    """Flags besides --api-key with a secret that the engine also reads from a variable, and that variable."""
    replaced_flags: Mapping[str, str] = field(default_factory=dict)
    """Flags that the operator makes needless, and why."""
    unsupported_flags: Mapping[str, str] = field(default_factory=dict)
    """Flags for what the operator cannot do, and what to do about it."""
    shared_gpus_flag: str | None = None
    """With it, the data-parallel ranks share the tensor-parallel GPUs."""
    tool_choice_flag: str | None = None
    """The flag that goes with --tool-call-parser, and that engine.toolCallParser adds."""
    batch_flag: str | None = None
    """The most tokens in a batch, if the operator sets that."""
    own_batch_limits: Callable[[str, int], tuple[int, int] | None] = lambda _product, _mib: None
    """The engine's own most sequences and tokens on a GPU, where they are above the operator's."""

    @property
    def field_flags(self) -> tuple[str, ...]:
        sizes = (*self.max_model_len, *self.max_num_seqs, *self.tensor_parallel_size)
        return (*self.model, *sizes, "--served-model-name", "--revision", "--api-key", *self.secret_flags)
