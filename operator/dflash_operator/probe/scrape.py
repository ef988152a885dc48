"""Reads an engine's counters from its metrics page."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import aiohttp

from dflash_operator.engines.base import CounterNames
from dflash_operator.engines.registry import ENGINES
from dflash_operator.guard.counters import COUNT_LIMIT, Activity, Counters, FailedScrape, Sample
from dflash_operator.probe.http import Unreadable, call, get
from dflash_operator.probe.pages import EnginePage, OtherPage, Page

_PROCESS_STARTED = "process_start_time_seconds"
_MOST_POSITIONS = 256
_MOST_ENGINES = 256
_MOST_SERIES = 10_000
_MOST_SERIES_BYTES = 2**20
# Escapes in a label's value are left as they are: we compare only numbers and plain words.
_LABEL = re.compile(r'(\w++)="((?:[^"\\]++|\\.)*+)"')
_LABELS_AND_VALUE = re.compile(r'(?:\{((?:\w++="(?:[^"\\]++|\\.)*+",? *+)*+)\})? ++(\S++)(?: .*)?')


class _Line(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


async def scrape(
    session: aiohttp.ClientSession, url: str, names: CounterNames, timeout: float
) -> Sample | FailedScrape:
    try:
        return parse_metrics(await get(session, f"{url}/metrics", timeout), names)
    except Unreadable as error:
        return FailedScrape(str(error))


async def scrape_any(session: aiohttp.ClientSession, url: str, timeout: float) -> Page:
    """Scrape a pod whose engine is not known, and which may have none."""
    try:
        status, page = await call(session, "GET", f"{url}/metrics", timeout)
        if status == 404:
            return OtherPage("it has no /metrics")
        if status != 200:
            return FailedScrape(f"it answered HTTP {status}")
        if engine := engine_of(page):
            return EnginePage(engine, parse_metrics(page, ENGINES[engine].counters))
        return OtherPage("its metrics are not an engine's")
    except Unreadable as error:
        return FailedScrape(str(error))


def engine_of(page: bytes) -> str | None:
    """Tell the engine by a metric that it always shows. A prefix would not do: routers use their engine's."""
    for name, engine in ENGINES.items():
        for metric in filter(None, (engine.counters.requests, engine.counters.shown_from_the_start)):
            if page.startswith(metric.encode()) or b"\n%s" % metric.encode() in page:
                return name
    return None


def parse_metrics(page: bytes, names: CounterNames) -> Sample:
    """Sum each metric over its series. If the pod runs several engines, also read each by itself."""
    wanted = (*names.all, _PROCESS_STARTED, *(selector.name for selector in names.activity))
    try:
        lines = list(_series(page, wanted))
        whole = _sample(lines, names)
        engines = _by_engine(lines, names)
        return replace(whole, engines={label: _sample(own, names) for label, own in engines.items()} or None)
    except (ValueError, KeyError, IndexError, OverflowError) as error:
        raise Unreadable(f"its metrics page is malformed ({str(error)[:80]})") from error


def _by_engine(lines: Sequence[_Line], names: CounterNames) -> dict[str, list[_Line]]:
    """Group the lines by engine. Empty if there is only one, or if the finished requests do not say whose they are."""
    label = names.engine_label or ""
    engines = {line.labels.get(label, "") for line in lines if line.name == names.requests}
    if "" in engines or not 1 < len(engines) <= _MOST_ENGINES:
        return {}
    groups = {engine: [line for line in lines if line.name == _PROCESS_STARTED] for engine in sorted(engines)}
    for line in lines:
        groups.get(line.labels.get(label, ""), []).append(line)
    return groups


def _sample(lines: Sequence[_Line], names: CounterNames) -> Sample:
    totals: dict[str, float] = {}
    by_position: Counter[int] = Counter()
    counters = {*names.all, _PROCESS_STARTED}
    for name, labels, value in (line for line in lines if line.name in counters):
        if not 0 <= value < COUNT_LIMIT:
            raise ValueError(f"{name} is {value}")
        if names.counts_passes and name == names.draft_tokens:
            totals[name] = max(totals.get(name, 0), value)
        elif names.takes(name, labels):
            totals[name] = totals.get(name, 0) + value
        if name == names.accepted_by_position:
            by_position[int(labels["position"])] += int(value)
    if names.requests not in totals and names.shown_from_the_start not in totals:
        raise Unreadable(f"its metrics page has no {names.requests}")
    speculation, activity = (names.drafts, names.draft_tokens, names.accepted_tokens), _activity(lines, names)
    drafts, draft_tokens, accepted = (totals.get(name, 0) for name in speculation)
    if names.counts_passes:
        sample = Sample.of_passes(totals.get(names.requests, 0), drafts, accepted, draft_tokens)
        return replace(sample, activity=activity)
    positions = tuple(by_position[position] for position in range(min(len(by_position), _MOST_POSITIONS)))
    return Sample(
        Counters(totals[names.requests], drafts, draft_tokens, accepted, positions),
        speculating=all(name in totals for name in speculation),
        process_started=totals.get(_PROCESS_STARTED),
        activity=activity,
    )


def _activity(lines: Sequence[_Line], names: CounterNames) -> Activity:
    """Sum the figures of the engine's activity. The guard can do without them, so an odd value is skipped."""
    figures: dict[str, float] = {}
    for selector in names.activity:
        for name, labels, value in lines:
            if name == selector.name and selector.takes(labels) and 0 <= value < COUNT_LIMIT:
                figures[selector.field] = figures.get(selector.field, 0) + value
    return Activity(**figures)


def _series(page: bytes, names: tuple[str, ...]) -> Iterator[_Line]:
    """Parse only the named series. prometheus_client's parser is too slow, and a long line blocks it for seconds."""
    lines = list(itertools.islice(_lines_of(b"\n%s\n" % page, names), _MOST_SERIES + 1))
    if len(lines) > _MOST_SERIES:
        raise ValueError(f"over {_MOST_SERIES} series")
    if sum(len(rest) for _, rest in lines) > _MOST_SERIES_BYTES:
        raise ValueError(f"over {_MOST_SERIES_BYTES // 2**20} MiB of counters")
    for name, rest in lines:
        if found := _LABELS_AND_VALUE.fullmatch(rest.decode().rstrip()):
            yield _Line(name, dict(_LABEL.findall(found[1] or "")), float(found[2]))
        elif rest.startswith((b"{", b" ")):  # Otherwise it is a longer name that begins alike.
            raise ValueError(f"a line of {name}")


def _lines_of(page: bytes, names: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    """Yield what follows each name. `find` skips the histograms, which are nearly all of the page."""
    for name in dict.fromkeys(names):
        opening, end = b"\n" + name.encode(), 0
        while (start := page.find(opening, end)) >= 0:
            end = page.index(b"\n", start + 1)
            yield name, page[start + len(opening) : end]
