"""What the operator needs to know of any engine."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dflash_operator.api.model import Json
from dflash_operator.api.owned_arguments import OWNED_OPTIONS
from dflash_operator.api.spec import ScheduleEntry
from dflash_operator.engines.activity import Selector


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
    extra_options: Json = field(default_factory=dict)
    """The user's speculative options."""

    @property
    def free_options(self) -> Json:
        """The user's speculative options, without those that the operator sets."""
        return {key: value for key, value in self.extra_options.items() if key.replace("-", "_") not in OWNED_OPTIONS}

    host: str = "0.0.0.0"
    schedule: tuple[ScheduleEntry, ...] = ()
    batch_for_tokens: int = 0
    """Size the batch as for this many speculative tokens, if they are more."""
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None


@dataclass(frozen=True)
class CounterNames:
    drafts: str
    draft_tokens: str
    accepted_tokens: str
    accepted_by_position: str | None
    requests: str
    counts_passes: bool = False
    """The engine counts whole passes of the target, each of which adds one token of its own to the draft. Then
    accepted_tokens includes those, and draft_tokens is a gauge of the tokens in one pass."""
    accepted_where: tuple[tuple[str, str], ...] = ()
    """The labels of the series of accepted_tokens that count."""
    shown_from_the_start: str | None = None
    """A metric that identifies the engine before its counters appear, which is on first use."""
    activity: tuple[Selector, ...] = ()
    engine_label: str | None = None
    """The label that tells a pod's data-parallel engines apart, if every counter has it."""

    @property
    def all(self) -> tuple[str, ...]:
        names = (self.drafts, self.draft_tokens, self.accepted_tokens, self.accepted_by_position, self.requests)
        return tuple(filter(None, (*names, self.shown_from_the_start)))

    def takes(self, name: str, labels: Mapping[str, str]) -> bool:
        return name != self.accepted_tokens or all(labels.get(label) == value for label, value in self.accepted_where)


class InferenceEngine(Protocol):
    health_path: str
    ready_path: str
    api_key_variable: str
    counters: CounterNames

    def command(self, *, with_api_key: bool = False) -> list[str]: ...

    def arguments(self, launch: Launch) -> list[str]: ...

    def environment(self) -> dict[str, str]: ...


def around(extra: Sequence[str], defaults: Mapping[str, object], owned: Mapping[str, object]) -> list[str]:
    """Order the arguments as defaults, the user's, then the operator's. An engine uses the last value given."""
    chosen = {flag_of(argument) for argument in extra}
    return [
        *(f"{flag}={value}" for flag, value in defaults.items() if flag not in chosen),
        *extra,
        *(f"{flag}={value}" for flag, value in owned.items() if value is not None),
    ]


def without_flags(flags: Collection[str], arguments: Sequence[str]) -> list[str]:
    kept, dropping = [], False
    for argument in arguments:
        if argument.startswith("-"):
            dropping = flag_of(argument) in flags
        if not dropping:
            kept.append(argument)
    return kept


def flag_of(argument: str) -> str:
    return re.split("[=.]", argument)[0].replace("_", "-")
