"""Cluster-wide settings of the operator (the chart's `site`), which apply to Jobs and engines."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from dflash_operator.api.model import Json, Model, Rule, UserModel
from dflash_operator.api.names import GPU_RESOURCE
from dflash_operator.api.spec import KeyRef
from dflash_operator.api.values import Duration, matching, parse_duration

_ENGINE_IMAGES: dict[str, str] = {"vllm": "vllm/vllm-openai:v0.35.0", "sglang": "lmsysorg/sglang:v1.0.1"}
_NOT_ZERO = Rule("write a duration above zero, such as 5s", "", parse_duration)
_ProxyUrl = Annotated[
    str,
    Rule(
        "keep a password out of the settings: put the whole URL in a Secret, and name it in urlSecretRef",
        "",
        lambda url: "@" not in url,
    ),
    Rule("write the proxy as http://host:port", "", lambda url: re.fullmatch(r"https?://[^/\s]+/?", url)),
]
_MirrorUrl = Annotated[
    str,
    Rule("keep a password out of the settings: give a token in hfTokenSecretRef", "", lambda url: "@" not in url),
]
_DirectHost = Annotated[str, matching(r"[^, ]+", "write one host or .domain to an entry")]


class Proxy(UserModel):
    url: _ProxyUrl | None = None
    """http://host:port, with no password."""
    url_secret_ref: KeyRef | None = None
    """In place of url: a Secret in each resource's namespace that holds the whole URL, password included."""
    no_proxy: list[_DirectHost] = []
    """Hosts and .domains to reach directly, besides the pod itself and the cluster's Services."""

    rules = (Rule("write either url or urlSecretRef", "", lambda proxy: bool(proxy.url) != bool(proxy.url_secret_ref)),)


class PodDefaults(Model):
    """The settings that affect an engine pod. A revision keeps the values that it was created with."""

    job_image: str = Field(min_length=1)
    """An image with dflashctl on its PATH, for the preflight, fetch and trial Jobs."""
    hub_endpoint: str | None = None
    """A mirror of huggingface.co."""
    proxy: Proxy | None = None
    """The proxy for outgoing HTTP and HTTPS. The operator and the trial never use it."""
    ca_bundle: KeyRef | None = None
    """A ConfigMap in each resource's namespace with the certificates to trust, as PEM, in place of the image's."""
    engine_images: Annotated[dict[str, str], AfterValidator(lambda own: _ENGINE_IMAGES | own)] = _ENGINE_IMAGES
    """The default image of each engine."""
    gpu_product: str = "NVIDIA-RTX-A6000"
    """The default of gpu.product."""
    gpu_count: int = Field(2, ge=0)
    """The default of gpu.count."""
    engine_port: int = Field(8000, ge=1024, le=65535)
    """The port that engine pods and fetch Jobs listen on. The Service's port is always 8000."""
    drain_delay: Duration = "5s"
    """How long a stopping engine still takes requests, so that the Service has time to stop routing to it."""
    drain_timeout: Duration = "2m"
    """How long a stopping engine has, after drainDelay, to finish its requests."""
    tolerations: list[Json] = [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}]
    """Tolerations of Jobs and engines. Your list replaces the default."""
    image_pull_secrets: list[str] = []
    """Names of Secrets in each resource's namespace."""
    runtime_class_name: str | None = None
    """The engine pods' RuntimeClass."""
    priority_class_name: str | None = None
    """A non-preempting PriorityClass, so that freed GPUs go to the incoming engine and not to another waiting pod."""


class Site(PodDefaults, UserModel):
    hub_endpoint: _MirrorUrl | None = None
    """A mirror of huggingface.co, with no password."""
    allow_host_path: bool = False
    """Allow storage.hostPath, and a podTemplate with access to the node, such as a privileged container. Anyone who can
    create a resource can then take over a node."""
    cutover_priority_class_name: str | None = None
    """A non-preempting PriorityClass just above priorityClassName, for a pod that waits for the GPUs of the pod that it
    replaces. Without it, another resource's waiting engine can take them."""
    scrape_interval: Annotated[Duration, _NOT_ZERO] = "5s"
    """How often the guard reads each serving pod's metrics."""
    stall_after: Duration = "1m"
    """How long a usually transient fault may last before Stalled is set, which makes Flux and Helm give up."""

    @property
    def pod_defaults(self) -> PodDefaults:
        return PodDefaults.model_validate(self.to_json())
