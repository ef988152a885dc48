"""Keeps every state that the objects around one resource go through, for the invariants."""

import functools
import json

from dflash_operator.api import names
from testbed.chaos import invariants
from testbed.local_cluster.api import ApiError
from testbed.local_cluster.watcher import Watcher

_ROOTS = {
    "pods": "/api/v1",
    "events": "/api/v1",
    "replicasets": "/apis/apps/v1",
    "controllerrevisions": "/apis/apps/v1",
    names.PLURAL: f"/apis/{names.API_VERSION}",
}


class Recorder:
    def __init__(self, cluster, namespace):
        self._cluster, self._namespace = cluster, namespace
        self._changes, self._engines = [], {}
        self._watchers = [
            Watcher(cluster.api, f"{root}/namespaces/{namespace}/{plural}", functools.partial(self._note, plural))
            for plural, root in _ROOTS.items()
        ]

    def close(self):
        for watcher in self._watchers:
            watcher.close()

    def violations(self, secrets, logs, **allowances):
        changes = sorted(self._changes, key=lambda change: int(change.body["metadata"]["resourceVersion"]))
        pods = {change.body["metadata"]["name"] for change in changes if change.plural == "pods"}
        texts = {f"the log of pod {pod}": self._cluster.logs(self._namespace, pod) for pod in pods}
        texts |= {plural: json.dumps([each.body for each in changes if each.plural == plural]) for plural in _ROOTS}
        texts["the operator's log"] = logs
        return invariants.violations(changes, **allowances) + invariants.leaks(secrets, texts)

    def _note(self, plural, body, gone):
        self._changes.append(invariants.Change(plural, body, gone))
        if plural != "pods":
            return
        self._engines.pop(body["metadata"]["uid"], None)
        if not gone and invariants.is_running_engine(body) and "deletionTimestamp" not in body["metadata"]:
            self._engines[body["metadata"]["uid"]] = body
        # Only a Job prunes, so the store is looked at whenever any pod changes.
        for engine in self._engines.values():
            if (in_store := self._store_of(engine)) is not None:
                self._changes.append(invariants.Change(plural, engine, in_store=in_store))

    def _store_of(self, pod):
        claims = [
            volume["persistentVolumeClaim"] for volume in pod["spec"]["volumes"] if "persistentVolumeClaim" in volume
        ]
        try:
            store = self._cluster.claim_folder(self._namespace, claims[0]["claimName"])
        except ApiError:
            return None
        return frozenset(folder for folder in invariants.folders_of(pod) if (store / folder / "config.json").exists())
