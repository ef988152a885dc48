"""Finds the cluster, the user and the namespace that kubectl would.

The kubernetes package logs in, but the files are merged here: of several current contexts it takes the last and
kubectl the first, so a retry could reach another cluster than the user's kubectl does.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.client import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.incluster_config import load_incluster_config
from kubernetes.config.kube_config import load_kube_config_from_dict

from dflash_operator.api.model import Json
from dflash_operator.cli.plugin.failure import Failure, Mistake

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_MOST_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Login:
    configuration: Configuration
    namespace: str
    impersonation: tuple[tuple[str, str], ...] = ()
    """Headers, for a user that acts as another."""


def log_in(kubeconfig: str | None, context: str | None) -> Login:
    named = os.path.expanduser(kubeconfig or "")  # noqa: PTH111  Path's own raises for an unknown user
    files = [Path(named)] if named else [path for path in _default_files() if path.exists()]
    try:
        if files:
            return _as_user(_merged(files), context)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            return _as_pod()
    except (ConfigException, OSError) as error:
        raise _unusable(files, str(error)) from error
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        raise _unusable(files, "it is not laid out as a kubeconfig") from error
    looked = ", ".join(map(str, _default_files()))
    raise Mistake("NoKubeconfig", f"no cluster is set up (looked for {looked}): give --kubeconfig, or set KUBECONFIG")


def _default_files() -> list[Path]:
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    return listed or [Path.home() / ".kube" / "config"]


def _as_pod() -> Login:
    configuration = Configuration()
    load_incluster_config(configuration)
    return Login(configuration, _POD_NAMESPACE.read_text().strip())


def _as_user(config: Json, context: str | None) -> Login:
    contexts = {entry["name"]: entry["context"] for entry in config["contexts"]}
    chosen = context or config["current-context"]
    if chosen not in contexts:
        problem = f"has no context {chosen!r}" if chosen else "sets no current context"
        choice = f"give --context with one of {', '.join(contexts)}" if contexts else "it names no cluster at all"
        raise Mistake("NoContext", f"the kubeconfig {problem}: {choice}")
    configuration = Configuration(host="")
    load_kube_config_from_dict(config, chosen, configuration, persist_config=False)
    if not configuration.host:
        raise ConfigException(f"the cluster of context {chosen!r} has no server")
    user: Json = next((each["user"] for each in config["users"] if each["name"] == contexts[chosen].get("user")), {})
    if user.get("exec") and not (configuration.api_key or configuration.cert_file):
        # The package has logged why, and would go on as nobody.
        raise Failure("LoginFailed", f"{user['exec']['command']}, the kubeconfig's login program, failed: log in again")
    acting_as = [("Impersonate-User", user["as"])] if user.get("as") else []
    acting_as += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    return Login(configuration, contexts[chosen].get("namespace") or "default", tuple(acting_as))


def _merged(files: list[Path]) -> Json:
    """The first file to set a value wins."""
    documents = {path: _read(path) for path in files}
    current = next(filter(None, (document.get("current-context") for document in documents.values())), None)
    config: Json = {"current-context": current}
    for section, key in _SECTIONS.items():
        entries: dict[str, Json] = {}
        for path, document in documents.items():
            for entry in document.get(section) or ():
                entries.setdefault(entry["name"], _anchored(entry.get(key) or {}, path.absolute().parent))
        config[section] = [{"name": name, key: settings} for name, settings in entries.items()]
    return config


def _anchored(settings: Json, folder: Path) -> Json:
    """A relative path starts at the file that holds it."""
    anchored = settings | {key: str(folder / settings[key]) for key in _FILE_KEYS if settings.get(key)}
    if os.sep in (plugin := settings.get("exec") or {}).get("command", ""):
        anchored["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return anchored


def _read(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise _unusable([path], f"it is larger than {_MOST_BYTES // 2**20} MiB")
        return yaml.safe_load(content) or {}
    except OSError as error:
        raise _unusable([path], str(error.strerror)) from error
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message would quote the file, which holds credentials.
        raise _unusable([path], "it is not valid YAML") from error


def _unusable(files: list[Path], why: str) -> Mistake:
    source = f"the kubeconfig {', '.join(map(str, files))}" if files else "the pod's service account"
    return Mistake("BadKubeconfig", f"cannot use {source}: {why}")
