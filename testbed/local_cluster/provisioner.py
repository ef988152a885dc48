"""The StorageClasses, and a provisioner that leaves the binding to the real scheduler and volume controller."""

import contextlib
import shutil

from .api import ApiError
from .watcher import Watcher

NAME = "dflash.dev/local"
STORAGE_CLASS = {
    "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": NAME,
    "volumeBindingMode": "WaitForFirstConsumer",
    "allowVolumeExpansion": True,
}
ZONE = "topology.kubernetes.io/zone"
# The default class has disks of one node. These have network disks, which attach to any node of zone "a".
ZONAL_CLASSES = [
    {"metadata": {"name": name}, "provisioner": NAME, "volumeBindingMode": mode, "parameters": {"zone": "a"}}
    for name, mode in (("zone-a", "WaitForFirstConsumer"), ("zone-a-immediate", "Immediate"))
]
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
VOLUMES = "/api/v1/persistentvolumes"


class Provisioner:
    def __init__(self, api, volumes):
        self._api = api
        self._volumes = volumes

    def start(self):
        for each in (STORAGE_CLASS, *ZONAL_CLASSES):
            self._api.post(CLASSES, each)
        self._watcher = Watcher(self._api, "/api/v1/persistentvolumeclaims", self._observe)

    def close(self):
        self._watcher.close()

    def _observe(self, claim, gone):
        # The volume controller sets this once the claim is due: for the default class, when a node is chosen.
        if claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/storage-provisioner") != NAME:
            return
        with _done_already():
            if gone:
                shutil.rmtree(self._volumes.claim_folder(claim), ignore_errors=True)
                self._api.delete(f"{VOLUMES}/{_volume_name(claim)}")
            elif "volumeName" not in claim["spec"]:
                self._api.post(VOLUMES, self._volume_for(claim))
            elif claim["status"].get("capacity", _size(claim)) != _size(claim):
                self._expand(claim)

    def _volume_for(self, claim):
        metadata, spec = claim["metadata"], claim["spec"]
        volume = {
            "capacity": _size(claim),
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "hostPath": {"path": str(self._volumes.claim_folder(claim))},
        }
        node = metadata["annotations"].get("volume.kubernetes.io/selected-node")
        rule = None
        if zone := self._api.get(f"{CLASSES}/{spec['storageClassName']}").get("parameters", {}).get("zone"):
            rule = {"key": ZONE, "operator": "In", "values": [zone]}
        elif node and not {"ReadWriteMany", "ReadOnlyMany"} & set(spec["accessModes"]):
            hostname = self._api.get(f"/api/v1/nodes/{node}")["metadata"]["labels"]["kubernetes.io/hostname"]
            rule = {"key": "kubernetes.io/hostname", "operator": "In", "values": [hostname]}
        if rule:
            volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
        return {"metadata": {"name": _volume_name(claim)}, "spec": volume}

    def _expand(self, claim):
        path = "/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}/status".format_map(claim["metadata"])
        self._api.patch(f"{VOLUMES}/{claim['spec']['volumeName']}", {"spec": {"capacity": _size(claim)}})
        self._api.patch(path, {"status": {"capacity": _size(claim)}})


def _volume_name(claim):
    return f"pvc-{claim['metadata']['uid']}"


def _size(claim):
    return {"storage": claim["spec"]["resources"]["requests"]["storage"]}


@contextlib.contextmanager
def _done_already():
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise
