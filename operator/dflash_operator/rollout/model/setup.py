"""The part of a spec that shapes the engine, and the revision id that follows from it."""

import functools
import hashlib
import json

from dflash_operator.api.model import Json, Model
from dflash_operator.api.pod_template import PodTemplate
from dflash_operator.api.reports import CheckReport
from dflash_operator.api.spec import (
    METHODS_WITH_A_DRAFTER,
    Drafter,
    Engine,
    Fallback,
    Gpu,
    Guard,
    ModelSource,
    Rollout,
    Spec,
    Speculation,
    Storage,
    Trial,
)
from dflash_operator.api.speculation import NO_SPECULATION as NO_SPECULATION
from dflash_operator.api.speculation import UNKNOWN_METHOD
from dflash_operator.api.uri import ClaimFolder, identifying_name
from dflash_operator.engines.registry import DEFAULT_ENGINE

LATER_FIELDS = (
    "guard.confirmation",
    "guard.minSpeedup",
    "trial.maxTokens",
    "trial.concurrency",
    "trial.baseline",
    "trial.rescore",
    "rollout.approval",
)
"""Fields that release 0.1.0 lacked. Stored hashes leave them out while they have their defaults."""


class Setup(Model):
    """The fields of a spec that identify a revision. Its JSON is itself a valid spec."""

    target: ModelSource
    drafter: Drafter | None = None
    served_model_names: list[str] | None = None
    speculation: Speculation
    engine: Engine
    gpu: Gpu
    storage: Storage
    pod_template: PodTemplate | None = None

    @classmethod
    def of(cls, spec: Spec) -> "Setup":
        """Take the setup from a spec. With a drafter, an unset method stays unset until preflight has read it."""
        chosen = spec.speculation
        method = chosen.method or (None if spec.drafter else NO_SPECULATION)
        return cls(
            target=spec.target,
            drafter=spec.drafter if method in (None, *METHODS_WITH_A_DRAFTER) else None,
            served_model_names=spec.served_model_names,
            speculation=_speculation(chosen.replace(method=method), chosen.drafting_fallback),
            engine=spec.engine,
            gpu=spec.gpu.normalized(),
            storage=Storage().replace(claim_name=spec.storage.claim_name, host_path=spec.storage.host_path),
            pod_template=spec.pod_template,
        )

    @property
    def method(self) -> str:
        return self.speculation.method or (UNKNOWN_METHOD if self.drafter else NO_SPECULATION)

    @property
    def model_names(self) -> tuple[str, ...]:
        """The names by which clients ask for the model."""
        return tuple(self.served_model_names or [self.target.location.name])

    @property
    def engine_name(self) -> str:
        return self.engine.name or DEFAULT_ENGINE

    @property
    def uses_own_claim(self) -> bool:
        return not (self.storage.claim_name or self.storage.host_path)

    @property
    def sources(self) -> dict[str, ModelSource]:
        return {"target": self.target} | ({"drafter": self.drafter} if self.drafter else {})

    @property
    def source_names(self) -> set[str]:
        return {source_name(role, source) for role, source in self.sources.items()}

    @property
    def source_claims(self) -> list[str]:
        locations = (each.location for each in (*self.sources.values(), self.speculation.fallback_drafter) if each)
        return sorted({location.claim for location in locations if isinstance(location, ClaimFolder)})

    def falling_back_to(self, fallback: Fallback) -> "Setup":
        chosen = Speculation().replace(method=fallback.method, num_speculative_tokens=fallback.num_speculative_tokens)
        return self.replace(
            drafter=Drafter.model_validate(fallback.drafter.to_json()) if fallback.drafter else None,
            speculation=_speculation(chosen, self.speculation.drafting_fallback),
        )

    def with_method(self, found: str) -> "Setup":
        """Fill in the method if it is unset, and known."""
        method = self.speculation.method or (None if found == UNKNOWN_METHOD else found)
        return self.replace(speculation=self.speculation.replace(method=method))

    def as_checked(self, report: CheckReport) -> "Setup":
        """Fill in the method that preflight found, and drop a drafter that it did not use."""
        return self.with_method(report.method).replace(drafter=self.drafter if report.drafter else None)

    def with_drafter_of(self, other: "Setup") -> "Setup":
        speculation = _speculation(other.speculation, self.speculation.drafting_fallback)
        return self.replace(drafter=other.drafter, speculation=speculation)

    def identity(self, target_commit: str, drafter_commit: str | None) -> Json:
        """Return what the id hashes. A source is a name and a commit, so another spelling gives the same id."""
        fields = self.to_json()
        fields["speculation"]["method"] = self.method
        if (spare := self.speculation.drafting_fallback) and spare.drafter:
            # Release 0.1.0 had only eagle3 there, and did not hash its name.
            method = "" if spare.method == "eagle3" else f"{spare.method} "
            fields["speculation"]["fallbacks"] = f"{method}{spare.drafter.location}"
        fields["target"] = {"uri": identifying_name(self.target.location), "commit": target_commit}
        if self.drafter:
            overrides = {"configOverrides": self.drafter.config_overrides} if self.drafter.config_overrides else {}
            fields["drafter"] = {"uri": identifying_name(self.drafter.location), "commit": drafter_commit, **overrides}
        fields["engine"] = _without_empty(fields["engine"])
        return _without_empty(fields)

    def revision_id(self, target_commit: str, drafter_commit: str | None) -> str:
        return digest(self.identity(target_commit, drafter_commit))


def as_first_released(spec: Spec) -> Json:
    """Write the spec without the later fields that have their defaults, so that an upgrade changes no hash of it."""
    fields, defaults = spec.to_json(), _defaults()
    for section, name in (path.split(".") for path in LATER_FIELDS):
        if fields[section].get(name) == defaults[section].get(name):
            fields[section].pop(name, None)
    return fields


@functools.cache
def _defaults() -> Json:
    return {"guard": Guard().to_json(), "trial": Trial().to_json(), "rollout": Rollout().to_json()}


def source_name(role: str, source: ModelSource) -> str:
    return f"{role}={source.location}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def _speculation(chosen: Speculation, spare: Fallback | None) -> Speculation:
    """Drop the fallbacks, except for a fallback's drafter, which is checked and fetched with the revision."""
    if chosen.method == NO_SPECULATION:
        return Speculation(method=chosen.method)
    fallbacks = [spare.replace(num_speculative_tokens=None)] if spare else None
    return chosen.replace(extra_options=chosen.extra_options or None, fallbacks=fallbacks)


def _without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in ({}, [])}
