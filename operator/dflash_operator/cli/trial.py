import argparse
import asyncio
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from dflash_operator.api import reasons
from dflash_operator.api.names import TRIAL_KEY_VARIABLE
from dflash_operator.api.reports import ExitStatus, JobMessage, TrialReport
from dflash_operator.cli.reporting import add_output_arguments, leave_message, reporting_faults
from dflash_operator.cli.trial_arguments import add_floor_arguments, chosen_floors, chosen_prompts
from dflash_operator.engines.registry import DEFAULT_ENGINE, ENGINES
from dflash_operator.guard.counters import Sample
from dflash_operator.guard.floors import Floor
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.probe.prompts import built_in_prompts
from dflash_operator.probe.scrape import scrape
from dflash_operator.probe.trial import TrialRunner

_INVALID = "InvalidTrial"
_BAR_WIDTH = 40
_SCRAPE_TIMEOUT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description}. Its API key, if it has one, is read from {TRIAL_KEY_VARIABLE}."
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("url", nargs="?", type=_engine_url, metavar="URL", help="such as http://localhost:8000")
    goal.add_argument("--list-prompts", action="store_true", help="print the prompts as JSON and send nothing")
    parser.add_argument("--prompts", type=Path, metavar="FILE", help="one prompt a line; built-in ones by default")
    parser.add_argument(
        "--prompts-optional", action="store_true", help="if they are unusable, send the built-in ones with no threshold"
    )
    parser.add_argument("--engine", choices=sorted(ENGINES), help="default: detected from its metrics")
    add_floor_arguments(parser)
    parser.add_argument("--expect-speculation", action=argparse.BooleanOptionalAction, help="fail if it drafts nothing")
    parser.add_argument("--under-traffic", action="store_true", help="other clients use the engine during the trial")
    parser.add_argument("--reply-timeout", type=float, default=300, metavar="SECONDS", help="for each prompt")
    add_output_arguments(parser)


@reporting_faults
def run(options: argparse.Namespace) -> int:
    floors, headers = chosen_floors(options, _INVALID), _authorization()
    if options.list_prompts:
        print(json.dumps(chosen_prompts(options, _INVALID), indent=2))
        return ExitStatus.FINE
    try:
        report = asyncio.run(_run_trial(options, floors, chosen_prompts(options, _INVALID), headers))
    except FaultError as error:
        if not (options.prompts_optional and error.fault.reason in (_INVALID, reasons.PROMPTS_REFUSED)):
            raise
        # The thresholds were chosen for the user's prompts.
        print(f"warning: {error}. Sending the built-in prompts, with no threshold", file=sys.stderr)
        report = asyncio.run(_run_trial(options, (), built_in_prompts(), headers))
    leave_message(options, JobMessage(trial=report))
    print(json.dumps(report.to_json(), indent=2) if options.output == "json" else _as_text(report))
    return ExitStatus.FINE if report.passed else ExitStatus.NEGATIVE_VERDICT


async def _run_trial(
    options: argparse.Namespace, floors: tuple[Floor, ...], prompts: list[str], headers: dict[str, str]
) -> TrialReport:
    async with aiohttp.ClientSession(headers=headers) as session:
        trial = TrialRunner(
            session,
            options.url,
            ENGINES[options.engine or await _detect_engine(session, options.url)].counters,
            floors,
            expect_speculation=options.expect_speculation,
            under_traffic=options.under_traffic,
            reply_timeout=options.reply_timeout,
            say=lambda line: print(line, file=sys.stderr),
        )
        return await trial.run(prompts)


async def _detect_engine(session: aiohttp.ClientSession, url: str) -> str:
    """Identify the engine by its metrics. If they cannot be read, the trial will report why."""
    for name, engine in ENGINES.items():
        if isinstance(await scrape(session, url, engine.counters, _SCRAPE_TIMEOUT), Sample):
            return name
    return DEFAULT_ENGINE


def _engine_url(text: str) -> str:
    """Normalise the URL. A bare host:port and the /v1 address of OpenAI clients are accepted too."""
    url = urlsplit(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or "@" in url.netloc:
        raise argparse.ArgumentTypeError("write the engine's address, such as http://localhost:8000, with no login")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/v1')}"


def _authorization() -> dict[str, str]:
    key = os.environ.get(TRIAL_KEY_VARIABLE, "")
    if not key.isprintable():
        raise InputError(_INVALID, "the API key holds a line break, which no client can send: store it with echo -n")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _as_text(report: TrialReport) -> str:
    lines = [f"{'passed' if report.passed else 'failed'}: {report.message}"]
    if report.tokens_per_second is not None:
        lines.append(f"{report.tokens_per_second:g} tokens/s on a single stream, over {report.requests} prompts")
    if report.acceptance and report.acceptance.per_position:
        lines.append("accepted by position:")
        for position, share in enumerate(report.acceptance.per_position, 1):
            lines.append(f"{position:4} {share:4.0%} {'#' * round(share * _BAR_WIDTH)}".rstrip())
    return "\n".join(lines)
