"""Runs the guard over recorded counters, and gathers the figures that help to choose a threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dflash_operator.guard.counters import Counters, Sample
from dflash_operator.guard.evidence import Breach
from dflash_operator.guard.floors import Floor
from dflash_operator.guard.hangs import Hang
from dflash_operator.guard.history import Round
from dflash_operator.guard.watch import Watch

STRETCH_REQUESTS = 100


@dataclass(frozen=True)
class Period:
    counters: Counters
    end: float


@dataclass
class Replay:
    breaches: list[Breach] = field(default_factory=list)
    bad_pods: list[tuple[str, Breach]] = field(default_factory=list)
    total: Counters = field(default_factory=Counters)
    lowest: Period | None = None
    """The period with the lowest acceptance. Each period has at least STRETCH_REQUESTS requests."""
    hangs: list[tuple[str, Hang]] = field(default_factory=list)


def replay(rounds: Iterable[Round], floors: Sequence[Floor], *, always_drafts: bool = True) -> Replay:
    watch, result = Watch(floors, always_drafts=always_drafts), Replay()
    named: dict[str, Breach] = {}
    hung: dict[str, Hang] = {}
    last: dict[str, Sample] = {}
    stretch = Counters()
    for now, scrapes in rounds:
        if breach := watch.record(scrapes, now):
            result.breaches.append(breach)
        already, named = named, watch.bad_pods
        result.bad_pods += [(name, breach) for name, breach in named.items() if name not in already]
        were_hung, hung = hung, watch.hung_pods
        result.hangs += [(name, hang) for name, hang in hung.items() if name not in were_hung]
        for name, sample in scrapes.items():
            if isinstance(sample, Sample) and sample is not last.get(name):
                stretch += sample.since(last.get(name, sample)) or Counters()
                last[name] = sample
        if stretch.requests >= STRETCH_REQUESTS and stretch.has_drafts:
            if result.lowest is None or stretch.length < result.lowest.counters.length:
                result.lowest = Period(stretch, now)
            result.total, stretch = result.total + stretch, Counters()
    result.total += stretch
    return result


Stretch = Period  # its name in 0.1.0
