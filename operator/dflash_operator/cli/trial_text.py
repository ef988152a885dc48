"""A trial's report, as text."""

from collections.abc import Iterator, Sequence

from dflash_operator.api.reports import SpeedComparison, TrialReport
from dflash_operator.cli.plugin.terminal import table

COMPARISON_COLUMNS = ["BASELINE", "SPEED-UP", "BREAK-EVEN LENGTH"]

_BAR_WIDTH = 40


def as_text(report: TrialReport, comparison: Sequence[SpeedComparison]) -> Iterator[str]:
    yield f"{'passed' if report.passed else 'failed'}: {report.message}"
    if report.tokens_per_second is not None:
        yield f"{report.tokens_per_second:g} tokens/s on a single stream, over {report.requests} prompts"
    if report.acceptance and report.acceptance.per_position:
        yield "accepted by position:"
        for position, share in enumerate(report.acceptance.per_position, 1):
            yield f"{position:4} {share:4.0%} {'#' * round(share * _BAR_WIDTH)}"
    if report.rescored_tokens:
        yield f"{report.rescored_tokens} tokens of its replies were re-scored"
    if report.levels:
        yield f"decoding, in each stream (the first token takes {report.first_token_seconds:g} s):"
        yield from (f"  {line}" for line in table(_speed_rows(report, comparison)))
    for finding in report.findings:
        yield f"{finding.severity} {finding.code}: {finding.message} {finding.fix}"


def comparison_cells(row: SpeedComparison) -> list[str]:
    return [f"{row.baseline_tokens_per_second:.1f}", f"{row.speedup:.2f}", f"{row.break_even_length:.2f}"]


def _speed_rows(report: TrialReport, comparison: Sequence[SpeedComparison]) -> list[list[str]]:
    compared = {row.concurrency: row for row in comparison}
    rows = [["CONCURRENCY", "STEP", "LENGTH", "TOKENS/S", *(COMPARISON_COLUMNS if compared else ()), "NOISE"]]
    for level in report.levels:
        row = compared.get(level.concurrency)
        own = [f"{level.step_milliseconds:.1f} ms", f"{level.length:.2f}", f"{level.tokens_per_second:.1f}"]
        beside = comparison_cells(row) if row else ["-"] * len(COMPARISON_COLUMNS) * bool(compared)
        rows.append([str(level.concurrency), *own, *beside, f"{(row or level).noise:.0%}"])
    return rows
