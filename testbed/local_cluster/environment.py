"""A container's environment variables, and their expansion in its command."""

import re

from .errors import Blocked
from .sources import read_source


def expand(text, variables):
    """Replace $(NAME) and $$ as Kubernetes does: an unknown name stays as it is written."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[0] == "$$" else variables.get(match[1], match[0]), text
    )


def resolve_environment(api, pod, container):
    namespace = pod["metadata"]["namespace"]
    variables = {}
    for source in container.get("envFrom", []):
        kind, ref = ("secret", source["secretRef"]) if "secretRef" in source else ("configmap", source["configMapRef"])
        data = read_source(api, namespace, kind, ref["name"], optional=ref.get("optional"))
        variables |= {source.get("prefix", "") + key: value.decode() for key, value in data.items()}
    for entry in container.get("env", []):
        match entry.get("valueFrom"):
            case None:
                value = expand(entry.get("value", ""), variables)
            case {"secretKeyRef": ref}:
                value = _key(api, namespace, "Secret", ref)
            case {"configMapKeyRef": ref}:
                value = _key(api, namespace, "ConfigMap", ref)
            case {"fieldRef": ref}:
                value = _field(pod, ref["fieldPath"])
            case other:
                raise Blocked(f"the local node does not support {', '.join(other)}")
        if value is not None:
            variables[entry["name"]] = value
    return variables


def _key(api, namespace, kind, ref):
    data = read_source(api, namespace, kind.lower(), ref["name"], optional=ref.get("optional"))
    if ref["key"] in data:
        return data[ref["key"]].decode()
    if ref.get("optional"):
        return None
    raise Blocked(f"couldn't find key {ref['key']} in {kind} {namespace}/{ref['name']}")


def _field(pod, path):
    if match := re.fullmatch(r"metadata\.(labels|annotations)\['(.+)'\]", path):
        return pod["metadata"].get(match[1], {}).get(match[2], "")
    section, name = path.split(".")
    return pod[section].get(name.replace("IPs", "IP"), "")  # There is one address of each kind.
