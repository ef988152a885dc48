"""Runs every rule, and sums up."""

from types import ModuleType

from dflash_operator.api.reports import CheckReport, PinnedModel
from dflash_operator.models.documents import flatten
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import Rule
from dflash_operator.preflight.rules import configs, engine, files, gpus, pairing, tensors

SUBJECTS = (files, configs, tensors, pairing, engine, gpus)

_GRAVEST_FIRST = ("error", "warning", "info")


def rules_of(subject: ModuleType) -> list[Rule]:
    return [value for value in vars(subject).values() if isinstance(value, Rule)]


def judge(facts: Facts, *, target_in_place: bool = False) -> CheckReport:
    findings = [finding for subject in SUBJECTS for rule in rules_of(subject) for finding in rule.findings(facts)]
    target, drafter = facts.target.repo, facts.drafter
    return CheckReport(
        ok=all(finding.severity != "error" for finding in findings),
        findings=sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.severity)),
        target=PinnedModel(commit=target.commit, size=0 if target_in_place else target.size),
        drafter=PinnedModel(commit=drafter.repo.commit, size=drafter.repo.size) if drafter else None,
        method=facts.method,
        num_speculative_tokens=facts.tokens or None,
        drafter_config=flatten(drafter.config.document) if drafter else {},
    )
