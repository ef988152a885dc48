"""`spec.podTemplate`. Only what the operator must refuse is modelled; the rest passes through as written."""

from typing import Annotated

from pydantic import ConfigDict, Field

from dflash_operator.api import names
from dflash_operator.api.model import Rule, UserModel

_OWN_PREFIX = f"{names.GROUP}/"
_OWN_LABELS = (names.MANAGED_BY_LABEL, names.COMPONENT_LABEL)
_OWN_FOLDERS = (names.STORE_MOUNT, names.CLAIMS_MOUNT)

_Name = Annotated[
    str,
    Field(max_length=63),
    Rule(
        f"names that start with {names.OWN_VOLUME_PREFIX} are the operator's: write another",
        f"!self.startsWith('{names.OWN_VOLUME_PREFIX}')",
        lambda name: not name.startswith(names.OWN_VOLUME_PREFIX),
    ),
]
NO_OWN_LABELS = Rule(
    f"remove {', '.join(_OWN_LABELS)} and {_OWN_PREFIX}*: the operator sets these labels",
    f"self.all(key, !key.startsWith('{_OWN_PREFIX}') && !(key in {list(_OWN_LABELS)}))",
    lambda labels: not any(key.startswith(_OWN_PREFIX) or key in _OWN_LABELS for key in labels),
)
Labels = Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=64), NO_OWN_LABELS]
_MountPath = Annotated[
    str,
    Field(max_length=512),
    Rule(
        f"mount it elsewhere: the models are under {' and '.join(_OWN_FOLDERS)}",
        f"{list(_OWN_FOLDERS)}.all(own, !(self + '/').startsWith(own + '/'))",
        lambda path: not any(f"{path}/".startswith(f"{own}/") for own in _OWN_FOLDERS),
    ),
]


class _Open(UserModel):
    model_config = ConfigDict(extra="allow")


class VolumeMount(_Open):
    name: _Name = Field(examples=["my-volume"])
    """The volume's name."""
    mount_path: _MountPath = Field(examples=["/data"])
    """Where the container sees it."""


class Container(_Open):
    name: _Name = Field(examples=[names.ENGINE_CONTAINER])
    """engine for the engine's own container; any other name adds a container."""
    image: str | None = None
    """The image of an added container."""
    command: list[str] | None = None
    """The command of an added container."""
    args: list[str] | None = None
    """The arguments of an added container."""
    volume_mounts: Annotated[list[VolumeMount], Field(max_length=32)] | None = None
    """More mounts."""

    rules = (
        Rule(
            "the operator sets the engine's image, command and args: use engine.image and engine.extraArgs",
            f"!has(self.name) || self.name != '{names.ENGINE_CONTAINER}'"
            " || !(has(self.image) || has(self.command) || has(self.args))",
            lambda c: c.name != names.ENGINE_CONTAINER or (c.image, c.command, c.args) == (None, None, None),
        ),
    )


class Volume(_Open):
    name: _Name = Field(examples=["my-volume"])
    """The volume's name. A hostPath volume needs site.allowHostPath."""


class PodSpec(_Open):
    containers: Annotated[list[Container], Field(max_length=16)] | None = None
    """Containers, merged by name."""
    init_containers: Annotated[list[Container], Field(max_length=16)] | None = None
    """More init containers."""
    volumes: Annotated[list[Volume], Field(max_length=32)] | None = None
    """More volumes."""
    node_name: str | None = None
    """Refused, since it bypasses the scheduler."""

    rules = (
        Rule(
            "nodeName bypasses the scheduler: write nodeSelector: {kubernetes.io/hostname: NODE}",
            "!has(self.nodeName)",
            lambda pod: pod.node_name is None,
        ),
    )


class PodMetadata(UserModel):
    labels: Labels | None = None
    """More labels."""
    annotations: dict[str, str] | None = None
    """Annotations."""


class PodTemplate(UserModel):
    metadata: PodMetadata | None = None
    """Labels and annotations of the engine pods."""
    spec: PodSpec | None = None
    """Any fields of a pod's spec. Lists of named items merge by name, and other lists are appended to. Access to the
    node, such as a privileged container or a host namespace, needs site.allowHostPath."""
