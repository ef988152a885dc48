import argparse
import asyncio
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import aiohttp

from dflash_operator.api import reasons
from dflash_operator.api.names import TRIAL_KEY_VARIABLE
from dflash_operator.api.reports import ExitStatus, JobMessage, TrialReport
from dflash_operator.api.spec import MOST_REPLY_TOKENS, Trial
from dflash_operator.cli.argument_types import whole_number
from dflash_operator.cli.plugin.terminal import show
from dflash_operator.cli.reporting import add_output_arguments, leave_message, reporting_faults
from dflash_operator.cli.trial_arguments import (
    PROMPTS_HELP,
    add_floor_arguments,
    chosen_floors,
    chosen_prompts,
    concurrency_levels,
)
from dflash_operator.cli.trial_baseline import engine_url, judged_against, read_report, url_or_file
from dflash_operator.cli.trial_text import as_text
from dflash_operator.engines.registry import DEFAULT_ENGINE, ENGINES
from dflash_operator.guard.counters import Sample
from dflash_operator.guard.floors import Floor
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.probe.prompts import built_in_prompts
from dflash_operator.probe.request_lines import Prompt
from dflash_operator.probe.scrape import scrape
from dflash_operator.probe.trial import TrialRunner

_INVALID = "InvalidTrial"
_SCRAPE_TIMEOUT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description}. Its API key, if it has one, is read from {TRIAL_KEY_VARIABLE}."
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("url", nargs="?", type=engine_url, metavar="URL", help="such as http://localhost:8000")
    goal.add_argument("--list-prompts", action="store_true", help="print the prompts as JSON and send nothing")
    parser.add_argument("--prompts", type=Path, metavar="FILE", help=f"{PROMPTS_HELP}; built-in ones by default")
    parser.add_argument(
        "--prompts-optional", action="store_true", help="if they are unusable, send the built-in ones with no threshold"
    )
    parser.add_argument("--engine", choices=sorted(ENGINES), help="default: detected from its metrics")
    add_floor_arguments(parser)
    parser.add_argument("--expect-speculation", action=argparse.BooleanOptionalAction, help="fail if it drafts nothing")
    parser.add_argument("--under-traffic", action="store_true", help="it has other clients: send only the greedy pass")
    parser.add_argument("--reply-timeout", type=float, default=300, metavar="SECONDS", help="for each 128 tokens")
    _add_pass_arguments(parser)
    add_output_arguments(parser)


def _add_pass_arguments(parser: argparse.ArgumentParser) -> None:
    usual, switch = Trial(), argparse.BooleanOptionalAction
    speed = parser.add_argument_group("speed")
    speed.add_argument(
        "--baseline",
        type=url_or_file,
        metavar="URL_OR_REPORT",
        help="compare with another engine, or with its saved JSON report, and fail if clearly slower",
    )
    speed.add_argument(
        "--concurrency",
        type=concurrency_levels,
        default=usual.concurrency,
        metavar="N,N",
        help=f"the numbers of requests in flight to measure at; default: {','.join(map(str, usual.concurrency))}",
    )
    speed.add_argument(
        "--max-tokens",
        type=whole_number(1, MOST_REPLY_TOKENS),
        default=usual.max_tokens,
        metavar="N",
        help="the longest reply; default: %(default)s",
    )
    replies = parser.add_argument_group("replies")
    replies.add_argument("--check-replies", action=switch, default=True, help="all of the checks; on by default")
    replies.add_argument("--rescore", action=switch, default=True, help="needs prompt_logprobs; on by default")
    replies.add_argument(
        "--tool-call", action=switch, help="whether it has a tool parser; by default, one call is tried"
    )


