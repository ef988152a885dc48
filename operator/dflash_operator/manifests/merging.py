"""Merges a podTemplate over the engine's pod."""

from typing import Any

# Other lists have no identity, or one that is not the name: a volume may be mounted twice.
_MERGED_BY_NAME = ("containers", "initContainers", "volumes", "env", "imagePullSecrets")


def merged(base: Any, patch: Any, key: str = "") -> Any:
    if isinstance(base, dict) and isinstance(patch, dict):
        both = base | {name: merged(base.get(name), value, name) for name, value in patch.items()}
        return {name: value for name, value in both.items() if value is not None}
    if not (isinstance(base, list) and isinstance(patch, list)):
        return patch
    if key not in _MERGED_BY_NAME or not all(isinstance(item, dict) for item in patch):
        return [*base, *(item for item in patch if item not in base)]
    by_name = {item["name"]: item for item in base}
    for item in patch:
        # A variable has a value or a source, never both.
        name = str(item.get("name"))
        by_name[name] = item if key == "env" else merged(by_name.get(name), item)
    return list(by_name.values())
