"""Keeps the mounts that the engine still needs, and finds the paths in its settings that nothing mounts."""

import re

from dflash_operator.api import names
from dflash_operator.api.uri import ClaimFolder, parse_uri
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.variables import readable
from dflash_operator.importing.workload import Mounted, is_within

_PATH = re.compile(r"""(?:^|(?<=[="]))(?:~|[.]{1,2})?/[-\w.][^\s",]*""")
_SCRATCH = ("/dev/shm", "/tmp", "/home/dflash")
_CACHE = re.compile(r"/[.](cache|triton)(/|$)|huggingface")
_NOT_A_FILE = re.compile("--[-a-z]*(root-path|endpoints?|prefix(es)?)=")


def carry_mounts(conversion: Conversion) -> None:
    workload, engine = conversion.workload, conversion.engine
    _move_paths_on_the_targets_claim(conversion)
    texts = [*engine["extraArgs"], *(each.get("value", "") for each in engine["env"]), workload.working_dir or ""]
    texts += map(str, conversion.spec["speculation"].get("extraOptions", {}).values())
    paths = [path for text in texts if not _NOT_A_FILE.match(text) for path in _PATH.findall(text)]
    for mounted in workload.mounts:
        is_used = any(workload.mount_of(path) is mounted for path in paths)
        if why := _why_needless(conversion, mounted, is_used):
            conversion.notes.left_out(f"The mount at {readable(mounted.path)}", why)
        elif not mounted.volume or "hostPath" in mounted.volume or conversion.secrets.are_in(mounted.volume):
            why = (
                "it seems to hold a secret"
                if mounted.volume and "hostPath" not in mounted.volume
                else "it is the host's"
            )
            conversion.notes.to_do(
                f"The mount at {readable(mounted.path)} was skipped: {why}. If the engine needs it, mount a claim or a"
                " ConfigMap there in podTemplate."
            )
        else:
            workload.container.setdefault("volumeMounts", []).append(mounted.mount)
            if mounted.volume not in (volumes := workload.pod.setdefault("volumes", [])):
                volumes.append(mounted.volume)
    if not workload.image:
        for path in paths:
            conversion.notes.to_do(f"The pod has no {path}. Mount it in podTemplate, or build it into engine.image.")


def _targets_claim(conversion: Conversion) -> str | None:
    location = parse_uri(conversion.spec["target"]["uri"])
    return location.claim if isinstance(location, ClaimFolder) else None


def _move_paths_on_the_targets_claim(conversion: Conversion) -> None:
    """The operator mounts that whole claim elsewhere, and a pod cannot have it twice."""
    claim, engine = _targets_claim(conversion), conversion.engine

    def moved(found: re.Match[str]) -> str:
        mounted = conversion.workload.mount_of(found[0])
        if not (claim and mounted and mounted.claim == claim):
            return found[0]
        path = f"{names.CLAIMS_MOUNT}/{claim}/{mounted.path_in_volume(found[0])}".rstrip("/")
        conversion.notes.changed(f"{found[0]} is now {path}, and read-only.")
        return path

    engine["extraArgs"] = [_PATH.sub(moved, each) for each in engine["extraArgs"]]
    for variable in (each for each in engine["env"] if "value" in each):
        variable["value"] = _PATH.sub(moved, variable["value"])


def _why_needless(conversion: Conversion, mounted: Mounted, is_used: bool) -> str | None:
    if mounted.path.rstrip("/") in _SCRATCH:
        return "the operator mounts its own"
    if mounted.claim and mounted.claim == _targets_claim(conversion):
        return "the operator mounts the target's claim"
    if any(is_within(mounted.path, own) for own in (names.STORE_MOUNT, names.CLAIMS_MOUNT)):
        return "the operator has the models there"
    if is_used:
        return None
    if any(map(mounted.holds, conversion.model_folders)):
        return "target and drafter say where the models are"
    if _CACHE.search(mounted.path) or any(map(mounted.holds, conversion.cache_folders)):
        return "the operator has its own cache, and fetches the models again"
    return None
