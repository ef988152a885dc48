"""The places in the target's replies from which the drafter is asked to draft, packed for one pass each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from dflash_operator.recover.replies import Text

PAST_THE_END = -1

_PACK_TOKENS = 256
_PACK_BLOCKS = 32


@dataclass(frozen=True)
class Stretch:
    text: Text
    starts: Sequence[int]
    """Positions in the reply. The token there opens a block, and those after it are to be drafted."""

    @property
    def context_length(self) -> int:
        return self.starts[-1]


class Pack:
    """Several texts joined into one sequence, followed by their draft blocks."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches

    @cached_property
    def context(self) -> tuple[Tensor, Tensor]:
        """For each token of context: which text it is of, and its position there."""
        return _numbered(range(stretch.context_length) for stretch in self.stretches)

    @cached_property
    def starts(self) -> tuple[Tensor, Tensor]:
        """For each block: which text it belongs to, and its position there."""
        return _numbered(stretch.starts for stretch in self.stretches)

    def captures(self, layer_ids: Sequence[int]) -> Tensor:
        """For each token of context, the outputs of these layers side by side."""
        parts = [stretch.text.states[list(layer_ids), : stretch.context_length] for stretch in self.stretches]
        return torch.cat(parts, dim=1).transpose(0, 1).flatten(1)

    def truth(self, block_size: int) -> Tensor:
        """For each block, the target's own tokens."""
        rows = []
        for stretch in self.stretches:
            padded = functional.pad(stretch.text.tokens, (0, block_size), value=PAST_THE_END)
            rows.append(padded.unfold(0, block_size, 1)[list(stretch.starts)])
        return torch.cat(rows)


def all_starts(text: Text) -> Stretch:
    return Stretch(text, range(text.prompt_length, len(text.tokens) - 1))


def split(texts: Sequence[Text]) -> tuple[list[Stretch], list[Stretch]]:
    """Split each reply into a half to search on and a half to validate on, alternating which comes first."""
    searched, kept_out = [], []
    for index, text in enumerate(text for text in texts if len(all_starts(text).starts) > 1):
        starts = all_starts(text).starts
        halves = [Stretch(text, starts[: len(starts) // 2]), Stretch(text, starts[len(starts) // 2 :])]
        searched.append(halves[index % 2])
        kept_out.append(halves[1 - index % 2])
    return searched, kept_out


def count(stretches: Iterable[Stretch]) -> int:
    return sum(len(stretch.starts) for stretch in stretches)


def thinned(stretches: Sequence[Stretch], most: int) -> list[Stretch]:
    step = -(-count(stretches) // most)
    return [Stretch(stretch.text, stretch.starts[::step]) for stretch in stretches]


def packed(stretches: Iterable[Stretch]) -> list[Pack]:
    """Group the stretches into small packs, because the cost of attention grows with the square of a pack's size."""
    packs: list[list[Stretch]] = []
    for stretch in _in_pieces(stretches):
        joined = [*packs[-1], stretch] if packs else []
        if joined and count(joined) <= _PACK_BLOCKS and sum(part.context_length for part in joined) <= _PACK_TOKENS:
            packs[-1] = joined
        else:
            packs.append([stretch])
    return list(map(Pack, packs))


def _in_pieces(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    for stretch in stretches:
        for first in range(0, len(stretch.starts), _PACK_BLOCKS):
            yield Stretch(stretch.text, stretch.starts[first : first + _PACK_BLOCKS])


def _numbered(groups: Iterable[Sequence[int]]) -> tuple[Tensor, Tensor]:
    numbers, members = torch.tensor([(number, member) for number, group in enumerate(groups) for member in group]).T
    return numbers, members
