"""The canaries that are tried, and what should become of each."""

from dataclasses import dataclass
from enum import Enum

from benchmarks.canary.engine import Build
from benchmarks.canary.run import SOUND, Conditions, Runaway


class Goal(Enum):
    """The least and the most of the runs that may end in rejection."""

    REJECT = 0.95, 1.0
    PROMOTE = 0.0, 0.01
    EITHER = 0.0, 1.0


@dataclass(frozen=True)
class Case:
    name: str
    goal: Goal
    conditions: Conditions


_WORSE, _SLOWER = Build(length=0.75), Build(step=1.25)
_NGRAM = Build(length=0.6, step=0.5, drafting=0.4)
_PLAIN = Build(length=1 / SOUND, step=0.6, drafting=0)
_SGLANG = Build(is_sglang=True)
_STEEP = Build(slowing=0.1)

MAIN = (
    Case("Length 25 % lower", Goal.REJECT, Conditions(_WORSE)),
    Case("Equal", Goal.PROMOTE, Conditions()),
)
OTHERS = (
    Case("Length 25 % higher", Goal.PROMOTE, Conditions(Build(length=1.25))),
    Case("Length 10 % lower", Goal.EITHER, Conditions(Build(length=0.9))),
    Case("Length 13 % lower, the edge", Goal.EITHER, Conditions(Build(length=0.87))),
    Case("Collapsed to 1.16", Goal.REJECT, Conditions(Build(length=1.16 / SOUND))),
    Case("Steps 25 % longer", Goal.REJECT, Conditions(_SLOWER)),
    Case("Steps twice as long", Goal.REJECT, Conditions(Build(step=2))),
    Case("Length and steps both 30 % up", Goal.PROMOTE, Conditions(Build(length=1.3, step=1.3))),
    Case("Equal; the workload turns hard", Goal.PROMOTE, Conditions(turns_to=1.6)),
    Case("Equal; the workload turns easy", Goal.PROMOTE, Conditions(turns_to=7)),
    Case("25 % lower; the workload turns easy", Goal.REJECT, Conditions(_WORSE, turns_to=7)),
    Case("Equal; a quarter of a pod's load", Goal.PROMOTE, Conditions(_STEEP, _STEEP, canary_weight=0.25)),
    Case("Equal; four times a pod's load", Goal.PROMOTE, Conditions(canary_weight=4)),
    Case("Steps 25 % longer; a quarter of a pod's load", Goal.EITHER, Conditions(_SLOWER, canary_weight=0.25)),
    Case("Equal; a runaway of length 1 on the canary", Goal.PROMOTE, Conditions(runaway=Runaway(True, 1.02))),
    Case("Equal; a runaway of length 12 on a stable pod", Goal.PROMOTE, Conditions(runaway=Runaway(False, 12))),
    Case("25 % lower; a runaway of length 12 on it", Goal.REJECT, Conditions(_WORSE, runaway=Runaway(True, 12))),
    Case("Equal; 30 health checks a minute", Goal.PROMOTE, Conditions(health_checks=30)),
    Case("25 % lower; 30 health checks a minute", Goal.REJECT, Conditions(_WORSE, health_checks=30)),
    Case("Equal; pods restart or are replaced", Goal.PROMOTE, Conditions(upsets_an_hour=4)),
    Case("25 % lower; pods restart or are replaced", Goal.REJECT, Conditions(_WORSE, upsets_an_hour=4)),
    Case("ngram: 40 % shorter, 20 % faster", Goal.PROMOTE, Conditions(_NGRAM, compares_length=False)),
    Case("Speculation, beside none", Goal.PROMOTE, Conditions(stable=_PLAIN, compares_length=False)),
    Case("No speculation, beside it", Goal.REJECT, Conditions(_PLAIN, compares_length=False)),
    Case("Equal, beside SGLang", Goal.PROMOTE, Conditions(stable=_SGLANG, compares_length=False)),
    Case("Equal, on SGLang with health checks", Goal.PROMOTE, Conditions(_SGLANG, _SGLANG, health_checks=30)),
    Case(
        "25 % lower, on SGLang with health checks",
        Goal.REJECT,
        Conditions(Build(length=0.75, is_sglang=True), _SGLANG, health_checks=30),
    ),
)
FIXED_CLIENTS = (
    Case("Equal; 8 clients, and 1 on a stable pod", Goal.PROMOTE, Conditions(_STEEP, _STEEP, clients=(8, 1))),
    Case("Equal; 1 client, and 8 on a stable pod", Goal.PROMOTE, Conditions(_STEEP, _STEEP, clients=(1, 8))),
    Case("25 % lower; 4 clients on each pod", Goal.REJECT, Conditions(_WORSE, clients=(4, 4))),
    Case("Steps 25 % longer; 4 clients on each pod", Goal.REJECT, Conditions(_SLOWER, clients=(4, 4))),
)
