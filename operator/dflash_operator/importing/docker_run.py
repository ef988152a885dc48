"""Reads the arguments of `docker run`."""

import re

from dflash_operator.importing.containers import count_gpus, mount_path_of, note_setting, set_resource, variable_of
from dflash_operator.importing.variables import is_known, why_unknown
from dflash_operator.importing.workload import Mounted, OldWorkload

# Every other option takes a value.
_SWITCHES = re.compile(
    r"-[ditPq]+|--(detach|init|interactive|no-healthcheck|oom-kill-disable|privileged|publish-all|quiet|read-only"
    r"|replace|rm|sig-proxy|tty|use-api-socket|disable-content-trust)"
)


def read_docker_run(words: list[str], outside: dict[str, str]) -> tuple[list[str] | None, list[str], OldWorkload]:
    """Return the entry point, the arguments and the container."""
    workload, entrypoint, pending = OldWorkload("docker run"), None, list(words)
    while pending and (pending[0].startswith("-") or _stands_for_options(pending)):
        word = pending.pop(0)
        if not word.startswith("-"):
            workload.notes.to_do(f"Options of docker run were skipped: {why_unknown(word)}.")
        elif _SWITCHES.fullmatch(flag := word.partition("=")[0]):
            note_setting(workload, flag if flag.startswith("--") else flag[:2])
        else:
            flag, value = (flag, word[len(flag) + 1 :]) if word.startswith("--") else (word[:2], word[2:].lstrip("="))
            value = value or (pending.pop(0) if pending and "=" not in word else "")
            if flag == "--entrypoint":
                entrypoint = [value] if value else None
            else:
                _apply(workload, flag, value, outside)
    workload.image = pending.pop(0) if pending else None
    return entrypoint, pending, workload


def _stands_for_options(words: list[str]) -> bool:
    """Whether an unknown first word is not the image, since one of Docker's usual options follows it."""
    return not is_known(words[0]) and bool(re.match(r"(-[evp]|--(gpus|name|env|ipc|rm))\b", "".join(words[1:2])))


def _apply(workload: OldWorkload, flag: str, value: str, outside: dict[str, str]) -> None:
    match flag:
        case "--name":
            workload.name = value if is_known(value) else None
        case "-e" | "--env":
            workload.env |= variable_of(value, outside)
        case "-v" | "--volume":
            workload.mounts.append(Mounted(mount_path_of(value)))
        case "--mount" if found := re.search(r"(?:target|dst|destination)=([^,]+)", value):
            workload.mounts.append(Mounted(found[1]))
        case "-w" | "--workdir":
            workload.working_dir = workload.container["workingDir"] = value
        case "--gpus":
            workload.gpus = count_gpus(value)
        case "-m" | "--memory":
            set_resource(workload, "limits", "memory", value)
        case "--cpus":
            set_resource(workload, "limits", "cpu", value)
        case _:
            note_setting(workload, flag)
