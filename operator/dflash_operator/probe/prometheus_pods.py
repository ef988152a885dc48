"""Sorts Prometheus's series into the history of each pod's counters."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import Sample
from dflash_operator.guard.history import PodHistory
from dflash_operator.probe.prometheus_reply import TimeSeries, UnusableReply

_Labels = tuple[tuple[str, str], ...]

# A pod's metrics are a list: the four counters, and then one entry for each selector of the engine's activity.
_Metrics = Sequence[Sequence[TimeSeries]]
_COUNTERS = 4

_WITHIN_A_POD = frozenset({"__name__", "engine", "finished_reason", "engine_type"})
_NAMING_A_POD = ("pod", "kubernetes_pod_name", "pod_name", "instance")
# A pod that is scraped twice must not count twice.
_NAMING_A_SCRAPER = frozenset({"job", "service", "endpoint", "prometheus", "prometheus_replica"})


def pod_histories(found: Sequence[TimeSeries], names: CounterNames) -> dict[str, PodHistory]:
    wanted = (names.requests, names.drafts, names.draft_tokens, names.accepted_tokens)
    counted = [series for series in found if series.times]
    counters = [[s for s in counted if _is_named(s, name) and names.takes(name, s.labels)] for name in wanted]
    _check(found, dict(zip(wanted, counters, strict=True)))
    # A label that only some of the counters have cannot be the pod's.
    shared = set.intersection(*({label for series in counter for label in series.labels} for counter in counters))
    activity = [[s for s in counted if _is_named(s, each.name) and each.takes(s.labels)] for each in names.activity]
    metrics = [*counters, *activity]
    pods: defaultdict[_Labels, list[list[TimeSeries]]] = defaultdict(lambda: [[] for _ in metrics])
    for index, metric in enumerate(metrics):
        for series in metric:
            pods[tuple(pair for pair in _identity(series) if pair[0] in shared - _WITHIN_A_POD)][index].append(series)
    histories = {labels: _pod_history(pod, names) for labels, pod in pods.items() if all(pod[:_COUNTERS])}
    histories = {labels: history for labels, history in histories.items() if history.times}
    if not histories:
        raise UnusableReply(
            "no pod has all four counters at the same moments: query them together, with the labels that they have"
        )
    return dict(zip(_pod_names(list(histories)), histories.values(), strict=True))


def has_counters(found: Sequence[TimeSeries], names: CounterNames) -> bool:
    return any(_is_named(series, name) for series in found for name in names.all)


def _is_named(series: TimeSeries, name: str) -> bool:
    # Some collectors write the colon as an underscore.
    return series.labels.get("__name__") in (name, name.replace(":", "_"))


def _check(found: Sequence[TimeSeries], counters: Mapping[str, Sequence[TimeSeries]]) -> None:
    selector = '{__name__=~"' + "|".join(counters) + '"}'
    if not found:
        raise UnusableReply(f"the query matched no series: check its labels and its times, starting from {selector}")
    if not any("__name__" in series.labels for series in found):
        raise UnusableReply(
            f"its series have no __name__, as after rate() or sum(): ask for the counters themselves, with {selector}"
        )
    if missing := [name for name, counter in counters.items() if not counter]:
        raise UnusableReply(
            f"it has no values of {', '.join(missing)}: ask for {selector}, over a time when the engine was speculating"
        )
    models = {series.labels.get("model_name") for counter in counters.values() for series in counter}
    if len(named := sorted(filter(None, models))) > 1:
        raise UnusableReply(
            f"it mixes {len(named)} models ({', '.join(named[:5])}), but a replay judges only one: add"
            f' model_name="{named[0]}" to the query'
        )


def _identity(series: TimeSeries) -> _Labels:
    ignored = _NAMING_A_SCRAPER if any(label in series.labels for label in _NAMING_A_POD) else ()
    return tuple(sorted(pair for pair in series.labels.items() if pair[0] not in ignored))


def _pod_names(pods: Sequence[_Labels]) -> list[str]:
    """Name each pod by the first well-known label that is unique, or else by all the labels that differ."""
    for label in _NAMING_A_POD:
        names = [dict(labels).get(label, "") for labels in pods]
        if all(names) and len(set(names)) == len(names):
            return names
    common = set.intersection(*map(set, pods))
    return [",".join("=".join(pair) for pair in labels if pair not in common) or "engine" for labels in pods]


def _pod_history(metrics: _Metrics, names: CounterNames) -> PodHistory:
    """Keep the moments at which every counter has a value."""
    moments = ({time for series in counter for time in series.times} for counter in metrics[:_COUNTERS])
    complete = next(moments)
    for others in moments:
        complete &= others
    times, label = array("d", sorted(complete)), names.engine_label or ""
    labels = sorted({series.labels.get(label, "") for counter in metrics[:_COUNTERS] for series in counter})
    own = {each: [[s for s in metric if s.labels.get(label) == each] for metric in metrics] for each in labels}
    is_split = len(own) > 1 and all(all(engine[:_COUNTERS]) for engine in own.values())
    engines = {each: _history(engine, times, names) for each, engine in own.items()} if is_split else {}
    return replace(_history(metrics, times, names), engines=engines)


def _history(metrics: _Metrics, times: "array[float]", names: CounterNames) -> PodHistory:
    by_field: defaultdict[str, list[TimeSeries]] = defaultdict(list)
    for selector, metric in zip(names.activity, metrics[_COUNTERS:], strict=True):
        by_field[selector.field] += metric
    activity = {field: _where_recorded(metric, times) for field, metric in by_field.items() if metric}
    return replace(_counters_history(metrics[:_COUNTERS], times, names), activity=activity)


def _where_recorded(metric: Sequence[TimeSeries], times: "array[float]") -> "array[float]":
    """Sum a metric, with NaN where it has no value. Carried across a gap, it could make an idle engine look hung."""
    totals = _total(metric, times)
    if any(series.times == times for series in metric):
        return totals
    recorded = {time for series in metric for time in series.times}
    return array("d", (total if time in recorded else math.nan for time, total in zip(times, totals, strict=True)))


def _counters_history(counters: _Metrics, times: "array[float]", names: CounterNames) -> PodHistory:
    if not names.counts_passes:
        finished, drafts, drafted, accepted = (_total(counter, times) for counter in counters)
        return PodHistory(times, finished, drafts, drafted, accepted)
    requests, passes, pass_sizes, tokens = counters
    columns = (*(_total(each, times) for each in (requests, passes, tokens)), _total(pass_sizes, times, max))
    return PodHistory.of_samples(times, map(Sample.of_passes, *columns))


def _total(
    counter: Sequence[TimeSeries], times: "array[float]", combine: Callable[[Sequence[float]], float] = sum
) -> "array[float]":
    """Combine a counter over its engines and reasons. Series with the same labels are pieces of one."""
    pieces: defaultdict[_Labels, list[TimeSeries]] = defaultdict(list)
    for series in counter:
        pieces[_identity(series)].append(series)
    columns = [_values_at(times, series) for series in pieces.values()]
    return array("d", map(combine, zip(*columns, strict=True)))


def _values_at(times: "array[float]", pieces: Sequence[TimeSeries]) -> "array[float]":
    """Return a series' value at each time. It is zero until it appears, and keeps its value across a gap."""
    if pieces[0].times == times:
        return pieces[0].values
    known = {time: value for series in pieces for time, value in zip(series.times, series.values, strict=True)}
    value = 0.0
    return array("d", (value := known.get(time, value) for time in times))
