"""The PromQL behind the panels. Each figure is worked out for every engine, from its own names for things."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from dflash_operator.api.names import MONITOR_PREFIX
from dflash_operator.engines.queries import Queries, Series
from dflash_operator.engines.registry import QUERIES

RESOURCE = ("namespace", "name")
REVISION = (*RESOURCE, "revision", "method")

_IS_A_MONITOR = f'name=~"{MONITOR_PREFIX}.+"'


def _list(items: Iterable[str]) -> str:
    return ", ".join(items)


@dataclass(frozen=True)
class Figures:
    matchers: tuple[str, ...]
    """Which resources."""
    by: tuple[str, ...]
    """The labels of the result."""
    window: str = "$__rate_interval"

    def per(self, *labels: str) -> "Figures":
        return replace(self, by=labels)

    def select(self, name: str, *matchers: str) -> str:
        return f"{name}{{{_list((*self.matchers, *matchers))}}}"

    def gauge(self, name: str, *matchers: str) -> str:
        """Query an operator gauge. Two replicas may both report for a moment, so take the maximum, not the sum."""
        return f"max by ({_list(self.by)}) ({self.select(name, *matchers)})"

    def increase(self, name: str) -> str:
        """Query an operator counter, summed over replicas, since each counts only its own work."""
        return f"sum by ({_list(self.by)}) (increase({self.select(name)}[{self.window}]))"

    # A ratio is of summed counters, and has no value while its denominator stands still.

    def length(self) -> str:
        return self._or_monitored(self.scraped_length(), "dflash_acceptance_length")

    def scraped_length(self) -> str:
        return f"1 + {self._total(self._accepted)} / {self._total(self._drafts)}"

    def rate(self) -> str:
        scraped = f"{self._total(self._accepted)} / {self._total(self._drafted)}"
        return self._or_monitored(scraped, "dflash_acceptance_rate")

    def by_position(self) -> str:
        def accepted(engine: Queries) -> str | None:
            return self._rate(engine.accepted_by_position, "position") if engine.accepted_by_position else None

        return f"{self._total(accepted, 'position')} / ignoring (position) group_left {self._total(self._drafts)}"

    def wasted_tokens(self) -> str:
        return f"{self._total(self._drafted)} - {self._total(self._accepted)}"

    def generated_tokens(self) -> str:
        return self._total(lambda engine: self._rate(engine.generated_tokens))

    def quantile(self, share: float, buckets: Callable[[Queries], Series]) -> str:
        rates = self._total(lambda engine: self._rate(buckets(engine), "le"), "le")
        return f"histogram_quantile({share}, {rates}) >= 0"

    def level(self, aggregation: str, gauge: Callable[[Queries], Series]) -> str:
        engines = (f"{aggregation} by ({self._parts()}) ({self._series(gauge(each))})" for each in QUERIES.values())
        return f"{aggregation} by ({_list(self.by)}) ({' or '.join(engines)})"

    def _or_monitored(self, query: str, gauge: str) -> str:
        """Fall back on the operator's own figure for a monitor, whose pods Prometheus may not know by our labels."""
        return f"({query}) or min by ({_list(self.by)}) ({self.select(gauge, _IS_A_MONITOR)})"

    def _drafts(self, engine: Queries) -> str:
        return f"({self._rate(engine.drafts)} > 0)"

    def _accepted(self, engine: Queries) -> str:
        tokens = self._rate(engine.accepted_tokens)
        return f"({tokens} - {self._drafts(engine)})" if engine.accepted_includes_bonus else tokens

    def _drafted(self, engine: Queries) -> str:
        if engine.draft_tokens:
            return f"({self._rate(engine.draft_tokens)} > 0)"
        revision = (*RESOURCE, "revision")
        # A revision's token count never changes, so an earlier report serves while the operator is away.
        tokens = f"last_over_time({self.select('dflash_revision_speculative_tokens')}[1h])"
        return f"({self._drafts(engine)} * on ({_list(revision)}) group_left max by ({_list(revision)}) ({tokens}))"

    def _total(self, figure: Callable[[Queries], str | None], *kept: str) -> str:
        """Sum a figure over all kinds of engine. A revision has one engine, so `or` drops nothing."""
        engines = filter(None, map(figure, QUERIES.values()))
        return f"sum by ({_list((*self.by, *kept))}) ({' or '.join(engines)})"

    def _rate(self, series: Series, *kept: str) -> str:
        return f"sum by ({self._parts(*kept)}) (rate({self._series(series)}[{self.window}]))"

    def _series(self, series: Series) -> str:
        return self.select(series.name, *series.matchers)

    def _parts(self, *kept: str) -> str:
        return _list(dict.fromkeys((*REVISION, *self.by, *kept)))
