"""Coordinate descent: one setting at a time takes its best value, until none gains."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch

from dflash_operator.recover.blocks import Stretch
from dflash_operator.recover.clues import best_ascending
from dflash_operator.recover.contest import CLEAR_GAIN, Contest
from dflash_operator.recover.network import Network
from dflash_operator.recover.settings import USUAL_WINDOW, Settings

_MOST_ROUNDS = 8
_LEAP = 0.5
_POSITION_COST = 0.003
_NEAR_BLOCK_SIZE = 0.3
_NEAR_LAYERS = 2
_FAR_LAYERS = 8

_BLOCK_SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
_USUAL_BLOCK_SIZES = (8, 16)
_THETAS = (1_000, 10_000, 50_000, 100_000, 500_000, 1_000_000, 5_000_000, 10_000_000, 100_000_000)
_WINDOWS = tuple(2**power for power in range(3, 14))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidates:
    target_layers: int
    mask_tokens: Sequence[int]
    special_tokens: frozenset[int]
    formula: Settings


class Search:
    def __init__(self, network: Network, stretches: Sequence[Stretch], candidates: Candidates) -> None:
        self._network, self._stretches, self._candidates = network, stretches, candidates
        self._outcomes: dict[Settings, set[str]] = {}
        self.best = candidates.formula
        self.measured: set[str] = set()
        """The fields of `Settings` of which some other value drafted clearly worse."""

    def run_from(self, start: Settings) -> None:
        """Search from `start`, and leave in `best` the best result of this run and earlier ones.

        A long block costs more, and past the trained size would bend the other settings to what lies there. So it
        grows last, and they are searched again only if its first positions turn out to have needed the later ones.
        """
        self.best, self.measured = start, set()
        self._descend(longest_block=start.block_size)
        self._drop_what_is_needless()
        shorter = self.best
        self._step("block size", lambda: self._block_size(_BLOCK_SIZES[-1]))
        if self.best.block_size > shorter.block_size and self.contest.starts_better(self.best, shorter):
            self._descend(longest_block=_BLOCK_SIZES[-1])
            self._drop_what_is_needless()
        self._outcomes[self.best] = self.measured
        self.best = max(self._outcomes, key=self.contest.score)
        self.measured = self._outcomes[self.best]

    def _descend(self, longest_block: int) -> None:
        steps = {
            "mask token": self._mask_token,
            "rope_theta": self._rope_theta,
            "block size": lambda: self._block_size(longest_block),
            "sliding layers": self._sliding_layers,
            "layer ids": self._layer_ids,
            "rarer keys": self._rarer_keys,
        }
        self.contest = Contest(self._network, self._stretches, self.best)
        settled = 0
        for name, step in [*steps.items()] * _MOST_ROUNDS:
            gain = self._step(name, step)
            if (settled := 0 if gain > CLEAR_GAIN else settled + 1) == len(steps):
                return
            if gain > _LEAP:
                # After a large gain the drafter confuses different tokens, so rebuild the shortlist.
                self.contest = Contest(self._network, self._stretches, self.best)

    def _step(self, name: str, step: Callable[[], None]) -> float:
        before = self.best
        step()
        log.info("Searched the %-15s score %.2f", f"{name}:", self.contest.score(self.best))
        return self.contest.gain(self.best, before)

    def _mask_token(self) -> None:
        self._try("mask_token", self._with("mask_token", self._candidates.mask_tokens))

    def _rope_theta(self) -> None:
        self._try("rope_theta", self._with("rope_theta", (self._candidates.formula.rope_theta, *_THETAS)))
        between = (round(self.best.rope_theta * factor) for factor in (0.25, 0.4, 0.5, 0.75, 1.5, 2, 2.5, 3, 4))
        self._try("rope_theta", self._with("rope_theta", between), is_unusual=True)

    def _block_size(self, longest: int) -> None:
        """Search for the block size. Each position costs the target time, so it must raise the score."""
        contest = self.contest
        tried: list[Settings] = []
        for sized in self._with("block_size", (size for size in _BLOCK_SIZES if size <= longest)):
            tried.append(sized)
            if sized.block_size >= _USUAL_BLOCK_SIZES[-1] and max(tried, key=contest.rough_score) != sized:
                break
        top = max(tried, key=contest.rough_score).block_size
        between = (top - 1, top + 1) if _BLOCK_SIZES[0] < top <= _USUAL_BLOCK_SIZES[-1] else ()
        sizes = {self.best.block_size, top, *between, *_USUAL_BLOCK_SIZES}
        rivals = self._with("block_size", sorted(size for size in sizes if size <= longest))
        self.best = peak = max(
            rivals, key=lambda rival: contest.score(rival) * (1 - _POSITION_COST) ** rival.block_size
        )
        for rival in rivals:
            is_near = abs(rival.block_size / self.best.block_size - 1) < _NEAR_BLOCK_SIZE
            if rival.block_size in _USUAL_BLOCK_SIZES and is_near and contest.gain(peak, rival) < CLEAR_GAIN:
                self.best = rival
        self._note("block_size", min(tried, key=contest.rough_score))

    def _sliding_layers(self) -> None:
        """Search for sliding layers. They are causal within a block, which shows even in short texts."""
        longest = max(stretch.context_length for stretch in self._stretches)
        windows = [window for window in _WINDOWS if window < longest]
        unseen = next((window for window in _WINDOWS if window >= max(USUAL_WINDOW, longest)), _WINDOWS[-1])
        layers = frozenset(range(self._network.shapes.layers))
        if not self.best.sliding_layers:
            in_heats = [window for window in windows if window < self.contest.longest_in_heats]
            rivals = [rival for window in (unseen, *in_heats) for rival in self._sliding(layers, window)]
            self._try("sliding_layers", rivals, is_unusual=True)
        if not self.best.sliding_layers:
            long_windows = windows[len(in_heats) :]
            rivals = [replace(self.best, sliding_layers=layers, window=size, causal=False) for size in long_windows]
            self._take(max([self.best, *rivals], key=self.contest.score), is_unusual=True)
        if self.best.sliding_layers:
            self._window([unseen, *windows])
            for layer in sorted(layers):
                flipped = replace(self.best, sliding_layers=self.best.sliding_layers ^ {layer})
                self._take(flipped, is_unusual=False)

    def _sliding(self, layers: frozenset[int], window: int) -> Iterator[Settings]:
        yield replace(self.best, sliding_layers=layers, window=window, causal=False)
        for pattern in filter(None, (layers, layers - {max(layers)}, *(frozenset({n}) for n in sorted(layers)))):
            yield replace(self.best, sliding_layers=pattern, window=window, causal=None)

    def _window(self, windows: Sequence[int]) -> None:
        """Search for the window. Of equally good ones take the longest, since too short does more harm."""
        contest = self.contest
        rivals = sorted({self.best, *self._with("window", windows)}, key=lambda settings: -settings.window)
        top = max(rivals, key=contest.score)
        if top != rivals[0]:
            between = (replace(top, window=top.window * eighths // 8) for eighths in (5, 6, 7, 10, 12, 14))
            top = max([top, *between], key=contest.score)
        self.best = next((rival for rival in rivals if not contest.is_better(top, rival)), top)
        self.measured.discard("window")
        self._note("window", rivals[0])

    def _layer_ids(self) -> None:
        """Search for the layer ids. Neighbouring layers are alike, so distant ones are only sampled."""
        ids, depth = self.best.layer_ids, self._candidates.target_layers
        far = range(depth // _FAR_LAYERS // 2, depth, max(1, depth // _FAR_LAYERS))
        table, moves = torch.full((len(ids), depth), -torch.inf), []
        for slot, present in enumerate(ids):
            for layer in (layer for layer in range(depth) if layer in far or abs(layer - present) <= _NEAR_LAYERS):
                moves.append((*ids[:slot], layer, *ids[slot + 1 :]))
                table[slot, layer] = self.contest.rough_score(replace(self.best, layer_ids=moves[-1]))
        # Engines pass the hidden states in the order of the layers, whatever the order of the ids.
        in_order = [move for move in moves if all(lower < higher for lower, higher in pairwise(move))]
        self._try("layer_ids", self._with("layer_ids", [best_ascending(table), *in_order]))
        self._note("layer_ids", min(self._with("layer_ids", moves), key=self.contest.rough_score))

    def _rarer_keys(self) -> None:
        self._try("causal", self._with("causal", (None, False, True)), is_unusual=True)
        self._try("rotary_share", self._with("rotary_share", (1.0, 0.5, 0.25)), is_unusual=True)
        self._try("norm_epsilon", self._with("norm_epsilon", (1e-6, 1e-5)), is_unusual=True)

    def _drop_what_is_needless(self) -> None:
        """Reset unusual values that no longer help. They may have won while another setting was wrong."""
        for field in ("sliding_layers", "causal", "rotary_share", "norm_epsilon"):
            self._prefer(*self._with(field, [getattr(self._candidates.formula, field)]))
        if self.best.sliding_layers:
            # Not every engine runs a mixture.
            self._prefer(replace(self.best, sliding_layers=frozenset(range(self._network.shapes.layers))))
        special = [token for token in self._candidates.mask_tokens if token in self._candidates.special_tokens]
        if special and self.best.mask_token not in special:
            self._prefer(max(self._with("mask_token", special), key=self.contest.rough_score))

    def _prefer(self, plainer: Settings) -> None:
        if self.contest.gain(self.best, plainer) < CLEAR_GAIN or not self.contest.is_better(self.best, plainer):
            self.best = plainer

    def _with(self, field: str, values: Iterable[object]) -> list[Settings]:
        return [replace(self.best, **{field: value}) for value in values]  # type: ignore[arg-type]

    def _try(self, field: str, rivals: Sequence[Settings], *, is_unusual: bool = False) -> None:
        former = self.best
        finalists = self.contest.finalists(rivals, former, margin=CLEAR_GAIN / 2 if is_unusual else -CLEAR_GAIN)
        self._take(max([former, *finalists], key=self.contest.score), is_unusual=is_unusual)
        self._note(field, min([former, *rivals], key=self.contest.rough_score))

    def _take(self, rival: Settings, *, is_unusual: bool) -> None:
        """Adopt the rival if it is better. An unusual value must be clearly better, since it could win by chance."""
        if (self.contest.is_clearly_better if is_unusual else self.contest.is_better)(rival, self.best):
            self.best = rival

    def _note(self, field: str, loser: Settings) -> None:
        if field not in self.measured and self.contest.tells_apart(self.best, loser):
            self.measured.add(field)
