"""A rule is a function from facts to (message, fix) pairs. Its docstring is its entry in the manual."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

from dflash_operator.api.reports import Finding, Severity
from dflash_operator.models.documents import compact
from dflash_operator.models.drafter import DrafterModel
from dflash_operator.models.faults import printable
from dflash_operator.preflight.facts import Facts

Found = Iterator[tuple[str, str]]

MOST_NAMED = 4
_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class PreflightRule:
    code: str
    severity: Severity
    summary: str
    look: Callable[[Facts], Iterable[tuple[str, str]]]

    def findings(self, facts: Facts) -> Iterator[Finding]:
        for message, fix in self.look(facts):
            message, fix = (printable(_clipped(text, _LONGEST_TEXT)) for text in (message, fix))
            yield Finding(code=self.code, severity=self.severity, message=message, fix=fix)


def rule(code: str, severity: Severity) -> Callable[[Callable[[Facts], Found]], PreflightRule]:
    return lambda check: PreflightRule(code, severity, _summary(check), check)


def drafter_rule(code: str, severity: Severity) -> Callable[[Callable[[Facts, DrafterModel], Found]], PreflightRule]:
    """Declare a rule that runs only if there is a drafter with a config."""

    def make(check: Callable[[Facts, DrafterModel], Found]) -> PreflightRule:
        return PreflightRule(
            code, severity, _summary(check), lambda f: check(f, f.drafter) if f.drafter and f.drafter.has_config else ()
        )

    return make


def rules_of(subject: ModuleType) -> list[PreflightRule]:
    return [value for value in vars(subject).values() if isinstance(value, PreflightRule)]


def findings_of(subjects: Iterable[ModuleType], facts: Facts) -> list[Finding]:
    return [finding for subject in subjects for each in rules_of(subject) for finding in each.findings(facts)]


def if_certain(facts: Facts, found: Found) -> Found:
    """Pass on what a released engine would refuse, if the image is known to be such a release."""
    return iter(()) if facts.arguments.doubt else found


def if_uncertain(facts: Facts, found: Found) -> Found:
    """Pass it on for any other image, with the reason why that may still start."""
    if facts.arguments.doubt:
        yield from ((facts.arguments.hedged(message), fix) for message, fix in found)


def some(names: Sequence[str], most: int = MOST_NAMED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shown(value: object) -> str:
    return _clipped(compact(value), 120)


def _summary(check: Callable[..., Found]) -> str:
    return " ".join((inspect.getdoc(check) or "").split())


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


Rule = PreflightRule  # its name in 0.1.0
