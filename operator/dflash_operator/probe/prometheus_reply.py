"""Reads the series out of saved replies of Prometheus's query API."""

import json
import re
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dflash_operator.guard.counters import COUNT_LIMIT

_WHITESPACE = re.compile(r"[\s\ufeff]*")
_YEAR_9999 = 253_370_764_800
_SAVE_THE_REPLY = "save the JSON that Prometheus answers at /api/v1/query or /api/v1/query_range"


class UnusableReply(Exception):
    """A reply that cannot be replayed. The message says what is wrong and how to get a usable one."""


@dataclass(frozen=True)
class TimeSeries:
    labels: Mapping[str, str]
    times: "array[float]"
    values: "array[float]"


def read_series(content: bytes) -> list[TimeSeries]:
    """Take one reply, or several in a row: Prometheus limits how much it gives at once."""
    return [series for document in _documents(content) for series in _series_in(document)]


def _documents(content: bytes) -> Iterator[object]:
    # A series is packed as soon as it is parsed, since a month of points as Python lists would take gigabytes.
    decoder = json.JSONDecoder(object_hook=_pack)
    try:
        text = content.decode(json.detect_encoding(content))
        position = _skip_whitespace(text, 0)
        if position == len(text):
            raise UnusableReply(f"it is empty: {_SAVE_THE_REPLY}")
        while position < len(text):
            document, position = decoder.raw_decode(text, position)
            position = _skip_whitespace(text, position)
            yield document
    except (ValueError, RecursionError) as error:
        raise UnusableReply(f"it is not JSON, or is cut short ({error}): {_SAVE_THE_REPLY}") from error


def _skip_whitespace(text: str, position: int) -> int:
    match = _WHITESPACE.match(text, position)
    return match.end() if match else position


def _pack(entry: dict[str, Any]) -> object:
    labels, points = entry.get("metric"), entry.get("values")
    if not (isinstance(labels, dict) and isinstance(points, list)):
        return entry
    series = TimeSeries({name: str(value) for name, value in labels.items()}, array("d"), array("d"))
    for point in points:
        try:
            time, value = map(float, point if isinstance(point, list) else ())
        except (TypeError, ValueError, OverflowError):
            raise UnusableReply(f"{point!r:.60} is not a [time, value] pair: {_SAVE_THE_REPLY}") from None
        if not 0 <= time < _YEAR_9999:
            raise UnusableReply(f"{time:.0f} is not a time in Unix seconds: {_SAVE_THE_REPLY}")
        # This also drops NaN, which marks a series as stale.
        if 0 <= value < COUNT_LIMIT:
            series.times.append(time)
            series.values.append(value)
    return series


def _series_in(document: object) -> list[TimeSeries]:
    match document:
        case {"status": "error", **rest}:
            cause = f"{rest.get('error', 'no reason given')!s:.300}"
            raise UnusableReply(f"Prometheus answered with an error ({cause}): fix the query and run it again")
        case {"data": dict(data)}:
            return _series_in(data)
        case {"resultType": "vector" | "scalar" | "string"} | [{"value": _}, *_]:
            raise UnusableReply(
                "it holds one instant, not a history: end the query with a range, such as [1d], or ask"
                " /api/v1/query_range"
            )
        case {"result": list(result)}:
            return _series_in(result)
        case list(result) if all(isinstance(series, TimeSeries) for series in result):
            return result
        case TimeSeries():
            return [document]
    raise UnusableReply(f"it holds no matrix of series: {_SAVE_THE_REPLY}")


Series = TimeSeries  # its name in 0.1.0
