"""Reads the models of a check. One that is in an archive can only be pinned, which defers the check."""

import argparse
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

from dflash_operator.api.reports import CheckReport, Finding, PinnedModel
from dflash_operator.api.speculation import NO_SPECULATION, UNKNOWN_METHOD
from dflash_operator.api.uri import ClaimFolder
from dflash_operator.cli.check_requests import CheckRequest
from dflash_operator.cli.secret_arguments import credentials_of
from dflash_operator.models.addresses import Address
from dflash_operator.models.packed import PackedError, PackedSource
from dflash_operator.models.reading import read_repo
from dflash_operator.models.repo import Repo
from dflash_operator.models.source import Source
from dflash_operator.models.store import Store
from dflash_operator.models.stored import open_readable
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import findings_of
from dflash_operator.preflight.rules import arguments
from dflash_operator.preflight.verdict import judge

_Models = Mapping[str, Repo | PackedSource]

# It counts as quantized, because the engine's arguments may then have more values.
_ANY_TARGET = Repo("target", "", {}, config={"quantization_config": {}})


def check_models(options: argparse.Namespace, request: CheckRequest) -> CheckReport:
    store = Store(options.store) if options.store else None

    def open_model(role: str, address: Address, commit: str | None) -> Source:
        return open_readable(store, address, commit, options.claims_dir, credentials_of(options, role))

    models = read_models(options, request, open_model)
    if any(isinstance(model, PackedSource) for model in models.values()):
        return _deferred(request, models)
    return judge(facts_of(request, models), target_in_place=isinstance(request.target, ClaimFolder))


def read_models(
    options: argparse.Namespace, request: CheckRequest, open_model: Callable[[str, Address, str | None], Source]
) -> _Models:
    """Read the models that the setup uses, by role. A drafter that it does not use is not even opened."""

    def read(role: str, address: Address, commit: str | None) -> Repo | PackedSource:
        source = open_model(role, address, commit)
        return source if isinstance(source, PackedSource) else read_repo(source, with_tokenizer=role == "target")

    target = read("target", request.target, options.target_commit)
    models = {"target": target}
    if request.drafter and request.setup.uses_drafter_for(target if isinstance(target, Repo) else _ANY_TARGET):
        models["drafter"] = read("drafter", request.drafter, options.drafter_commit)
    if spare := request.fallback_drafter:
        models["fallback-drafter"] = read("fallback-drafter", spare, getattr(options, "fallback_drafter_commit", None))
    return models


def facts_of(request: CheckRequest, models: _Models) -> Facts:
    repos = {}
    for role, model in models.items():
        if isinstance(model, PackedSource):
            raise PackedError(model)
        repos[role] = model
    return Facts(request.setup, repos["target"], repos.get("drafter"), repos.get("fallback-drafter"))


def _deferred(request: CheckRequest, models: _Models) -> CheckReport:
    """Pin the models, and check only what does not depend on them."""
    pins = {role: _pinned(model) for role, model in models.items()}
    method = request.setup.method or (UNKNOWN_METHOD if "drafter" in models else NO_SPECULATION)
    findings = findings_of([arguments], Facts(replace(request.setup, method=method), _ANY_TARGET))
    return CheckReport(
        ok=all(finding.severity != "error" for finding in findings),
        deferred=True,
        findings=[*findings, *(_not_checked(each) for each in models.values() if isinstance(each, PackedSource))],
        target=pins["target"].replace(size=0) if isinstance(request.target, ClaimFolder) else pins["target"],
        drafter=pins.get("drafter"),
        fallback_drafter=pins.get("fallback-drafter"),
        method=method,
        usable_fallbacks={},
    )


def _pinned(model: Repo | PackedSource) -> PinnedModel:
    size = model.room if isinstance(model, PackedSource) else model.size
    return PinnedModel(commit=model.commit, size=size, digest=model.digest)


def _not_checked(source: PackedSource) -> Finding:
    fetch = shlex.join(["dflashctl", "fetch", "--store", "DIR", "--target", source.name])
    return Finding(
        code="CheckDeferred",
        severity="warning",
        message=f"{source.name} is in an archive, which cannot be read by range, so the models are not checked.",
        fix=f"The operator checks them after its fetch. To check them here, run `{fetch}`, and add --store DIR.",
    )
