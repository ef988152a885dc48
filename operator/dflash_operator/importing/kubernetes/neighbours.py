"""The file's ConfigMaps and Secrets, which give a container its variables and files."""

import base64
import contextlib
import posixpath
from collections.abc import Iterator

from dflash_operator.api.model import Json
from dflash_operator.importing.kubernetes.shapes import GivenContainer, GivenObject
from dflash_operator.importing.variables import Variables, unknown
from dflash_operator.importing.workload import FileContext, Mounted, OldWorkload

_SOURCES = {"configMapRef": ("ConfigMap", "configMapKeyRef"), "secretRef": ("Secret", "secretKeyRef")}


def secret_values(secret: GivenObject) -> Iterator[str]:
    for value in _data_of(secret).values():
        yield value
        with contextlib.suppress(ValueError):
            yield base64.b64decode(value, validate=True).decode()


def _data_of(given: GivenObject) -> dict[str, str]:
    maps = (each for each in (given.data, given.string_data) if isinstance(each, dict))
    return {key: str(value) for each in maps for key, value in each.items()}


class Neighbours:
    def __init__(self, objects: list[GivenObject], namespace: str | None) -> None:
        near = (each for each in objects if namespace is None or each.metadata.namespace in (None, namespace))
        self.objects = list(near)
        self._data = {(each.kind, each.metadata.name): _data_of(each) for each in self.objects}

    def read_variables(self, container: GivenContainer, workload: OldWorkload, context: FileContext) -> Variables:
        """Fill in the workload's variables. Return them for expanding its command."""
        variables = Variables(context, workload.notes)
        for entry in container.env_from:
            for name, source in self._sources_in(entry, workload).items():
                self._add(name, source, workload, variables, context)
        for each in container.env:
            if each.value_from:
                self._add(each.name, each.value_from, workload, variables, context)
            else:
                workload.env[each.name] = variables.in_kubernetes(each.value)
                variables.set(each.name, workload.env[each.name])
                workload.env_sources.pop(each.name, None)
        return variables

    def files_in(self, mounted: Mounted) -> dict[str, str]:
        match mounted.volume:
            case {"configMap": {"name": str(name)} as source}:
                data = self._data.get(("ConfigMap", name), {})
            case _:
                return {}
        if isinstance(items := source.get("items"), list):
            pairs = ((str(each.get("path")), str(each.get("key"))) for each in items if isinstance(each, dict))
            data = {path: data[key] for path, key in pairs if key in data}
        if file := mounted.mount.get("subPath"):
            return {mounted.path: data[file]} if file in data else {}
        return {posixpath.join(mounted.path, path): text for path, text in data.items()}

    def _sources_in(self, entry: Json, workload: OldWorkload) -> dict[str, Json]:
        """Spell an envFrom out as single variables, if the file has its object. Otherwise carry it as it is."""
        for field, (kind, single) in _SOURCES.items():
            name = str(reference.get("name")) if isinstance(reference := entry.get(field), dict) else None
            if name and (keys := self._data.get((kind, name))):
                return {f"{entry.get('prefix', '')}{key}": {single: {"name": name, "key": key}} for key in keys}
            if name:
                workload.container.setdefault("envFrom", []).append(entry)
                workload.notes.to_do(
                    f"envFrom is kept, but {kind} {name} is not in the file. If it holds the API key or the hub's"
                    " token, name them in engine.apiKeySecretRef and hfTokenSecretRef, or import it too."
                )
        return {}

    def _add(self, name: str, source: Json, workload: OldWorkload, variables: Variables, context: FileContext) -> None:
        value = context.given.get(name, unknown(name))
        match source:
            case {"configMapKeyRef": {"name": str(config_map), "key": str(key)}}:
                value = self._data.get(("ConfigMap", config_map), {}).get(key, value)
        variables.set(name, value)
        workload.env[name], workload.env_sources[name] = value, source
