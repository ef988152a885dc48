"""The parts of Kubernetes objects that are read."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from dflash_operator.api.model import Json
from dflash_operator.importing.shapes import Foreign

_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class GivenMetadata(Foreign):
    name: str = ""
    namespace: str | None = None
    labels: dict[str, _Text] = {}
    annotations: dict[str, _Text] = {}


class GivenVariable(Foreign):
    name: str
    value: _Text = ""
    value_from: dict[str, Json] | None = None


class GivenMount(Foreign):
    name: str
    mount_path: str
    sub_path: str = ""


class GivenResources(Foreign):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}
    claims: list[Json] = []


class GivenPort(Foreign):
    name: str | None = None
    container_port: int


class GivenContainer(Foreign):
    name: str = "main"
    image: str | None = None
    command: list[_Text] | None = None
    args: list[_Text] = []
    working_dir: str | None = None
    env: list[GivenVariable] = []
    env_from: list[Json] = []
    ports: list[GivenPort] = []
    resources: GivenResources = GivenResources()
    volume_mounts: list[GivenMount] = []


class GivenVolume(Foreign):
    name: str


class GivenPod(Foreign):
    containers: list[GivenContainer]
    init_containers: list[GivenContainer] = []
    volumes: list[GivenVolume] = []
    node_selector: dict[str, _Text] = {}
    tolerations: list[Json] = []
    resource_claims: list[Json] = []


class GivenTemplate(Foreign):
    metadata: GivenMetadata = GivenMetadata()
    spec: GivenPod


class GivenSelector(Foreign):
    match_labels: dict[str, _Text] = {}
    match_expressions: list[Json] = []


class GivenObject(Foreign):
    kind: str = "A document without a kind"
    metadata: GivenMetadata = GivenMetadata()
    spec: Json = {}
    data: Any = None
    string_data: Any = None

    @property
    def title(self) -> str:
        return f"{self.kind} {self.metadata.name}".strip()


class GivenController(Foreign):
    """The spec of a Deployment, or of anything else with a pod template."""

    replicas: int = 1
    selector: GivenSelector = GivenSelector()
    template: GivenTemplate
    volume_claim_templates: list[GivenObject] = []


class GivenServicePort(Foreign):
    port: str
    target_port: str | None = None


class GivenService(Foreign):
    type: str = "ClusterIP"
    selector: dict[str, _Text] = {}
    ports: list[GivenServicePort] = []


def selects(selector: dict[str, str], labels: dict[str, str]) -> bool:
    return bool(selector) and selector.items() <= labels.items()


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
