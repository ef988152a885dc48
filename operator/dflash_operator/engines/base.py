"""What the operator needs to know of any engine."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Launch:
    """One engine process, with every default of the operator already applied."""

    target_path: str
    served_model_names: tuple[str, ...]
    port: int
    tensor_parallel_size: int
    shutdown_seconds: int
    method: str = "none"
    drafter_path: str | None = None
    num_speculative_tokens: int = 0
    max_model_len: int | None = None
    max_num_seqs: int | None = None
    extra_args: tuple[str, ...] = ()
    host: str = "0.0.0.0"


@dataclass(frozen=True)
class CounterNames:
    drafts: str
    draft_tokens: str
    accepted_tokens: str
    accepted_by_position: str
    requests: str


class InferenceEngine(Protocol):
    health_path: str
    api_key_variable: str
    counters: CounterNames

    def command(self) -> list[str]: ...

    def arguments(self, launch: Launch) -> list[str]: ...

    def environment(self) -> dict[str, str]: ...
