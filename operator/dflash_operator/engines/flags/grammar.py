"""What must be known of an engine, besides its table, to read its arguments."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dflash_operator.api.model import Json
from dflash_operator.engines.flags.kernels import Kernels, Limit


class Word(NamedTuple):
    position: int
    """The item of the user's list that it comes from, counted from 1."""
    text: str


def numbered(arguments: Sequence[str]) -> list[Word]:
    return [Word(position, text) for position, text in enumerate(arguments, 1)]


@dataclass(frozen=True)
class Grammar:
    """In its functions, `values` holds what was given by each flag's first name, and the speculative options too."""

    count_units: Mapping[str, int]
    """The suffixes of a count such as 8k."""
    option_prefix: str
    """What makes a flag's name of a speculative option. With a dot at its end, options are keys of one JSON value."""
    repo_flags: Collection[str]
    """Flags whose values the engine looks for on the Hub, unless they are paths."""
    kernels: Callable[[Json], Iterable[Kernels]]
    """What the values select for the target, and for the drafter if that differs."""
    limits: Sequence[Limit]
    plugin_variables: Collection[str]
    """Variables that load code which may add flags and choices."""
    prepare: Callable[[Sequence[str]], list[Word]] = numbered
    """Rewrites the arguments as the engine does before argparse sees them."""
    corrections: Mapping[str, Json] = field(default_factory=dict)
    """Fields for a flag's row that the parser does not show, because other code checks them."""
    needs: Mapping[str, str] = field(default_factory=dict)
    """Switches with which the engine starts only if another flag is set."""
    open_choices: Callable[[Json, bool], Iterable[str]] = lambda _values, _is_quantized: ()
    """The flags that take more than their choices, with these values and this target."""
    dashes_in_options_since: tuple[int, int, int] = (0, 0, 0)
    retired_variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that the engine no longer reads, each with the flag that replaced it."""
