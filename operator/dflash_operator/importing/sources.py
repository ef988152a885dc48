"""Turns a model argument into a URI: a repo, a bucket, a folder on a claim, or a claim that is yet to be filled."""

import posixpath
import re

from dflash_operator.api.model import Json
from dflash_operator.api.uri import URI, URI_HELP, HubRepo, parse_uri
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.variables import is_known, readable, why_unknown
from dflash_operator.importing.workload import CannotImportError
from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import parse_config

_REPO = re.compile(r"\w[-\w.]*(/\w[-\w.]*)?", re.ASCII)
_SNAPSHOT = re.compile(r".*/models--([-\w.]+?)--([-\w.]+)/snapshots/([0-9a-f]{40})", re.ASCII)


def source_of(conversion: Conversion, role: str, model: str, revision: str | None, chosen: str | None) -> Json:
    """Build spec.target or spec.drafter. `chosen` is the URI that the user gave for it."""
    folder = _folder_of(conversion, model)
    if chosen and not re.fullmatch(URI, chosen):
        raise CannotImportError(f"--{role} is not a model's address: {URI_HELP}")
    if not chosen and not is_known(model):
        raise CannotImportError(f"the {role} is not known: {why_unknown(model)}, or give --{role} URI")
    source: Json = {"uri": chosen or (_uri_of(conversion, role, folder) if folder else f"hf://{model}")}
    conversion.model_folders += [folder] if folder else []
    if revision and not folder and _takes_a_revision(source["uri"]):
        source["revision"] = revision
    elif revision:
        conversion.notes.left_out(f"The {role}'s revision", "it does not apply to this address")
    if role == "drafter":
        _carry_mounted_config(conversion, source, model, folder)
    return source


def _takes_a_revision(uri: str) -> bool:
    location = parse_uri(uri)
    return isinstance(location, HubRepo) and location == HubRepo(location.repo_id)


def _folder_of(conversion: Conversion, model: str) -> str | None:
    """Return the model's path or URL, or None for a repo."""
    workload = conversion.workload
    if "://" in model:
        return model
    path = posixpath.normpath(posixpath.join(workload.working_dir or "", model))
    mount = workload.mount_of(path)
    # In a working folder that is mounted, org/name may be either. It is more often a repo.
    is_there = path in workload.downloads or (
        mount and ("/" not in model or not mount.holds(workload.working_dir or ""))
    )
    return path if is_there or not _REPO.fullmatch(model) else None


def _uri_of(conversion: Conversion, role: str, folder: str) -> str:
    workload = conversion.workload
    mount = workload.mount_of(folder)
    if re.fullmatch(URI, uri := workload.downloads.get(folder, "")):
        return uri
    if folder.startswith(("hf://", "s3://")) and re.fullmatch(URI, folder):
        return folder
    if mount and mount.claim:
        return f"pvc://{mount.claim}/{mount.path_in_volume(folder)}".rstrip("/")
    if found := _SNAPSHOT.fullmatch(folder):
        return f"hf://{found[1]}/{found[2]}@{found[3]}"
    uri = f"pvc://{conversion.name}-weights/{role}"
    shown = "" if conversion.secrets.are_in(folder) else f" ({readable(folder)})"
    conversion.notes.to_do(
        f"The {role}{shown} is neither a repo nor on a claim, so the manifest says {uri}. Copy it to a claim of that"
        f" name, or import again with --{role} hf://ORG/REPO."
    )
    return uri


def _carry_mounted_config(conversion: Conversion, source: Json, model: str, folder: str | None) -> None:
    """Turn a config.json that is mounted over the drafter's own into configOverrides."""
    workload = conversion.workload
    in_cache = f"/models--{model.replace('/', '--')}/"
    for path in {each.path: None for each in workload.mounts if each.path.endswith("/config.json")}:
        if not (posixpath.dirname(path) == folder or in_cache in path):
            continue
        workload.mounts = [each for each in workload.mounts if each.path != path]
        try:
            config = parse_config(workload.files.get(path, "").encode(errors="replace"))
        except DamageError:
            config = {}
        if config and not conversion.secrets.are_in(config):
            source["configOverrides"] = config
            conversion.notes.changed("The mounted config.json is now merged over the drafter's, and does not hide it.")
        else:
            conversion.notes.to_do(f"Copy the JSON that is mounted at {path} into drafter.configOverrides.")
