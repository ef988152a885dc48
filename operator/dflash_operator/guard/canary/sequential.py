"""A sequential t-test between "as good" and "much worse", which may be looked at after every observation."""

import math
from dataclasses import dataclass

_ODDS_TO_FAIL = math.log(3000)
_ODDS_TO_PASS = math.log(300)
# Added to both sums of squares, so that a few observations that agree by luck prove little.
_PRIOR_SQUARES = 0.1
# One period can hold anything, such as a single odd request.
_WIDEST = math.log(3)
# A ratio halfway between good and bad could keep the odds even for ever. After this many periods the nearer one wins.
_MOST_PERIODS = 120
_ODDS_AGAINST_GOOD_AT_THE_END = math.log(100)
_PERIODS_TO_GIVE_UP_MEASURING = 10
_PERIODS_OF_THE_CHECK = 15
_MOST_PERIODS_OF_DISAGREEMENT = 150


@dataclass(slots=True)
class RatioTest:
    """Takes one ratio of the canary to the stable revision for each period. Higher is better."""

    good: float
    """A true ratio of this or more should pass."""
    bad: float
    """A true ratio of this or less should fail. One in between may do either."""
    _periods: int = 0
    _count: int = 0
    _sum: float = 0
    _squares: float = 0
    _check: float = 0

    def add(self, ratio: float | None, check: float | None = None) -> None:
        """Take a period's ratio, or None if the engines did not report what it needs.

        `check` is another estimate of it, which errs in other ways. Its recent mean must agree with a verdict.
        """
        self._periods += 1
        if ratio:
            value = _clipped_log(ratio)
            self._count += 1
            self._sum += value
            self._squares += value**2
            self._check += (_clipped_log(check or ratio) - self._check) / min(self._count, _PERIODS_OF_THE_CHECK)

    @property
    def ratio(self) -> float:
        return math.exp(self._sum / max(self._count, 1))

    @property
    def has_failed(self) -> bool:
        return self._is_bad and self._check_is_nearer_bad

    @property
    def has_passed(self) -> bool:
        """Whether a bad ratio is ruled out, or waiting is of no more use."""
        if not self._count:
            return self._periods >= _PERIODS_TO_GIVE_UP_MEASURING
        if self._periods >= (_MOST_PERIODS_OF_DISAGREEMENT if self._is_bad else _MOST_PERIODS):
            return not self.has_failed
        return self._odds_of_bad <= -_ODDS_TO_PASS and not self._check_is_nearer_bad

    @property
    def _is_bad(self) -> bool:
        if self._periods < _MOST_PERIODS:
            return self._odds_of_bad >= _ODDS_TO_FAIL
        return self._odds_of_bad > 0 and self._odds(self.ratio, against=self.good) >= _ODDS_AGAINST_GOOD_AT_THE_END

    @property
    def _check_is_nearer_bad(self) -> bool:
        return self._check < math.log(self.good * self.bad) / 2

    @property
    def _odds_of_bad(self) -> float:
        return self._odds(min(self.bad, self.ratio), against=max(self.good, self.ratio))

    def _odds(self, ratio: float, against: float) -> float:
        """Return the log of the likelihood ratio of two true ratios, each with the variance that suits it best."""
        return self._count / 2 * math.log(self._squares_around(against) / self._squares_around(ratio))

    def _squares_around(self, ratio: float) -> float:
        mean = math.log(ratio)
        return _PRIOR_SQUARES + self._squares - 2 * mean * self._sum + self._count * mean**2


def _clipped_log(ratio: float) -> float:
    return max(-_WIDEST, min(math.log(ratio), _WIDEST))
