"""What a search found, and what to do about it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from dflash_operator.api.model import Json, Model
from dflash_operator.api.spec import ScheduleEntry
from dflash_operator.guard.floors import Floor, is_missed
from dflash_operator.tune.schedule import schedule_of
from dflash_operator.tune.search import CountSearch
from dflash_operator.tune.tuning import spell_count

_NOISY_SPREAD = 0.1


class Row(Model):
    num_speculative_tokens: int
    """0 is no speculation."""
    source: Literal["measured", "predicted", "failed", "untried"]
    length: float | None = None
    tokens_per_second: float | None = None
    speedup: float | None = None
    """Over no speculation."""
    rounds: list[float] | None = None
    """The tokens a second in each round, of which tokens_per_second is the median."""
    failure: str | None = None


class Level(Model):
    concurrency: int
    rows: list[Row]
    fastest: int


class TuneReport(Model):
    """The fields up to `notes` are for the lowest concurrency."""

    method: str
    concurrency: int
    prompts: int
    starts: int
    rows: list[Row]
    fastest: int
    """The fastest token count among those measured, never a predicted one."""
    speculation_wins: bool
    current: int
    """The count that the setup has now, written or by default."""
    patch: Json
    """A merge patch for the resource."""
    notes: list[str]
    levels: list[Level] = []
    tokens_by_concurrency: list[ScheduleEntry] | None = None
    """Absent if one count suits every level."""
    schedule_patch: Json | None = None
    """A merge patch with that schedule. Absent if the engine has no schedules."""


def report_of(
    search: CountSearch, *, method: str, current: int, concurrency: int, prompts: int, floors: Sequence[Floor]
) -> TuneReport:
    fastest = search.fastest
    return TuneReport(
        method=method,
        concurrency=concurrency,
        prompts=prompts,
        starts=search.starts,
        rows=_rows(search),
        fastest=fastest,
        speculation_wins=fastest > 0,
        current=current,
        patch={"spec": {"speculation": _speculation(method, fastest)}},
        notes=[*_doubts(search), *_missed_floors(search, floors)],
    )


def with_levels(
    report: TuneReport, searches: Mapping[int, CountSearch], *, can_schedule: bool, has_schedule: bool
) -> TuneReport:
    """Add the figures at every concurrency, and the schedule that they call for."""
    levels = [
        Level(concurrency=level, rows=_rows(search), fastest=search.fastest)
        for level, search in sorted(searches.items())
    ]
    one_count, schedule = report.patch["spec"]["speculation"], schedule_of(searches)
    report = report.replace(levels=levels, tokens_by_concurrency=schedule)
    if has_schedule:
        report = report.replace(patch={"spec": {"speculation": one_count | {"tokensByConcurrency": None}}})
    if schedule and can_schedule:
        entries = [entry.to_json() for entry in schedule]
        return report.replace(schedule_patch={"spec": {"speculation": one_count | {"tokensByConcurrency": entries}}})
    no_schedule = "Fewer tokens are faster under load, but this engine has no schedule: tune at your usual concurrency."
    return report.replace(notes=[*report.notes, no_schedule]) if schedule else report


def _speculation(method: str, tokens: int) -> Json:
    return {"method": method, "numSpeculativeTokens": tokens} if tokens else {"method": "none"}


def _rows(search: CountSearch) -> list[Row]:
    return [_row(search, tokens) for tokens in range(search.most + 1)]


def _row(search: CountSearch, tokens: int) -> Row:
    run = search.runs.get(tokens)
    if tokens in search.failures:
        return Row(num_speculative_tokens=tokens, source="failed", failure=search.failures[tokens])
    if not (figures := run or search.predict(tokens)):
        return Row(num_speculative_tokens=tokens, source="untried")
    return Row(
        num_speculative_tokens=tokens,
        source="measured" if run else "predicted",
        length=round(figures.length, 2),
        tokens_per_second=round(figures.speed, 1),
        speedup=round(figures.speed / search.runs[0].speed, 2),
        rounds=[round(speed, 1) for speed in run.speeds] if run else None,
    )


def _doubts(search: CountSearch) -> Iterator[str]:
    fastest, runs = search.fastest, sorted(search.runs.items())
    slowest_round = min(search.runs[fastest].speeds)
    if close := [spell_count(tokens) for tokens, run in runs if tokens != fastest and max(run.speeds) >= slowest_round]:
        yield f"Within the noise of the fastest: {', '.join(close)}."
    if (spread := max((max(run.speeds) - min(run.speeds)) / run.speed for _, run in runs)) > _NOISY_SPREAD:
        yield f"The rounds of one start differ by up to {spread:.0%}: use a quiet machine, or raise --rounds."
    if idle := [spell_count(tokens) for tokens, run in runs if tokens and not run.acceptance]:
        yield f"The engine's counters show no drafts with {', '.join(idle)}."


def _missed_floors(search: CountSearch, floors: Sequence[Floor]) -> Iterator[str]:
    if acceptance := search.runs[search.fastest].acceptance:
        for floor in floors:
            if is_missed(floor, acceptance):
                yield (
                    f"At the fastest count, {floor.describe_miss(acceptance)}, so the operator would reject it:"
                    " lower that threshold under spec.guard as well."
                )
