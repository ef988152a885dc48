"""The --baseline of dflashctl trial: another engine, or a report that was saved from one."""

import argparse
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

from dflash_operator.api import reasons
from dflash_operator.api.reports import Finding, SpeedComparison, TrialReport
from dflash_operator.guard.speedup import compare, slowdown_at_the_lowest, slowdown_under_load
from dflash_operator.models.faults import InputError

_MOST_REPORT_BYTES = 2**20
_HOW_TO_SAVE = "save one with `dflashctl trial URL -o json`"
_NOT_COMPARED = Finding(
    code="SpeedNotCompared",
    severity="warning",
    message="The baseline answered other prompts, or had another --max-tokens or --concurrency.",
    fix="Give both trials the same options, on engines with the same context length.",
)


def engine_url(text: str) -> str:
    """Normalise the URL. A bare host:port and the /v1 address of OpenAI clients are accepted too."""
    url = urlsplit(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or "@" in url.netloc:
        raise argparse.ArgumentTypeError("write the engine's address, such as http://localhost:8000, with no login")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/v1')}"


def url_or_file(text: str) -> str | Path:
    return engine_url(text) if re.search(r"://|:[0-9]+(/|$)", text) else Path(text)


def read_report(path: Path, fault_reason: str) -> TrialReport:
    try:
        with path.open("rb") as file:
            report = TrialReport.model_validate(json.loads(file.read(_MOST_REPORT_BYTES)))
    except OSError as error:
        message = f"cannot read the baseline {path}: {error.strerror}. Give an engine's URL, or {_HOW_TO_SAVE}"
        raise InputError(fault_reason, message) from None
    except (ValueError, RecursionError):
        raise InputError(fault_reason, f"the baseline {path} is not a trial's report: {_HOW_TO_SAVE}") from None
    if not report.levels:
        raise InputError(fault_reason, f"the baseline {path} has no step times: {_HOW_TO_SAVE}, on an idle engine")
    return report


def judged_against(
    report: TrialReport, baseline: TrialReport, lowest: int
) -> tuple[TrialReport, list[SpeedComparison]]:
    rows = compare(report.levels, baseline.levels) if report.prompts_digest == baseline.prompts_digest else []
    finding = _NOT_COMPARED if report.levels and not rows else slowdown_under_load(rows, lowest)
    report = report.replace(findings=[*report.findings, *filter(None, [finding])])
    if report.passed and (slowdown := slowdown_at_the_lowest(rows, lowest)):
        report = report.replace(passed=False, reason=reasons.SLOWER_THAN_BASELINE, message=slowdown)
    return report, rows
