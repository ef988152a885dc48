"""A tuning's report, as text."""

import textwrap

import yaml

from dflash_operator.tune.report import Row, TuneReport
from dflash_operator.tune.tuning import spell_count

_COLUMNS = "{:>6}  {:>6}  {:>8}  {:>8}  {}"


def as_text(report: TuneReport, resource: str | None) -> str:
    prompts = f"{report.prompts} prompt{'s' * (report.prompts != 1)}"
    lines = [
        f"{report.method}, {prompts}, concurrency {report.concurrency}, {report.starts} engine starts",
        "",
        _COLUMNS.format("TOKENS", "LENGTH", "TOKENS/S", "SPEED-UP", "SOURCE"),
        *(_line(report, row) for row in report.rows),
        "",
        _verdict(report),
        *report.notes,
        *(f"With {spell_count(row.num_speculative_tokens)}, {row.failure}" for row in report.rows if row.failure),
        "",
    ]
    if resource and report.fastest == report.current:
        return "\n".join([*lines, f"The manifest of {resource} needs no change."])
    change = textwrap.indent(yaml.safe_dump(report.patch).rstrip(), "  ")
    return "\n".join([*lines, f"Write this in the manifest{f' of {resource}' if resource else ''}:", change])


def _line(report: TuneReport, row: Row) -> str:
    tokens = row.num_speculative_tokens
    about = "~" if row.source == "predicted" else ""
    figures = (
        [f"{about}{row.length:.2f}", f"{about}{row.tokens_per_second:.1f}", f"{about}{row.speedup:.2f}"]
        if row.length
        else ["-"] * 3
    )
    remarks = (
        row.source,
        f"{min(row.rounds):.1f} to {max(row.rounds):.1f}" if row.rounds and len(row.rounds) > 1 else "",
        "current" if tokens == report.current else "",
        "fastest" if tokens == report.fastest else "",
    )
    return _COLUMNS.format(tokens or "none", *figures, ", ".join(filter(None, remarks)))


def _verdict(report: TuneReport) -> str:
    if report.speculation_wins:
        speedup = report.rows[report.fastest].speedup
        return f"Fastest: {spell_count(report.fastest)}, at {speedup:.2f} times the speed of no speculation."
    best = max((row for row in report.rows[1:] if row.source == "measured"), key=lambda row: row.speedup or 0)
    return (
        f"Fastest: no speculation. With these prompts at this concurrency, {report.method} reaches at best"
        f" {best.speedup:.2f} times that speed, with {spell_count(best.num_speculative_tokens)}."
    )