@reporting_faults
def run(options: argparse.Namespace) -> int:
    floors, headers = chosen_floors(options, _INVALID), _authorization()
    if options.list_prompts:
        prompts = chosen_prompts(options, _INVALID)
        # A Job's log must not hold the user's prompts.
        print(f"{len(prompts)} prompts" if options.termination_log else json.dumps(prompts, indent=2))
        return ExitStatus.FINE
    report, baseline = _with_usable_prompts(options, floors, headers)
    report, comparison = judged_against(report, baseline, min(options.concurrency)) if baseline else (report, [])
    leave_message(options, JobMessage(trial=report))
    if options.output == "json":
        beside = (
            {"baseline": baseline.to_json(), "comparison": [row.to_json() for row in comparison]} if baseline else {}
        )
        print(json.dumps(report.to_json() | beside, indent=2))
    else:
        show(as_text(report, comparison))
    return ExitStatus.FINE if report.passed else ExitStatus.NEGATIVE_VERDICT


def _with_usable_prompts(
    options: argparse.Namespace, floors: tuple[Floor, ...], headers: dict[str, str]
) -> tuple[TrialReport, TrialReport | None]:
    try:
        report, baseline = asyncio.run(_run_trials(options, floors, chosen_prompts(options, _INVALID), headers))
    except FaultError as error:
        if not (options.prompts_optional and error.fault.reason in (_INVALID, reasons.PROMPTS_REFUSED)):
            raise
        trouble = str(error)
    else:
        # A request that no engine can answer must not keep the last fallback from serving.
        if options.check_replies or not (options.prompts_optional and report.reason == reasons.ENGINE_ERROR):
            return report, baseline
        trouble = report.message
    # The thresholds were chosen for the user's prompts.
    print(f"warning: {trouble}. Sending the built-in prompts, with no threshold", file=sys.stderr)
    return asyncio.run(_run_trials(options, (), built_in_prompts(), headers))


async def _run_trials(
    options: argparse.Namespace, floors: tuple[Floor, ...], prompts: Sequence[Prompt], headers: dict[str, str]
) -> tuple[TrialReport, TrialReport | None]:
    """Return the engine's report, and the baseline's."""
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:
        trial = TrialRunner(
            session,
            options.url,
            ENGINES[options.engine or await _detect_engine(session, options.url)].counters,
            floors,
            expect_speculation=options.expect_speculation,
            under_traffic=options.under_traffic,
            reply_timeout=options.reply_timeout,
            say=lambda line: print(line, file=sys.stderr),
            max_tokens=options.max_tokens,
            concurrency=options.concurrency,
            check_replies=options.check_replies,
            rescore=options.rescore,
            tool_call=options.tool_call,
        )
        if isinstance(options.baseline, str):
            baseline: TrialReport | None = await _measure_baseline(trial, options.baseline, prompts)
        else:
            baseline = read_report(options.baseline, _INVALID) if options.baseline else None
        return await trial.run(prompts), baseline


async def _measure_baseline(trial: TrialRunner, url: str, prompts: Sequence[Prompt]) -> TrialReport:
    report = await replace(
        trial,
        url=url,
        counters=ENGINES[await _detect_engine(trial.session, url)].counters,
        floors=(),
        expect_speculation=False,
        check_replies=False,
        say=lambda line: trial.say(f"baseline: {line}"),
    ).run(prompts)
    if not report.levels:
        cause = report.findings[-1].message if report.findings else report.message
        raise FaultError("BaselineNotMeasured", f"the baseline at {url} gave no step times: {cause}")
    return report


async def _detect_engine(session: aiohttp.ClientSession, url: str) -> str:
    """Identify the engine by its metrics. If they cannot be read, the trial will report why."""
    for name, engine in ENGINES.items():
        if isinstance(await scrape(session, url, engine.counters, _SCRAPE_TIMEOUT), Sample):
            return name
    return DEFAULT_ENGINE


def _authorization() -> dict[str, str]:
    key = os.environ.get(TRIAL_KEY_VARIABLE, "")
    if not key.isprintable():
        raise InputError(_INVALID, "the API key holds a line break, which no client can send: store it with echo -n")
    return {"Authorization": f"Bearer {key}"} if key else {}
