"""Judges whether tokens can have been sampled from the probabilities that the target gives them.

Only the likeliest tokens at each position are known, so every chance here is an upper bound. Settings that narrow the
choice, such as top_k, top_p and a lower temperature, only make an unlikely token rarer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

ALTERNATIVES = 20
"""The most log-probabilities that vLLM gives for a position by default."""
VOCABULARY = 2**18
"""The largest that is usual. No API shows a model's own."""

_TINY_CHANCE = 0.002
# Decoding and reading a prompt round differently, so a greedy token may be a close second when it is read again.
_LOWEST_TEMPERATURE = 0.25
_HIGHEST_TEMPERATURE = 100
# What chance and rounding may explain, on top of twice the expected count.
_SPARE_TOKENS = 6
_SPARE_SHARE = 0.02


class Rival(NamedTuple):
    logprob: float
    is_repeat: bool
    """It is already in the prompt or the reply, so a penalty would lower it."""


@dataclass(frozen=True)
class Position:
    """One token of a reply, as the target scores it."""

    logprob: float
    rank: int
    rivals: Sequence[Rival]
    """The other tokens among the likeliest."""

    @property
    def is_outsider(self) -> bool:
        """Whether the token is not among the likeliest."""
        return self.rank > ALTERNATIVES


@dataclass(frozen=True)
class Sampler:
    temperature: float
    penalises_repeats: bool = False


class Odds(NamedTuple):
    chance: float
    """That the sampler picks a token that is no likelier than this one."""
    own_chance: float
    """That it picks this very token."""
    outsider_chance: float
    position: Position

    @property
    def is_implausible(self) -> bool:
        return self.chance < _TINY_CHANCE

    @property
    def is_unlikely(self) -> bool:
        return self.is_implausible or self.position.is_outsider


def odds_of(position: Position, sampler: Sampler) -> Odds:
    power = 1 / min(max(sampler.temperature, _LOWEST_TEMPERATURE), _HIGHEST_TEMPERATURE)
    listed = [rival.logprob for rival in position.rivals] + ([] if position.is_outsider else [position.logprob])
    rest = max(1 - sum(map(math.exp, listed)), 1e-12)
    likeliest_of_the_rest = min(rest, math.exp(min(listed, default=0)))
    # A low temperature favours the rest most if it is in few tokens, and a high one if it is spread over all.
    each_of_the_rest = likeliest_of_the_rest if power >= 1 else rest / VOCABULARY
    outsiders = rest * each_of_the_rest ** (power - 1)

    own = math.exp(power * position.logprob)
    kept = [rival.logprob for rival in position.rivals if not (rival.is_repeat and sampler.penalises_repeats)]
    better = sum(math.exp(power * logprob) for logprob in kept if logprob > position.logprob)
    worse = sum(math.exp(power * rival.logprob) for rival in position.rivals if rival.logprob <= position.logprob)
    no_likelier = min(outsiders, VOCABULARY * own) if position.is_outsider else own + worse + outsiders
    rivals = sum(math.exp(power * logprob) for logprob in kept)
    insiders = rivals + (0 if position.is_outsider else own)
    least_of_the_rest = rest * max(likeliest_of_the_rest, 1e-12) ** (power - 1) if power <= 1 else 0
    own_chance = _own_chance(own, position.rank, rivals, least_of_the_rest)
    return Odds(_share(no_likelier, better), own_chance, _share(outsiders, insiders), position)


def count_unexplained(odds: Sequence[Odds]) -> int:
    """Return the number of unlikely tokens if there are too many for a sound engine, and otherwise 0."""
    spare = _SPARE_TOKENS + _SPARE_SHARE * len(odds)
    implausible = sum(each.is_implausible for each in odds)
    outsiders = sum(each.position.is_outsider for each in odds)
    is_too_many = implausible >= spare or outsiders >= spare + 2 * sum(each.outsider_chance for each in odds)
    return sum(each.is_unlikely for each in odds) if is_too_many else 0


def _own_chance(own: float, rank: int, rivals: float, least_of_the_rest: float) -> float:
    """The chance is highest where the other tokens weigh least. Each that ranks higher weighs at least as much."""
    return _share(own, rivals + max(0, least_of_the_rest - own, (rank - ALTERNATIVES - 1) * own))


def _share(part: float, others: float) -> float:
    return part / (part + others) if others else 1.0
