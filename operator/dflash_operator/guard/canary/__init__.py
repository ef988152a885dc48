"""Compares a canary with the stable revision on the same live traffic.

`work` turns one side's scrapes into sums, `watch` cuts both sides' sums into periods and compares them, and
`sequential` decides when the periods have shown enough. Their figures are tuned together: run
`python -m benchmarks.canary` after changing any.
"""

from dflash_operator.guard.canary.watch import CanaryOrder, CanaryReading, CanaryWatch, Shortfall, Side
from dflash_operator.guard.canary.work import Scrapes

__all__ = ["CanaryOrder", "CanaryReading", "CanaryWatch", "Scrapes", "Shortfall", "Side"]
