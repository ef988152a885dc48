"""Reads an engine's counters from its metrics page."""

import re
from collections import Counter

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from dflash_operator.engines.base import CounterNames
from dflash_operator.guard.counters import COUNT_LIMIT, Counters, FailedScrape, Sample
from dflash_operator.probe.http import Unreadable, get

_PROCESS_STARTED = "process_start_time_seconds"
_MOST_POSITIONS = 256
_MOST_SERIES = 10_000


async def scrape(
    session: aiohttp.ClientSession, url: str, names: CounterNames, timeout: float
) -> Sample | FailedScrape:
    try:
        return parse_metrics(await get(session, f"{url}/metrics", timeout), names)
    except Unreadable as error:
        return FailedScrape(str(error))


def parse_metrics(page: bytes, names: CounterNames) -> Sample:
    """Sum each counter over its series: one pod can run several engines."""
    totals: dict[str, float] = {}
    by_position: Counter[int] = Counter()
    try:
        for name, labels, value in _series(page, (*names.all, _PROCESS_STARTED)):
            if not 0 <= value < COUNT_LIMIT:
                raise ValueError(f"{name} is {value}")
            if names.counts_passes and name == names.draft_tokens:
                totals[name] = max(totals.get(name, 0), value)
            elif names.takes(name, labels):
                totals[name] = totals.get(name, 0) + value
            if name == names.accepted_by_position:
                by_position[int(labels["position"])] += int(value)
    except (ValueError, KeyError, IndexError, OverflowError) as error:
        raise Unreadable(f"its metrics page is malformed ({str(error)[:80]})") from error
    if names.requests not in totals and names.shown_from_the_start not in totals:
        raise Unreadable(f"its metrics page has no {names.requests}")
    speculation = (names.drafts, names.draft_tokens, names.accepted_tokens)
    drafts, draft_tokens, accepted = (totals.get(name, 0) for name in speculation)
    if names.counts_passes:
        return Sample.of_passes(totals.get(names.requests, 0), drafts, accepted, draft_tokens)
    positions = tuple(by_position[position] for position in range(min(len(by_position), _MOST_POSITIONS)))
    return Sample(
        Counters(totals[names.requests], drafts, draft_tokens, accepted, positions),
        speculating=all(name in totals for name in speculation),
        process_started=totals.get(_PROCESS_STARTED),
    )


def _series(page: bytes, names: tuple[str, ...]) -> list[tuple[str, dict[str, str], float]]:
    # The parser is slow, and nearly all of the page is histograms that we have no use for.
    wanted = "|".join(map(re.escape, names)).encode()
    lines = re.findall(rb"\n((?:" + wanted + rb")[{ ][^\r\n]*)", b"\n" + page)
    if len(lines) > _MOST_SERIES:
        raise ValueError(f"over {_MOST_SERIES} series")
    families = text_string_to_metric_families(b"\n".join(lines).decode())
    return [(sample.name, sample.labels, sample.value) for family in families for sample in family.samples]
