"""The part of a spec that shapes the engine, and the revision id that follows from it."""

import hashlib
import json

from dflash_operator.api.model import Json, Model
from dflash_operator.api.pod_template import PodTemplate
from dflash_operator.api.spec import Drafter, Engine, Fallback, Gpu, ModelSource, Spec, Speculation, Storage
from dflash_operator.api.uri import ClaimFolder
from dflash_operator.engines.registry import DEFAULT_ENGINE

NO_SPECULATION = "none"
_DRAFTER_METHOD = "dflash"


class Setup(Model):
    """Its JSON is itself a valid spec."""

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
        method = spec.speculation.method or (_DRAFTER_METHOD if spec.drafter else NO_SPECULATION)
        return cls(
            target=spec.target,
            drafter=spec.drafter if method == _DRAFTER_METHOD else None,
            served_model_names=spec.served_model_names,
            speculation=_speculation(method, spec.speculation.num_speculative_tokens),
            engine=spec.engine,
            gpu=spec.gpu,
            storage=Storage().replace(claim_name=spec.storage.claim_name, host_path=spec.storage.host_path),
            pod_template=spec.pod_template,
        )

    @property
    def method(self) -> str:
        return self.speculation.method or NO_SPECULATION

    @property
    def engine_name(self) -> str:
        return self.engine.name or DEFAULT_ENGINE

    @property
    def sources(self) -> dict[str, ModelSource]:
        return {"target": self.target} | ({"drafter": self.drafter} if self.drafter else {})

    @property
    def source_names(self) -> set[str]:
        return {source_name(role, source) for role, source in self.sources.items()}

    @property
    def source_claims(self) -> list[str]:
        locations = (source.location for source in self.sources.values())
        return sorted({location.claim for location in locations if isinstance(location, ClaimFolder)})

    def falling_back_to(self, fallback: Fallback) -> "Setup":
        return self.replace(drafter=None, speculation=_speculation(fallback.method, fallback.num_speculative_tokens))

    def with_drafter_of(self, other: "Setup") -> "Setup":
        return self.replace(drafter=other.drafter, speculation=other.speculation)

    def identity(self, target_commit: str, drafter_commit: str | None) -> Json:
        """What the user set, with each source as a name and a commit: another spelling is the same revision."""
        fields = self.to_json()
        fields["target"] = {"uri": self.target.location.name, "commit": target_commit}
        if self.drafter:
            overrides = {"configOverrides": self.drafter.config_overrides} if self.drafter.config_overrides else {}
            fields["drafter"] = {"uri": self.drafter.location.name, "commit": drafter_commit, **overrides}
        fields["engine"] = _without_empty(fields["engine"])
        return _without_empty(fields)

    def revision_id(self, target_commit: str, drafter_commit: str | None) -> str:
        return digest(self.identity(target_commit, drafter_commit))


def source_name(role: str, source: ModelSource) -> str:
    return f"{role}={source.location}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def _speculation(method: str, tokens: int | None) -> Speculation:
    return Speculation().replace(method=method, num_speculative_tokens=None if method == NO_SPECULATION else tokens)


def _without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in ({}, [])}
