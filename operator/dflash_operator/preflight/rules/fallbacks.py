"""The fallbacks"""

from typing import get_args

from dflash_operator.api.reports import Finding
from dflash_operator.api.spec import FallbackMethod
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Found, findings_of, rule
from dflash_operator.preflight.rules import (
    arguments,
    configs,
    engine,
    files,
    gpus,
    kernels,
    pairing,
    parsers,
    settings,
    speculation,
    tensors,
)

SUBJECTS_OF_ANY_SETUP = (
    files,
    configs,
    tensors,
    pairing,
    engine,
    settings,
    arguments,
    parsers,
    speculation,
    kernels,
    gpus,
)


def usable_fallbacks(facts: Facts) -> dict[str, int]:
    fallbacks = map(facts.falling_back_to, get_args(FallbackMethod))
    return {fallback.method: fallback.tokens for fallback in fallbacks if not _errors(fallback)}


@rule("FallbackSkipped", "warning")
def fallback_skipped(facts: Facts) -> Found:
    """Preflight refuses the drafter of the `eagle3` fallback, so a rollback skips that fallback."""
    if facts.fallback_drafter and (errors := _errors(facts.falling_back_to("eagle3"))):
        yield f"The fallback to {facts.fallback_drafter.name} will be skipped. {errors[0].message}", errors[0].fix


def _errors(facts: Facts) -> list[Finding]:
    return [finding for finding in findings_of(SUBJECTS_OF_ANY_SETUP, facts) if finding.severity == "error"]
