"""What `docker run` and Compose have in common."""

import re

from dflash_operator.importing.variables import is_known, unknown, why_unknown
from dflash_operator.importing.workload import OldWorkload

_REASONS = {
    ("ports", "expose", "publish", "p", "network", "net", "network_mode", "networks"): "clients use the new Service",
    ("ipc", "shm_size"): "the operator mounts a /dev/shm in memory",
    ("healthcheck", "restart", "rm", "detach", "d", "interactive", "i", "tty", "t"): "the operator runs the pods",
    ("user", "u"): "the engine runs as a user without privileges",
}


def variable_of(entry: str, outside: dict[str, str]) -> dict[str, str]:
    """Read NAME=VALUE. A name alone takes its value from outside the container."""
    name, has_value, value = entry.partition("=")
    return {name: value if has_value else outside.get(name, unknown(name))}


def mount_path_of(entry: str) -> str:
    """Return the container's path in SOURCE:PATH:MODE. A source on Windows has a colon of its own."""
    return next((part for part in entry.split(":")[1:][::-1] if part.startswith("/")), entry)


def count_gpus(request: str) -> int | None:
    """Count the GPUs of "2" or "device=0,1". None stands for all."""
    request = request.strip("\"'")
    if found := re.search(r"device=([^=]*?)(,\w+=|$)", request):
        return len(found[1].split(",")) if is_known(request) and found[1] != "all" else None
    return int(found[1]) if (found := re.match(r"(?:count=)?([0-9]{1,4})(,|$)", request)) else None


def set_resource(workload: OldWorkload, section: str, name: str, amount: str) -> None:
    if not is_known(amount):
        workload.notes.left_out(f"The {name} in {section}", why_unknown(amount))
        return
    # Docker's g is Kubernetes' Gi.
    amount = re.sub(r"(?i)([kmgt]?)i?b?$", lambda unit: unit[1] and f"{unit[1].upper()}i", amount, count=1)
    workload.engine.setdefault("resources", {}).setdefault(section, {})[name] = amount


def note_setting(workload: OldWorkload, name: str) -> None:
    key = name.lstrip("-").replace("-", "_")
    if key == "env_file":
        workload.notes.to_do(f"The file of {name} was not read. Carry over its variables, and any API key or token.")
    else:
        reasons = (why for keys, why in _REASONS.items() if key in keys)
        workload.notes.left_out(name, next(reasons, "a DFlashDeployment has no such setting"))
