"""Runs every rule, and sums up."""

from dataclasses import replace
from types import ModuleType

from dflash_operator.api.model import Json
from dflash_operator.api.reports import CheckReport, Finding, PinnedModel
from dflash_operator.models.documents import flatten
from dflash_operator.preflight.facts import METHODS, METHODS_WITH_A_DRAFTER, Facts
from dflash_operator.preflight.rule import Rule
from dflash_operator.preflight.rules import configs, engine, files, gpus, pairing, tensors

SUBJECTS = (files, configs, tensors, pairing, engine, gpus)

_GRAVEST_FIRST = ("error", "warning", "info")
_MOST_REPORTED_KEYS = 256


def rules_of(subject: ModuleType) -> list[Rule]:
    return [value for value in vars(subject).values() if isinstance(value, Rule)]


def judge(facts: Facts, *, target_in_place: bool = False) -> CheckReport:
    findings = _findings(facts)
    target, drafter = facts.target.repo, facts.drafter
    return CheckReport(
        ok=_passes(findings),
        findings=sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.severity)),
        target=PinnedModel(commit=target.commit, size=0 if target_in_place else target.size),
        drafter=PinnedModel(commit=drafter.repo.commit, size=drafter.repo.size) if drafter else None,
        method=facts.method,
        num_speculative_tokens=facts.tokens or None,
        usable_fallbacks=_usable_fallbacks(facts),
        drafter_config=_reported_config(drafter.config.document) if drafter else {},
    )


def _findings(facts: Facts) -> list[Finding]:
    return [finding for subject in SUBJECTS for rule in rules_of(subject) for finding in rule.findings(facts)]


def _passes(findings: list[Finding]) -> bool:
    return all(finding.severity != "error" for finding in findings)


def _reported_config(config: Json) -> dict[str, str]:
    """A quantizer may list every tensor. The keys that matter are the shallow ones."""
    flat = flatten(config)
    kept = set(sorted(flat, key=lambda key: key.count("."))[:_MOST_REPORTED_KEYS])
    return {key: value for key, value in flat.items() if key in kept}


def _usable_fallbacks(facts: Facts) -> dict[str, int]:
    methods = [method for method in METHODS if method not in METHODS_WITH_A_DRAFTER]
    setups = [replace(facts.setup, method=method, num_speculative_tokens=None) for method in methods]
    fallbacks = [Facts(setup, facts.target.repo) for setup in setups]
    return {fallback.method: fallback.tokens for fallback in fallbacks if _passes(_findings(fallback))}
