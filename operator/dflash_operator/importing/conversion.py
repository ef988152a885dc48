"""The state that the steps of one conversion share."""

from dataclasses import dataclass, field

from dflash_operator.api.model import Json
from dflash_operator.engines.dialects.base import Dialect
from dflash_operator.engines.dialects.options import GivenOptions
from dflash_operator.importing.secrets import Secrets
from dflash_operator.importing.variables import variable_in
from dflash_operator.importing.workload import Notes, OldWorkload


@dataclass
class Conversion:
    """Each step takes what it understands out of `options` and `env`, and writes it into `spec`."""

    name: str
    engine_name: str
    dialect: Dialect
    options: GivenOptions
    env: dict[str, str]
    workload: OldWorkload
    secrets: Secrets
    secret_keys: list[str] = field(default_factory=list)
    """The keys of the Secret that the user has to make."""
    model_folders: list[str] = field(default_factory=list)
    cache_folders: list[str] = field(default_factory=list)

    @property
    def spec(self) -> Json:
        return self.workload.spec

    @property
    def engine(self) -> Json:
        return self.workload.engine

    @property
    def notes(self) -> Notes:
        return self.workload.notes

    @property
    def secret_name(self) -> str:
        return f"{self.name}-secrets"

    def source_of(self, name: str, value: str) -> Json | None:
        """Return the valueFrom that gives a variable this value, even by way of another variable."""
        workload = self.workload
        if name in workload.env_sources and workload.env[name] == value:
            return workload.env_sources[name]
        return workload.env_sources.get(variable_in(value) or "")

    def in_new_secret(self, key: str) -> Json:
        self.secret_keys += [key] * (key not in self.secret_keys)
        return {"name": self.secret_name, "key": key}
