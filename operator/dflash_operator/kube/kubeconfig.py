"""Finds the cluster and the credentials, in kubeconfig files or in a pod's service account.

The library's synchronous loader does the work, because only that one lets a login program prompt the user.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml
from kubernetes import client
from kubernetes.aio.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from dflash_operator.api.model import Json
from dflash_operator.models.faults import FaultError, InputError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_MAX_BYTES = 16 * 2**20


class Login(NamedTuple):
    configuration: Configuration
    namespace: str


def log_in(kubeconfig: str | None, context: str | None) -> Login:
    """Log in as kubectl does: with a kubeconfig if there is one, or else with the pod's service account."""
    configuration, files = Configuration(), _find_files(kubeconfig)
    with _reporting_errors(files):
        if not files and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
            load_incluster_config(configuration)
            namespace, user = _POD_NAMESPACE.read_text().strip(), Json()
        else:
            namespace, user = _load(files, context, configuration)
    if user.get("exec") and not (configuration.api_key or configuration.cert_file):
        # The library has logged the cause, and would continue as an anonymous user.
        raise FaultError("LoginFailed", f"the login program {user['exec']['command']} failed: log in again")
    headers = [("Impersonate-User", user["as"])] if user.get("as") else []
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    # aiohttp's own reading of the environment would miss address ranges in NO_PROXY, and would send ~/.netrc.
    configuration.client_session_kwargs = {"headers": headers, "trust_env": False}
    environment = client.Configuration(host=configuration.host)
    is_direct = should_bypass_proxies(configuration.host, environment.no_proxy or "")
    configuration.proxy = None if is_direct else configuration.proxy or environment.proxy
    return Login(configuration, namespace)


def log_in_operator(kubeconfig: str | None, context: str | None, configuration: Configuration) -> None:
    """Fill in or renew `configuration`. In a pod, the service account comes before ~/.kube/config."""
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or os.environ.get("KUBECONFIG"))
    files = [] if in_pod else _find_files(kubeconfig)
    with _reporting_errors(files):
        if in_pod:
            load_incluster_config(configuration)
        else:
            _load(files, context, configuration)
            # This hook would run the login program inside the event loop. The client logs in again after a 401.
            configuration.refresh_api_key_hook = None


def _find_files(kubeconfig: str | None) -> list[Path]:
    listed = [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [Path(os.path.expanduser(name)) for name in listed if name]  # noqa: PTH111  Path's raises for unknown users
    return [path for path in paths if kubeconfig or path.exists()]


def _load(files: list[Path], context: str | None, configuration: Configuration) -> tuple[str, Json]:
    """Load a context into `configuration`. Returns the context's namespace and its user's settings."""
    if not files:
        looked_for = os.environ.get("KUBECONFIG") or "~/.kube/config"
        raise InputError("NoKubeconfig", f"no cluster is set up in {looked_for}: give --kubeconfig, or set KUBECONFIG")
    merged = _Merger(files)
    contexts, chosen = merged.entries("contexts"), context or merged.current_context
    if chosen not in contexts:
        problem = f"has no context {chosen!r}" if chosen else "sets no current context"
        choice = f"give --context with one of {', '.join(contexts)}" if contexts else "it names no cluster at all"
        raise InputError("NoContext", f"the kubeconfig {problem}: {choice}")
    cluster, user = (merged.entries(f"{key}s").get(contexts[chosen].get(key, ""), {}) for key in ("cluster", "user"))
    if not cluster.get("server"):
        raise ConfigException(f"context {chosen!r} has no cluster with a server")
    KubeConfigLoader(merged.config, chosen).load_and_set(configuration)
    return contexts[chosen].get("namespace") or "default", user


class _Merger(KubeConfigMerger):
    """The library's merger, with kubectl's rules: files may be empty or UTF-16, and the first current context wins."""

    def __init__(self, files: list[Path]) -> None:
        self.config_merged = ConfigNode("kubeconfig", {section: [] for section in _SECTIONS})
        self.current_context = ""
        for path in files:
            document = _read(path)
            self.current_context = self.current_context or document.get("current-context", "")
            for section, key in _SECTIONS.items():
                entries = [each | {key: _resolved(each.get(key) or {}, path)} for each in document.get(section) or ()]
                self._merge(section, entries, path)  # type: ignore[no-untyped-call]
        for section in _SECTIONS:
            for node in self.config.value[section]:
                # Errors quote a node's name, and the library puts the whole entry in it, credentials included.
                node.name = f"{section}[name={node['name']}]"

    def entries(self, section: str) -> dict[str, Json]:
        return {node["name"]: node.value[_SECTIONS[section]] for node in self.config.value[section]}


def _resolved(settings: Json, file: Path) -> Json:
    """Resolve relative paths against the file that holds them. The library would use the cluster's file for some."""
    folder = file.absolute().parent
    resolved = settings | {key: str(folder / settings[key]) for key in _FILE_KEYS if settings.get(key)}
    if os.sep in (program := settings.get("exec") or {}).get("command", ""):
        resolved["exec"] = program | {"command": str(folder / program["command"])}
    return resolved


def _read(path: Path) -> Json:
    with _reporting_errors([path]), path.open("rb") as file:
        if len(content := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise ConfigException(f"it is larger than {_MAX_BYTES // 2**20} MiB")
        return yaml.safe_load(content) or {}


@contextlib.contextmanager
def _reporting_errors(files: list[Path]) -> Iterator[None]:
    source = f"the kubeconfig {', '.join(map(str, files))}" if files else "the pod's service account"
    try:
        yield
    except (ConfigException, OSError) as error:
        raise InputError("BadKubeconfig", f"cannot use {source}: {error}") from error
    # The text of the other errors is left out: it could quote the file, which holds credentials.
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError("BadKubeconfig", f"cannot use {source}: it is not valid YAML") from error
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        raise InputError("BadKubeconfig", f"cannot use {source}: it is not laid out as a kubeconfig") from error
