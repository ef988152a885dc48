"""Measures the time of a decoding step with a given number of requests in flight."""

import bisect
import itertools
import statistics
from collections.abc import Sequence

from dflash_operator.api.reports import SpeedLevel
from dflash_operator.probe.passes import Pass, Question, Sender
from dflash_operator.probe.stream import Reply

WAVES = 3
"""The fewest measurements with a median that one slow start cannot move."""

# No engine is this fast. Chunks that arrive so close together were held back on the way.
_SHORTEST_STEP_SECONDS = 2e-5


async def measure_level(sender: Sender, questions: Sequence[Question], concurrency: int) -> SpeedLevel | None:
    """Send waves of requests that start together, so that no prompt is read while they decode."""
    queue, passes = itertools.cycle(questions), []
    for number in range(1, WAVES + 1):
        title = f"speed pass {number} of {WAVES} at concurrency {concurrency}"
        passes.append(await sender.send(title, list(itertools.islice(queue, concurrency)), concurrency))
    return level_of(concurrency, [each.replies for each in passes], sum(passes[1:], passes[0]))


def level_of(concurrency: int, waves: Sequence[Sequence[Reply]], whole: Pass) -> SpeedLevel | None:
    """Return None if the replies were too short to time, or were not streamed as they were written."""
    times = [seconds for seconds in map(_seconds_between_chunks, waves) if seconds > _SHORTEST_STEP_SECONDS]
    # A reply's first token comes from reading the prompt.
    tokens = sum(max(0, reply.tokens - 1) for reply in whole.replies)
    passes = whole.gained.passes_for(tokens)
    if len(times) < 2 or not (tokens and passes > 0):
        return None
    chunks_a_pass = sum(max(0, reply.steps - 1) for reply in whole.replies) / passes
    low, median, high = statistics.quantiles(times)
    return SpeedLevel(
        concurrency=concurrency,
        step_milliseconds=float(f"{1000 * median * chunks_a_pass:.4g}"),
        length=round(tokens / passes, 3),
        draft_tokens=round(whole.gained.draft_tokens / passes, 2),
        noise=round((high - low) / 2 / median, 3),
    )


def _seconds_between_chunks(wave: Sequence[Reply]) -> float:
    """Return the mean pause while the most streams were decoding at once, or 0 if there is none."""
    streams = [reply.step_times for reply in wave if len(reply.step_times) > 1]
    starts, ends = sorted(times[0] for times in streams), sorted(times[-1] for times in streams)
    pauses: dict[int, list[float]] = {}
    for before, after in itertools.chain.from_iterable(map(itertools.pairwise, streams)):
        middle = (before + after) / 2
        decoding = bisect.bisect_right(starts, middle) - bisect.bisect_left(ends, middle)
        pauses.setdefault(decoding, []).append(after - before)
    if not pauses:
        return 0
    # If the engine has no room for them all, each stream gets only its share of the passes.
    return statistics.fmean(pauses[max(pauses)]) * len(streams) / max(pauses)
