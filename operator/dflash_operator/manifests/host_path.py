"""Gives a new storage.hostPath folder to the pod's user. The kubelet creates it for root alone, and ignores fsGroup."""

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.manifests import pods
from dflash_operator.rollout.model.revision import Record

# A folder that has files, or that belongs to another user, was set up by someone and stays as it is.
_TAKE_IF_NEW = 'if [ -O "$1" ] && [ -z "$(ls -A "$1")" ]; then chown "$2" "$1"; fi'


def with_writable_host_path(spec: Json, record: Record, image: str) -> Json:
    """Put an init container first in a pod that writes to the store. It is the only one that runs as root."""
    context = spec.get("securityContext")
    user = context.get("runAsUser") if isinstance(context, dict) else None
    if not (record.setup.storage.host_path and record.defaults.prepare_host_path and user and context):
        return spec
    owner = f"{user}:{context.get('runAsGroup', 0)}"
    mount = {"name": names.STORE_VOLUME, "mountPath": names.STORE_MOUNT}
    arguments = ["-c", _TAKE_IF_NEW, "sh", names.STORE_MOUNT, owner]
    built = pods.tool(names.HOST_PATH_CONTAINER, image, ["sh"], arguments, [], [mount])
    built["securityContext"] |= {"runAsUser": 0, "runAsNonRoot": False}
    built["securityContext"]["capabilities"]["add"] = ["CHOWN"]
    return spec | {"initContainers": [built, *spec.get("initContainers", ())]}
