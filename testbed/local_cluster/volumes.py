"""Gives each volume of a pod a folder on the host."""

from .api import ApiError
from .errors import Blocked
from .sources import read_source

TOKEN_SECONDS = 7 * 24 * 3600


class Volumes:
    def __init__(self, api, root, authority):
        self._authority = authority
        self._api = api
        self._root = root

    def claim_folder(self, claim):
        # By uid, so that a new claim of an old name starts empty.
        return _made(self._root / "claims" / claim["metadata"]["uid"])

    def host_folder(self, node, path):
        return _made(self._on_node(node, path))

    def _on_node(self, node, path):
        # Each node has a disk of its own, and no manifest writes to this machine's.
        return self._root / "nodes" / node / path.lstrip("/")

    def set_up(self, pod, scratch):
        """Return {volume name: folder}. What lives only as long as the pod goes under `scratch`."""
        folders = {}
        for volume in pod["spec"].get("volumes", []):
            name = volume["name"]
            try:
                folders[name] = self._set_up(pod, volume, scratch / name)
            except (Blocked, ApiError) as error:
                raise Blocked(f'MountVolume.SetUp failed for volume "{name}" : {error}') from error
        return folders

    def _set_up(self, pod, volume, scratch):
        namespace = pod["metadata"]["namespace"]
        match volume:
            case {"emptyDir": _}:
                return _made(scratch)
            case {"configMap": source}:
                return self._write_keys(namespace, "configmap", source["name"], source, scratch)
            case {"secret": source}:
                return self._write_keys(namespace, "secret", source["secretName"], source, scratch)
            case {"hostPath": source}:
                return made_by_the_kubelet(self._on_node(pod["spec"]["nodeName"], source["path"]))
            case {"persistentVolumeClaim": {"claimName": name}}:
                return self.claim_folder(self._api.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"))
            case {"projected": _, "name": name} if name.startswith("kube-api-access-"):  # Admission adds it.
                return self._write_account(pod, _made(scratch))
        raise Blocked("the local node does not support this kind of volume")

    def _write_account(self, pod, folder):
        """Write the ServiceAccount's files. The token is bound to the pod, and lasts long enough to need no renewal."""
        namespace, name, uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
        request = {"expirationSeconds": TOKEN_SECONDS, "boundObjectRef": {"kind": "Pod", "name": name, "uid": uid}}
        (folder / "token").write_text(self._api.post(path, {"spec": request})["status"]["token"])
        (folder / "namespace").write_text(namespace)
        (folder / "ca.crt").write_bytes(self._authority.read_bytes())
        return folder

    def _write_keys(self, namespace, kind, name, source, folder):
        data = read_source(self._api, namespace, kind, name, optional=source.get("optional"))
        paths = {item["path"]: item["key"] for item in source.get("items", [])} or {key: key for key in data}
        for path, key in paths.items():
            if key in data:
                _made((folder / path).parent)
                (folder / path).write_bytes(data[key])
            elif not source.get("optional"):
                raise Blocked(f"{kind} references non-existent key: {key}")
        return _made(folder)


def made_by_the_kubelet(folder):
    """Create a missing folder of a hostPath. It is root's, whatever the pod's fsGroup, so pods cannot write to it."""
    if not folder.exists():
        above = next(parent for parent in folder.parents if parent.exists())
        mode = above.stat().st_mode
        above.chmod(mode | 0o200)
        _made(folder).chmod(0o555)
        above.chmod(mode)
    return folder


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder
