"""What every format is read into, and the notes that go with it."""

import posixpath
from dataclasses import dataclass, field
from enum import Enum

from dflash_operator.api.model import Json
from dflash_operator.importing.secrets import Secrets
from dflash_operator.models.faults import InputError


class CannotImportError(InputError):
    def __init__(self, message: str) -> None:
        super().__init__("CannotImport", message)


class Heading(Enum):
    TO_DO = "Before you apply it"
    CHANGED = "What changes"
    LEFT_OUT = "Not carried over"


@dataclass
class Notes:
    """What the user must know. A note names a setting, and does not quote its value."""

    entries: list[tuple[Heading, str, str]] = field(default_factory=list)

    def add(self, heading: Heading, subject: str, text: str) -> None:
        self.entries.append((heading, subject, text))

    def to_do(self, text: str) -> None:
        self.add(Heading.TO_DO, "", text)

    def changed(self, text: str) -> None:
        self.add(Heading.CHANGED, "", text)

    def left_out(self, what: str, why: str) -> None:
        self.add(Heading.LEFT_OUT, what, why)

    def under(self, heading: Heading) -> list[str]:
        """Return the lines, with one for all the subjects that share a text."""
        subjects: dict[str, list[str]] = {}
        for each, subject, text in dict.fromkeys(self.entries):
            if each is heading:
                subjects.setdefault(text, []).append(subject)
        return [f"{'; '.join(about)}: {text}." if any(about) else text for text, about in subjects.items()]


@dataclass
class FileContext:
    """What holds for the whole file."""

    given: dict[str, str]
    """The variables that the user gave with --env."""
    secrets: Secrets = field(default_factory=Secrets)
    service_names: set[str] = field(default_factory=set)
    notes: Notes = field(default_factory=Notes)


@dataclass
class Mounted:
    """A folder or a file in the engine's container."""

    path: str
    mount: Json = field(default_factory=dict)
    """The volumeMount. It is empty outside Kubernetes."""
    volume: Json = field(default_factory=dict)

    @property
    def claim(self) -> str | None:
        match self.volume:
            case {"persistentVolumeClaim": {"claimName": str(name)}} if "subPathExpr" not in self.mount:
                return name
        return None

    def holds(self, path: str) -> bool:
        return is_within(path, self.path)

    def path_in_volume(self, path: str) -> str:
        inside = posixpath.join(self.mount.get("subPath", ""), posixpath.relpath(path, self.path))
        return posixpath.normpath(f"/{inside}").strip("/")


@dataclass
class OldWorkload:
    """The container or shell in which an engine runs."""

    title: str
    """How the notes refer to it, such as "Deployment qwen"."""
    name: str | None = None
    image: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    env_sources: dict[str, Json] = field(default_factory=dict)
    """The valueFrom of each variable that has one."""
    working_dir: str | None = None
    mounts: list[Mounted] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The text of mounted files by their paths, where the input holds it."""
    downloads: dict[str, str] = field(default_factory=dict)
    """The folders that an earlier step fills, each with the model's URI."""
    gpus: int | None = None
    """None if it does not say how many."""
    metadata: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    """The fields of the new spec that do not depend on the command line."""
    pod: Json = field(default_factory=dict)
    container: Json = field(default_factory=dict)
    """With `pod`, what goes into the podTemplate's spec."""
    sidecars: list[tuple[str, Json, list[Json]]] = field(default_factory=list)
    """Each other container, with the pod's field that lists it and its volumes."""
    may_have_a_service: bool = False
    """Whether it is in a cluster, and the input does not show its Service."""
    services: dict[str, Json] = field(default_factory=dict)
    """By the pod's port that an old Service leads to, the spec.service that is like it."""
    products: list[str] = field(default_factory=list)
    """The GPUs that it may run on, if it names any."""
    notes: Notes = field(default_factory=Notes)

    @property
    def engine(self) -> Json:
        fields: Json = self.spec.setdefault("engine", {})
        return fields

    def mount_of(self, path: str) -> Mounted | None:
        return max((each for each in self.mounts if each.holds(path)), key=lambda each: len(each.path), default=None)


@dataclass
class EngineCommand:
    engine: str
    arguments: list[str]
    env: dict[str, str]
    """The workload's variables, with those that a script exports."""
    workload: OldWorkload


def is_within(path: str, folder: str) -> bool:
    return f"{posixpath.normpath(path)}/".startswith(f"{posixpath.normpath(folder).rstrip('/')}/")
