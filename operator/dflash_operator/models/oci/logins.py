"""Finds the logins for a repository in Docker's config files, matching them as the kubelet does."""

import base64
import contextlib
import os
import re
import subprocess
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter

from dflash_operator.api.uri import DOCKER_HUB, RegistryArtifact
from dflash_operator.models.credentials import Credentials, read_own_secret, read_secret, unusable_secret
from dflash_operator.models.faults import FaultError, InputError

CA_KEY = "ca.crt"

_HUB_NAMES = (DOCKER_HUB, f"index.{DOCKER_HUB}", f"registry-1.{DOCKER_HUB}")
_HUB_SERVER = f"https://index.{DOCKER_HUB}/v1/"
_HELPER_SECONDS = 60


@dataclass(frozen=True)
class RegistryLogin:
    origin: str
    """Where it was found, for messages."""
    user: str = field(repr=False)
    password: str = field(repr=False)
    refresh_token: str = field(default="", repr=False)


class _Auth(BaseModel):
    auth: str = ""
    username: str = ""
    password: str = ""
    identitytoken: str = ""


class _Config(BaseModel):
    auths: dict[str, _Auth] | None = None
    helpers: dict[str, str] | None = Field(None, alias="credHelpers")
    default_helper: str | None = Field(None, alias="credsStore")


class _HelperReply(BaseModel):
    user: str = Field(alias="Username")
    secret: str = Field(alias="Secret")


def find_logins(artifact: RegistryArtifact, credentials: Credentials) -> list[RegistryLogin]:
    """Return the logins to try, in order. A model's own Secret is the only place that is searched, if it has one."""
    if secret := credentials.secret:
        values = read_own_secret(secret)
        if not values.keys() & {".dockerconfigjson", ".dockercfg", CA_KEY}:
            raise unusable_secret(
                secret, "has no .dockerconfigjson: make it with kubectl create secret docker-registry"
            )
        return _from_secret(artifact, secret, values)
    logins = []
    for folder in credentials.pull_secrets:
        # The kubelet skips a pull secret that it cannot read, too.
        with contextlib.suppress(FaultError):
            logins += _from_secret(artifact, folder, read_secret(folder))
    return logins or _from_the_users_config(artifact)


def _from_secret(artifact: RegistryArtifact, folder: Path, values: dict[str, str]) -> list[RegistryLogin]:
    """A Secret's credential helpers are ignored, because they name programs to run."""
    try:
        if ".dockerconfigjson" in values:
            entries = _Config.model_validate_json(values[".dockerconfigjson"]).auths or {}
        else:
            entries = TypeAdapter(dict[str, _Auth]).validate_json(values.get(".dockercfg", "{}"))
        return _matching(artifact, entries, f"Secret {folder.name}")
    except ValueError:
        raise unusable_secret(
            folder, "is not a Docker config: make it with kubectl create secret docker-registry"
        ) from None


def _from_the_users_config(artifact: RegistryArtifact) -> list[RegistryLogin]:
    path = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")  # noqa: PTH111
    if not path.exists() and (runtime := os.environ.get("XDG_RUNTIME_DIR")):
        path = Path(runtime, "containers", "auth.json")  # podman, buildah and skopeo
    server = _HUB_SERVER if artifact.registry in _HUB_NAMES else artifact.registry
    try:
        config = _Config.model_validate_json(path.read_text("utf-8-sig").strip() or "{}")
        helper = (config.helpers or {}).get(server) or config.default_helper
        return _from_helper(helper, server) or _matching(artifact, config.auths or {}, str(path))
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        raise InputError("BadDockerConfig", f"cannot read the logins in {path}: repair it, or log in again") from None


def _from_helper(helper: str | None, server: str) -> list[RegistryLogin]:
    """Ask a credential helper. One that is missing or has no login leaves a public repository readable."""
    if helper:
        program = f"docker-credential-{helper}"
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            done = subprocess.run([program, "get"], input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS)
            reply = _HelperReply.model_validate_json(done.stdout)
            if reply.secret:
                return [
                    RegistryLogin(program, reply.user, reply.secret, reply.secret if reply.user == "<token>" else "")
                ]
    return []


def _matching(artifact: RegistryArtifact, entries: dict[str, _Auth], origin: str) -> list[RegistryLogin]:
    logins = []
    for server in sorted(entries, key=len, reverse=True):
        if _covers(server, artifact) and (entry := entries[server]) != _Auth():
            # `echo user:password | base64` leaves a newline inside.
            pair = base64.b64decode(f"{entry.auth}==").decode().rstrip("\r\n") or f"{entry.username}:{entry.password}"
            user, _, password = pair.partition(":")
            logins.append(RegistryLogin(origin, user, password.rstrip("\r\n"), entry.identitytoken.strip()))
    return logins


def _covers(server: str, artifact: RegistryArtifact) -> bool:
    """Whether an entry such as https://*.example.com/team is for this repository. A * stands for one label."""
    host, _, path = re.sub("^https?://", "", server.strip().lower()).partition("/")
    path = re.sub("^v[12](/|$)", "", path).strip("/")
    wanted, given = (re.split("[.]", DOCKER_HUB if name in _HUB_NAMES else name) for name in (artifact.registry, host))
    is_same_host = len(wanted) == len(given) and all(
        w == g or fnmatchcase(w, g) for w, g in zip(wanted, given, strict=True)
    )
    has_same_port = _port(host) == _port(artifact.registry)
    return is_same_host and has_same_port and (not path or f"{artifact.repository}/".startswith(f"{path}/"))


def _port(host: str) -> list[str]:
    return re.findall(":([0-9]+)$", host)
