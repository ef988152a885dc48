"""A resource's revisions, for people: their figures side by side, and what happened in order."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain

from dflash_operator.api.status import HistoryEntry
from dflash_operator.cli.plugin.status_text import acceptance_cells
from dflash_operator.cli.plugin.terminal import age, figure, moment, paragraph, short, table

ACTIONS = {"promote": "promote", "abort": "abort", "rollback": "roll back", "restart": "restart"}

_COLUMNS = ("REVISION", "OUTCOME", "METHOD", "TARGET", "DRAFTER", "RATE", "LENGTH", "TOKENS/S", "AGE")


def recount(history: Sequence[HistoryEntry]) -> list[str]:
    oldest_first = history[::-1]
    # A revision that was gone back to has moved up the list.
    entries = sorted(oldest_first, key=lambda entry: entry.created_at)
    lines = [*table([_COLUMNS, *map(_row, entries)]), ""]
    events = chain.from_iterable(map(_events, entries, [None, *entries]))
    for time, summary, details in sorted(events, key=lambda event: event[0]):
        lines += [f"{moment(time)}  {summary}", *paragraph(details, indent="    ")]
    return lines


def _row(entry: HistoryEntry) -> tuple[str, ...]:
    makeup = entry.method, short(entry.target_commit), short(entry.drafter_commit)
    figures = *acceptance_cells(entry.acceptance), figure(entry.tokens_per_second, ".1f")
    return entry.revision, entry.outcome, *makeup, *figures, age(entry.created_at)


def _events(entry: HistoryEntry, earlier: HistoryEntry | None) -> Iterator[tuple[datetime, str, str]]:
    origin = " from a new checkpoint" if entry.followed else ""
    yield entry.created_at, f"{entry.revision} was made{origin}, with {_news(entry, earlier)}.", ""
    for answer in entry.requests or ():
        verdict = "accepted" if answer.accepted else "refused"
        summary = f"{entry.revision} got a request to {ACTIONS[answer.request]}, which was {verdict}."
        yield answer.at, summary, answer.message
    if entry.promoted_at:
        speedup = f", at {entry.speedup:.2f} times the speed of no speculation" if entry.speedup else ""
        yield entry.promoted_at, f"{entry.revision} passed its trial and went into service{speedup}.", ""
    if entry.message:
        rejected_at = entry.rejected_at or entry.promoted_at or entry.created_at
        yield rejected_at, f"{entry.revision} was rejected ({entry.reason}).", entry.message


def _news(entry: HistoryEntry, earlier: HistoryEntry | None) -> str:
    before = _makeup(earlier) if earlier else []
    return ", ".join(part for part in _makeup(entry) if part not in before) or "other settings"


def _makeup(entry: HistoryEntry) -> list[str]:
    drafter = [f"drafter {short(entry.drafter_commit)}"] if entry.drafter_commit else []
    return [f"method {entry.method}", f"target {short(entry.target_commit)}", *drafter]
