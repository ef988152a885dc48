"""What the watches have shown. It may lag, so it only ever tells that nothing needs doing."""

from dflash_operator.api.model import Json
from dflash_operator.api.names import DEPLOYMENT_LABEL
from dflash_operator.kube import kinds
from dflash_operator.kube.kinds import Kind
from dflash_operator.kube.observe.nodes import node_of
from dflash_operator.kube.snapshot import Key, Snapshot
from dflash_operator.rollout.capacity import Node


class Cache:
    def __init__(self) -> None:
        self.snapshots: dict[Key, Snapshot] = {}
        self.nodes: dict[str, Node] = {}

    def update(self, kind: Kind, body: Json, *, deleted: bool = False) -> list[Key]:
        """Return the resources that this concerns."""
        metadata = body["metadata"]
        metadata.pop("managedFields", None)
        if kind is kinds.NODE:
            return self._update_node(metadata["name"], None if deleted else node_of(body))
        name = metadata["name"] if kind is kinds.RESOURCE else metadata.get("labels", {}).get(DEPLOYMENT_LABEL)
        if name is None:
            return []
        key = Key(metadata["namespace"], name)
        snapshot = self.snapshots.setdefault(key, Snapshot())
        if kind is kinds.RESOURCE:
            snapshot.resource = None if deleted else body
        elif deleted:
            snapshot.children[kind].pop(metadata["name"], None)
        else:
            snapshot.children[kind][metadata["name"]] = body
        if snapshot.resource is None and not any(snapshot.children.values()):
            del self.snapshots[key]
        return [key]

    def _update_node(self, name: str, node: Node | None) -> list[Key]:
        if self.nodes.get(name) == node:
            return []
        if node:
            self.nodes[name] = node
        else:
            del self.nodes[name]
        return list(self.snapshots)
