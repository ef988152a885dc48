"""Carries over the containers that run beside the engine, unless that could print a secret."""

import re

from pydantic import ValidationError

from dflash_operator.api.host_access import host_access
from dflash_operator.api.model import Json
from dflash_operator.api.pod_template import PodTemplate
from dflash_operator.importing.conversion import Conversion

# After -c comes a script, and after -a or -p perhaps a password. No rule could tell.
_SHORT_FLAG = re.compile(r"(^|\s)-[A-Za-z]")


def carry_sidecars(conversion: Conversion) -> None:
    workload = conversion.workload
    for field, container, volumes in workload.sidecars:
        title = f"The container {container['name']}"
        rest = {key: value for key, value in container.items() if key != "env"}
        commands = " ".join(_commands_in(rest))
        if _SHORT_FLAG.search(commands) or conversion.secrets.are_in([rest, volumes, commands]):
            conversion.notes.to_do(f"{title} was skipped, as it may hold a secret. Copy it to podTemplate if needed.")
        elif not _fits_a_template(container, volumes):
            conversion.notes.to_do(f"{title} was skipped: it reaches the node, or uses a name of the operator's.")
        else:
            env = [_without_secret(conversion, container["name"], each) for each in container.get("env", ())]
            workload.pod.setdefault(field, []).append(rest | ({"env": env} if env else {}))
            for volume in volumes:
                if volume not in workload.pod.setdefault("volumes", []):
                    workload.pod["volumes"].append(volume)
            conversion.notes.to_do(
                f"{title} now runs without root, and the new Service leads past it to the engine's port 8000. Check it."
            )


def _commands_in(value: object, key: str = "") -> list[str]:
    if isinstance(value, dict):
        return [word for name, each in value.items() for word in _commands_in(each, name)]
    return list(map(str, value)) if isinstance(value, list) and key in ("command", "args") else []


def _fits_a_template(container: Json, volumes: list[Json]) -> bool:
    try:
        return not host_access(PodTemplate.model_validate({"spec": {"containers": [container], "volumes": volumes}}))
    except ValidationError:
        return False


def _without_secret(conversion: Conversion, container: str, variable: Json) -> Json:
    conversion.secrets.notice(variable["name"], variable.get("value") or "")
    if not (variable.get("value") and conversion.secrets.are_in(variable)):
        return variable
    reference = conversion.in_new_secret(f"{container}.{variable['name']}")
    return {"name": variable["name"], "valueFrom": {"secretKeyRef": reference}}
