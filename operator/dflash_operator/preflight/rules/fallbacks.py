"""The fallbacks"""

from dflash_operator.api.reports import Finding
from dflash_operator.api.speculation import METHODS_THAT_NEED_A_DRAFTER, fallback_key
from dflash_operator.preflight.facts import METHODS, Facts
from dflash_operator.preflight.rule import Found, findings_of, rule
from dflash_operator.preflight.rules import (
    arguments,
    configs,
    engine,
    files,
    gpus,
    kernels,
    methods,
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
    methods,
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
    fallbacks = [facts.falling_back_to(method) for method in METHODS if method not in METHODS_THAT_NEED_A_DRAFTER]
    if facts.fallback_drafter:
        fallbacks.insert(0, _with_its_drafter(facts))
    usable = (fallback for fallback in fallbacks if not _errors(fallback))
    return {fallback_key(each.method, has_drafter=each.drafter is not None): each.tokens for each in usable}


@rule("FallbackSkipped", "warning")
def fallback_skipped(facts: Facts) -> Found:
    """Preflight refuses a fallback's drafter, so a rollback skips that fallback."""
    if facts.fallback_drafter and (errors := _errors(_with_its_drafter(facts))):
        yield f"The fallback to {facts.fallback_drafter.name} will be skipped. {errors[0].message}", errors[0].fix


def _with_its_drafter(facts: Facts) -> Facts:
    return facts.falling_back_to(facts.setup.fallback_method, with_drafter=True)


def _errors(facts: Facts) -> list[Finding]:
    return [finding for finding in findings_of(SUBJECTS_OF_ANY_SETUP, facts) if finding.severity == "error"]
