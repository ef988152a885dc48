"""What a container needs to read models from a bucket or a registry. The engine's container gets none of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.site import PodDefaults
from dflash_operator.api.spec import KeyRef, ModelSource
from dflash_operator.api.uri import RegistryArtifact
from dflash_operator.api.values import DNS_SUBDOMAIN
from dflash_operator.manifests import pods
from dflash_operator.rollout.model.setup import Setup


@dataclass(frozen=True)
class SourceAccess:
    arguments: list[str]
    env: list[Json]
    mounts: list[Json]


def source_access(
    sources: Mapping[str, ModelSource], setup: Setup, site: PodDefaults, hub_token: KeyRef | None, volumes: pods.Volumes
) -> SourceAccess:
    """Build the access to these sources, which are by role. Each Secret is optional: a stored model needs none."""
    own = {role: source.secret_ref.name for role, source in sources.items() if source.secret_ref}
    in_registries = {role for role, source in sources.items() if isinstance(source.location, RegistryArtifact)}
    pull_secrets = _pull_secrets(setup, site) if in_registries - own.keys() else []
    arguments = pods.flags({f"{role}-secret": name for role, name in own.items()})
    arguments += [f"--pull-secret={name}" for name in pull_secrets]
    mounts = [_mount(volumes, *each) for each in enumerate(dict.fromkeys([*own.values(), *pull_secrets]))]
    env = pods.hub_environment(site, hub_token)
    if site.plain_http_registries:
        env.append(pods.plain(names.PLAIN_HTTP_VARIABLE, ",".join(site.plain_http_registries)))
    return SourceAccess([f"--secrets-dir={names.SECRETS_MOUNT}", *arguments] if mounts else [], env, mounts)


def _mount(volumes: pods.Volumes, number: int, secret: str) -> Json:
    source = {"secret": {"secretName": secret, "optional": True}}
    return volumes.mount(f"secret-{number}", source, f"{names.SECRETS_MOUNT}/{secret}", writable=False)


def _pull_secrets(setup: Setup, site: PodDefaults) -> list[str]:
    """List the Secrets with which the pods pull their images."""
    pod = setup.pod_template.to_json().get("spec", {}) if setup.pod_template else {}
    own = [str(each.get("name")) for each in pods.objects_in(pod, "imagePullSecrets")]
    return [name for name in dict.fromkeys([*own, *site.image_pull_secrets]) if re.fullmatch(DNS_SUBDOMAIN, name)]
