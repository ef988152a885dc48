"""Reads a Compose file, in which every scalar is text."""

import shlex
from typing import Annotated, Any

from pydantic import BeforeValidator

from dflash_operator.api.model import Json
from dflash_operator.importing.containers import count_gpus, mount_path_of, note_setting, set_resource, variable_of
from dflash_operator.importing.launches import in_container
from dflash_operator.importing.shapes import Foreign
from dflash_operator.importing.variables import Variables
from dflash_operator.importing.workload import CannotImportError, EngineCommand, FileContext, Mounted, OldWorkload


def _as_words(command: Any) -> Any:
    if not isinstance(command, str):
        return command
    words = shlex.shlex(command, posix=True)
    words.whitespace, words.whitespace_split, words.commenters = f"{words.whitespace}\xa0", True, ""
    # A backslash at the end of a line leaves a word that is only a line break.
    return [word for word in words if not word.isspace()]


def _as_entries(variables: Any) -> Any:
    if not isinstance(variables, dict):
        return variables
    return [name if value is None else f"{name}={value}" for name, value in variables.items()]


def _as_mount_path(volume: Any) -> Any:
    return volume.get("target") if isinstance(volume, dict) else mount_path_of(str(volume))


class _Device(Foreign):
    count: str = "all"
    device_ids: list[str] = []


class _Amounts(Foreign):
    cpus: str | None = None
    memory: str | None = None
    devices: list[_Device] = []


class _ComposeResources(Foreign):
    limits: _Amounts = _Amounts()
    reservations: _Amounts = _Amounts()


class _Deploy(Foreign):
    replicas: str | None = None
    resources: _ComposeResources = _ComposeResources()


class _ComposeService(Foreign):
    image: str | None = None
    entrypoint: Annotated[list[str], BeforeValidator(_as_words)] | None = None
    command: Annotated[list[str], BeforeValidator(_as_words)] = []
    environment: Annotated[list[str], BeforeValidator(_as_entries)] = []
    volumes: list[Annotated[str, BeforeValidator(_as_mount_path)]] = []
    working_dir: str | None = None
    gpus: Annotated[list[_Device], BeforeValidator(lambda all_: [{}] if isinstance(all_, str) else all_)] = []
    cpus: str | None = None
    mem_limit: str | None = None
    mem_reservation: str | None = None
    deploy: _Deploy = _Deploy()


def read_compose(document: Json, context: FileContext) -> list[EngineCommand]:
    """Read a whole file, some of its services, or the body of one."""
    services = document.get("services", {"engine": document} if isinstance(document.get("image"), str) else document)
    if not isinstance(services, dict):
        raise CannotImportError("services is not valid: write a map of names to services")
    commands = []
    for name in (name for name, service in services.items() if isinstance(service, dict)):
        found = _read_service(name, _extended(name, services), context)
        if not found:
            context.notes.left_out(f"Service {name}", "it starts no engine")
        commands += found
    if "include" in document:
        context.notes.left_out("include", "other files are not read; import the output of docker compose config")
    return commands


def _extended(name: str, services: Json) -> Json:
    service: Json = services[name]
    parent = service.get("extends")
    if isinstance(parent, dict) and "file" not in parent:
        parent = parent.get("service")
    if not (isinstance(parent, str) and isinstance(services.get(parent), dict)):
        return service
    base = _extended(parent, services)
    both = base | {key: value for key, value in service.items() if key != "extends"}
    for key, as_list in (("environment", _as_entries), ("volumes", lambda volumes: volumes)):
        if isinstance(first := as_list(base.get(key)), list) and isinstance(second := as_list(service.get(key)), list):
            both[key] = first + second
    return both


def _read_service(name: str, body: Json, context: FileContext) -> list[EngineCommand]:
    workload = OldWorkload(f"service {name}", name)
    variables = Variables(context, workload.notes)
    read = {key: value for key, value in body.items() if key in _ComposeService.model_fields and value is not None}
    service = _ComposeService.read(workload.title, _interpolated(read, variables))
    workload.image, workload.mounts = service.image, list(map(Mounted, service.volumes))
    if service.working_dir:
        workload.working_dir = workload.container["workingDir"] = service.working_dir
    for entry in service.environment:
        workload.env |= variable_of(entry, context.given)
    for variable, value in workload.env.items():
        context.secrets.notice(variable, value)
    _read_deploy(service, workload)
    for key in (key for key in body if key not in _ComposeService.model_fields):
        if key == "extends":
            workload.notes.to_do("The file of extends was not read. Import the output of docker compose config.")
        else:
            note_setting(workload, key)
    return in_container(service.entrypoint, service.command, workload, context)


def _read_deploy(service: _ComposeService, workload: OldWorkload) -> None:
    deploy = service.deploy
    limits, reservations = deploy.resources.limits, deploy.resources.reservations
    amounts = {
        ("limits", "cpu"): limits.cpus or service.cpus,
        ("limits", "memory"): limits.memory or service.mem_limit,
        ("requests", "cpu"): reservations.cpus,
        ("requests", "memory"): reservations.memory or service.mem_reservation,
    }
    for (section, name), amount in amounts.items():
        if amount:
            set_resource(workload, section, name, amount)
    for device in (*service.gpus, *reservations.devices):
        workload.gpus = count_gpus(f"device={','.join(device.device_ids)}" if device.device_ids else device.count)
    if deploy.replicas:
        workload.spec["replicas"] = int(deploy.replicas) if deploy.replicas.isdecimal() else deploy.replicas
    for key in (*deploy.others, *(f"resources.{key}" for key in (*limits.others, *reservations.others))):
        note_setting(workload, f"deploy.{key}")


def _interpolated(value: Any, variables: Variables) -> Any:
    if isinstance(value, dict):
        return {key: _interpolated(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_interpolated(each, variables) for each in value]
    return variables.in_compose(value) if isinstance(value, str) else value
