import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from dflash_operator.api import reasons
from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.text import harmless
from dflash_operator.cli.reporting import add_output_arguments, reporting_faults
from dflash_operator.cli.trial_arguments import add_floor_arguments, chosen_floors
from dflash_operator.engines.registry import DEFAULT_ENGINE, ENGINES
from dflash_operator.guard.counters import Counters
from dflash_operator.guard.evidence import Breach
from dflash_operator.guard.hangs import Hang
from dflash_operator.guard.history import PodHistory, rounds
from dflash_operator.guard.replay import Replay, replay
from dflash_operator.models.faults import InputError
from dflash_operator.probe.prometheus_pods import has_counters, pod_histories
from dflash_operator.probe.prometheus_reply import TimeSeries, UnusableReply, read_series

_MOST_LINES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="Prometheus's JSON reply with the raw counters; - is stdin")
    add_floor_arguments(parser)
    parser.add_argument("--engine", choices=sorted(ENGINES), help="default: the one whose counters the reply has")
    parser.add_argument("--may-not-draft", action="store_true", help="the method skips drafts at times, as ngram does")
    add_output_arguments(parser, runs_as_job=False)


@reporting_faults
def run(options: argparse.Namespace) -> int:
    floors = chosen_floors(options, "InvalidFloor")
    try:
        series = read_series(_read(options.file))
        pods = pod_histories(series, ENGINES[options.engine or _engine_of(series)].counters)
    except UnusableReply as error:
        source = "standard input" if options.file == "-" else options.file
        raise InputError("UnusableReply", f"cannot replay {source}: {error}") from None
    result = replay(rounds(pods), floors, always_drafts=not options.may_not_draft)
    print(json.dumps(_as_json(result, pods), indent=2) if options.output == "json" else _as_text(result, pods))
    has_failed = result.breaches or result.hangs or any(breach.engine for _, breach in result.bad_pods)
    return ExitStatus.NEGATIVE_VERDICT if has_failed else ExitStatus.FINE


def _read(file: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise UnusableReply(f"{error.strerror}: give the file in which you saved Prometheus's reply") from error


def _engine_of(series: Sequence[TimeSeries]) -> str:
    found = [name for name, engine in ENGINES.items() if has_counters(series, engine.counters)]
    if len(found) > 1:
        raise UnusableReply(f"it has counters of {' and '.join(found)}: choose one with --engine")
    return found[0] if found else DEFAULT_ENGINE


def _period(pods: Mapping[str, PodHistory]) -> tuple[float, float]:
    return min(pod.times[0] for pod in pods.values()), max(pod.times[-1] for pod in pods.values())


def _as_json(result: Replay, pods: Mapping[str, PodHistory]) -> Json:
    start, end = _period(pods)
    return {
        "breaches": [_breach_as_json(breach) for breach in result.breaches],
        "badPods": [{"pod": name, **_breach_as_json(breach)} for name, breach in result.bad_pods],
        "hangs": [{"pod": name, **_hang_as_json(hang)} for name, hang in result.hangs],
        "start": _seconds(start),
        "end": _seconds(end),
        "pods": sorted(pods),
        "overall": _figures(result.total),
        "lowest": result.lowest and {"time": _seconds(result.lowest.end), **_figures(result.lowest.counters)},
    }


def _breach_as_json(breach: Breach) -> Json:
    return {
        "time": _seconds(breach.at),
        "reason": breach.reason,
        "message": breach.summary,
        "requests": breach.requests,
        "length": round(breach.acceptance.length, 2),
        "rate": round(breach.acceptance.rate, 3),
    } | _engine_as_json(breach.engine)


def _hang_as_json(hang: Hang) -> Json:
    found = {"time": _seconds(hang.at), "reason": reasons.ENGINE_HUNG, "message": hang.summary}
    return found | _engine_as_json(hang.engine)


def _engine_as_json(engine: str | None) -> Json:
    return {} if engine is None else {"engine": engine}


def _figures(counters: Counters) -> Json:
    return {
        "requests": int(counters.requests),
        "length": round(counters.length, 2) if counters.has_drafts else None,
        "rate": round(counters.rate, 3) if counters.has_drafts else None,
    }


def _seconds(time: float) -> float:
    return int(time) if time.is_integer() else time


def _as_text(result: Replay, pods: Mapping[str, PodHistory]) -> str:
    start, end = _period(pods)
    lines = [f"{_count(len(pods), 'pod', 'pods')}, {_date(start)} to {_date(end)}", f"overall: {_words(result.total)}"]
    if result.lowest:
        lines.append(f"lowest:  {_words(result.lowest.counters)}, ending {_date(result.lowest.end)}")
    if result.bad_pods:
        lines.append(f"{_count(len(result.bad_pods), 'pod', 'pods')} drafted badly beside sound ones:")
        lines += _listed([f"{_date(breach.at)}  {name}: {breach.summary}" for name, breach in result.bad_pods])
    if result.hangs:
        lines.append(f"{_count(len(result.hangs), 'hang', 'hangs')}:")
        lines += _listed([f"{_date(hang.at)}  {name}: {hang.summary}" for name, hang in result.hangs])
    lines.append(f"{_count(len(result.breaches), 'breach', 'breaches')}:" if result.breaches else "no breach")
    lines += _listed([f"{_date(b.at)}  over {_basis(b)}, {b.summary}" for b in result.breaches])
    return "\n".join(map(harmless, lines))


def _basis(breach: Breach) -> str:
    return breach.basis or f"{breach.requests:,} requests"


def _words(counters: Counters) -> str:
    requests = _count(int(counters.requests), "request", "requests")
    if not counters.has_drafts:
        return f"{requests} and no drafts, so nothing to judge"
    return f"length {counters.length:.2f}, rate {counters.rate:.1%}, over {requests}"


def _listed(lines: list[str]) -> list[str]:
    rest = [f"and {len(lines) - _MOST_LINES:,} more, which -o json lists"] if len(lines) > _MOST_LINES else []
    return [f"  {line}" for line in (*lines[:_MOST_LINES], *rest)]


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _date(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"
