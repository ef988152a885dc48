"""Reads the models of a check. One that is in an archive can only be pinned, which defers the check."""

import argparse
import shlex
from collections.abc import Callable, Mapping

from dflash_operator.api.reports import CheckReport, Finding, PinnedModel
from dflash_operator.api.uri import ClaimFolder
from dflash_operator.cli.check_requests import CheckRequest
from dflash_operator.cli.secret_arguments import credentials_of
from dflash_operator.models.addresses import Address
from dflash_operator.models.packed import PackedSource
from dflash_operator.models.reading import read_repo
from dflash_operator.models.source import Source
from dflash_operator.models.store import Store
from dflash_operator.models.stored import open_readable
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.verdict import judge

_USUAL_METHOD = "dflash"


def check_models(options: argparse.Namespace, request: CheckRequest) -> CheckReport:
    store = Store(options.store) if options.store else None

    def open_model(role: str, address: Address, commit: str | None) -> Source:
        return open_readable(store, address, commit, options.claims_dir, credentials_of(options, role))

    sources = open_models(options, request, open_model)
    if any(isinstance(source, PackedSource) for source in sources.values()):
        return _deferred(request, sources)
    facts = facts_of(request, sources)
    report = judge(facts, target_in_place=isinstance(request.target, ClaimFolder))
    drafter, spare = facts.drafter and facts.drafter.repo, facts.fallback_drafter
    return report.replace(
        target=report.target.replace(digest=facts.target.repo.digest),
        drafter=report.drafter and drafter and report.drafter.replace(digest=drafter.digest),
        fallback_drafter=report.fallback_drafter and spare and report.fallback_drafter.replace(digest=spare.digest),
    )


def open_models(
    options: argparse.Namespace, request: CheckRequest, open_model: Callable[[str, Address, str | None], Source]
) -> dict[str, Source]:
    """Open the models that the setup uses, by role."""
    wanted = {
        "target": (request.target, options.target_commit),
        "drafter": (request.drafter if request.setup.uses_drafter else None, options.drafter_commit),
        "fallback-drafter": (request.fallback_drafter, getattr(options, "fallback_drafter_commit", None)),
    }
    return {role: open_model(role, address, commit) for role, (address, commit) in wanted.items() if address}


def facts_of(request: CheckRequest, sources: Mapping[str, Source]) -> Facts:
    repos = {role: read_repo(source, with_tokenizer=role == "target") for role, source in sources.items()}
    return Facts(request.setup, repos["target"], repos.get("drafter"), repos.get("fallback-drafter"))


def _deferred(request: CheckRequest, sources: Mapping[str, Source]) -> CheckReport:
    pins = {role: _pinned(source) for role, source in sources.items()}
    if isinstance(request.target, ClaimFolder):
        pins["target"] = pins["target"].replace(size=0)
    return CheckReport(
        ok=True,
        deferred=True,
        findings=[_not_checked(each) for each in sources.values() if isinstance(each, PackedSource)],
        target=pins["target"],
        drafter=pins.get("drafter"),
        fallback_drafter=pins.get("fallback-drafter"),
        method=request.setup.method or (_USUAL_METHOD if "drafter" in pins else "none"),
        usable_fallbacks={},
    )


def _pinned(source: Source) -> PinnedModel:
    if isinstance(source, PackedSource):
        return PinnedModel(commit=source.commit, size=source.room, digest=source.digest)
    repo = read_repo(source, with_tokenizer=False)
    return PinnedModel(commit=repo.commit, size=repo.size, digest=repo.digest)


def _not_checked(source: PackedSource) -> Finding:
    fetch = shlex.join(["dflashctl", "fetch", "--store", "DIR", "--target", source.name])
    return Finding(
        code="CheckDeferred",
        severity="warning",
        message=f"{source.name} is in an archive, which cannot be read by range, so the models are not checked.",
        fix=f"The operator checks them after its fetch. To check them here, run `{fetch}`, and add --store DIR.",
    )
