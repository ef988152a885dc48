"""Runs every rule, and sums up."""

from dflash_operator.api.model import Json
from dflash_operator.api.reports import CheckReport, PinnedModel
from dflash_operator.api.speculation import fallback_key
from dflash_operator.models.documents import flatten
from dflash_operator.models.repo import Repo
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import findings_of, rules_of
from dflash_operator.preflight.rules import fallbacks

__all__ = ["SUBJECTS", "judge", "rules_of"]

SUBJECTS = (*fallbacks.SUBJECTS_OF_ANY_SETUP, fallbacks)

_GRAVEST_FIRST = ("error", "warning", "info")
_MOST_REPORTED_KEYS = 256


def judge(facts: Facts, *, target_in_place: bool = False) -> CheckReport:
    findings = findings_of(SUBJECTS, facts)
    target, drafter, usable = facts.target.repo, facts.drafter, fallbacks.usable_fallbacks(facts)
    spare = facts.fallback_drafter if fallback_key(facts.setup.fallback_method, has_drafter=True) in usable else None
    return CheckReport(
        ok=all(finding.severity != "error" for finding in findings),
        findings=sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.severity)),
        target=_pinned(target).replace(size=0) if target_in_place else _pinned(target),
        drafter=_pinned(drafter.repo).replace(content=drafter.repo.content) if drafter else None,
        method=facts.method,
        num_speculative_tokens=facts.tokens or None,
        usable_fallbacks=usable,
        fallback_drafter=_pinned(spare) if spare else None,
        drafter_config=_reported_config(drafter.config.document) if drafter else {},
    )


def _pinned(repo: Repo) -> PinnedModel:
    return PinnedModel(commit=repo.commit, size=repo.size, digest=repo.digest)


def _reported_config(config: Json) -> dict[str, str]:
    """Flatten the config for the report, keeping the shallowest keys: a quantizer may list every tensor."""
    flat = flatten(config)
    kept = set(sorted(flat, key=lambda key: key.count("."))[:_MOST_REPORTED_KEYS])
    return {key: value for key, value in flat.items() if key in kept}
