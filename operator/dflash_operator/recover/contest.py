"""Compares how well settings draft, spending little time on those that cannot win."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from dflash_operator.recover.blocks import Stretch, count, thinned
from dflash_operator.recover.network import Network
from dflash_operator.recover.scoring import Scorer, shortlist
from dflash_operator.recover.settings import Settings

CLEAR_GAIN = 0.01
"""As a share of the score."""

_SMALL_GAIN = 0.002
_FEW_BLOCKS = 20
_FEW_TEXTS = 3
_MOST_BLOCKS = 256
_FINALISTS = 3


class Contest:
    """Compares settings in two stages: heats on a few blocks of the shortest texts, then finals on all the texts."""

    def __init__(self, network: Network, stretches: Sequence[Stretch], favourite: Settings) -> None:
        few = thinned(_shortest(stretches), _FEW_BLOCKS)
        replies = torch.cat([part.text.tokens[part.text.prompt_length :] for part in stretches])
        rows = shortlist(network, few, favourite, replies)
        self._heats = Scorer(network, few, rows)
        self._finals = Scorer(network, thinned(stretches, _MOST_BLOCKS), rows)
        self.longest_in_heats = max(stretch.context_length for stretch in few)

    def rough_score(self, settings: Settings) -> float:
        return self._heats.by_block(settings).mean().item()

    def score(self, settings: Settings) -> float:
        return self._finals.by_block(settings).mean().item()

    def finalists(self, rivals: Iterable[Settings], holder: Settings, margin: float) -> list[Settings]:
        """Return the best few rivals whose score in the heats beats the holder's by the share `margin`."""
        ranked = sorted(dict.fromkeys(rivals), key=self.rough_score, reverse=True)
        least = self.rough_score(holder) * (1 + margin)
        return [rival for rival in ranked if rival != holder and self.rough_score(rival) >= least][:_FINALISTS]

    def gain(self, one: Settings, other: Settings) -> float:
        return self.score(one) / self.score(other) - 1

    def is_better(self, one: Settings, other: Settings) -> bool:
        return _exceeds(self._finals, one, other, _SMALL_GAIN, standard_errors=1.5)

    def is_clearly_better(self, one: Settings, other: Settings) -> bool:
        return _exceeds(self._finals, one, other, CLEAR_GAIN, standard_errors=2.5)

    def starts_better(self, longer: Settings, shorter: Settings) -> bool:
        """Whether the longer block also drafts the positions of the shorter one better."""
        shared = self._finals.by_block(longer, shorter.block_size - 1)
        return shared.mean().item() > self.score(shorter) * (1 + CLEAR_GAIN)

    def tells_apart(self, winner: Settings, loser: Settings) -> bool:
        is_plain = _exceeds(self._heats, winner, loser, CLEAR_GAIN, standard_errors=3)
        return is_plain or self.is_clearly_better(winner, loser)


def _exceeds(scorer: Scorer, one: Settings, other: Settings, share: float, standard_errors: float) -> bool:
    gains: Tensor = scorer.by_block(one) - scorer.by_block(other)
    noise = standard_errors * gains.std(correction=0) / len(gains) ** 0.5
    return bool(gains.mean() > max(share * scorer.by_block(other).mean().item(), noise.item()))


def _shortest(stretches: Sequence[Stretch]) -> list[Stretch]:
    ordered = sorted(stretches, key=lambda stretch: stretch.context_length)
    chosen: list[Stretch] = []
    for stretch in ordered:
        is_cheap = len(chosen) < _FEW_TEXTS and stretch.context_length <= 8 * ordered[0].context_length
        if is_cheap or count(chosen) < _FEW_BLOCKS:
            chosen.append(stretch)
    return chosen
