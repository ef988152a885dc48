"""Finds the commands that start an engine: behind `sh -c`, `docker run`, other wrappers or an image's entry point."""

import posixpath
import re
from collections.abc import Sequence

from dflash_operator.engines.base import flag_of
from dflash_operator.engines.dialects.registry import DIALECTS
from dflash_operator.importing.docker_run import read_docker_run
from dflash_operator.importing.downloads import download_by
from dflash_operator.importing.shell import ASSIGNMENT, Invocation, Script
from dflash_operator.importing.workload import EngineCommand, FileContext, OldWorkload

_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl")
_PLAIN_WRAPPER = re.compile(r"exec|env|nohup|sudo|time|tini|dumb-init|uv|run|python[0-9.]*|-u|--")
_ONLY_MENTION_IT = ("pkill", "pgrep", "grep", "which")
_NOT_AN_ENGINE = re.compile("router|operator|exporter|bench|proxy|gateway")
# Only these are named in a note. Any other first word could be a secret that a lost backslash left on its own line.
_WELL_KNOWN = re.compile(
    r"pip3?|uv|apt(-get)?|cd|mkdir|cp|ln|sed|cat|curl|wget|git|sleep|ray|ulimit|docker|python3?|hf"
)


def in_script(text: str, workload: OldWorkload, context: FileContext) -> list[EngineCommand]:
    return _in_script(text, (), workload.env, workload, context)


def in_container(
    entrypoint: list[str] | None, arguments: list[str], workload: OldWorkload, context: FileContext
) -> list[EngineCommand]:
    if found := _in_words([*(entrypoint or ()), *arguments], workload.env, workload, context):
        return found
    if entrypoint or not arguments or not (engine := _engine_of(workload.image or "", arguments)):
        return []
    return [EngineCommand(engine, arguments[arguments[0] == "serve" :], workload.env, workload)]


def _engine_of(image: str, arguments: Sequence[str]) -> str | None:
    """Guess the engine that an image starts by itself."""
    repository = re.sub(r":[^/]*$", "", image.partition("@")[0])
    if _NOT_AN_ENGINE.search(posixpath.basename(repository)) or posixpath.basename(arguments[0]) in (*_SHELLS, "sleep"):
        return None
    flags = set(map(flag_of, arguments))
    by_flags = (name for name, dialect in DIALECTS.items() if flags.intersection(dialect.telltale_flags))
    return next((name for name in DIALECTS if name in posixpath.basename(repository)), None) or next(by_flags, None)


def _in_script(
    text: str, arguments: Sequence[str], env: dict[str, str], workload: OldWorkload, context: FileContext
) -> list[EngineCommand]:
    commands: list[EngineCommand] = []
    for invocation in Script(context, workload.notes, env, arguments).run(text):
        if not (found := _in_words(invocation.words, invocation.env, workload, context)):
            _note_other_command(invocation, workload)
        elif commands and invocation.is_conditional:
            workload.notes.to_do(f"Line {invocation.line} starts the engine in another way. The first way is imported.")
        else:
            commands += found
    for inner in {id(each.workload): each.workload for each in commands if each.workload is not workload}.values():
        inner.notes.entries += workload.notes.entries
    return commands


def _in_words(
    words: list[str], env: dict[str, str], workload: OldWorkload, context: FileContext
) -> list[EngineCommand]:
    context.secrets.notice_in_command(words)
    if not words or words[0] in _ONLY_MENTION_IT:
        return []
    for at, word in enumerate(words[:64]):
        program, rest = posixpath.basename(word), words[at + 1 :]
        if program in _CONTAINER_TOOLS and "run" in rest[:2]:
            return in_container(*read_docker_run(rest[rest.index("run") + 1 :], context.given | env), context)
        if program in _SHELLS and (script := _script_of(rest)):
            return _in_script(script[0], script[1:], _unwrapped(words[:at], env, workload), workload, context)
        if word in workload.files and all(posixpath.basename(each) in _SHELLS for each in words[:at]):
            return _in_script(workload.files[word], words[at:], env, workload, context)
        for engine, dialect in DIALECTS.items():
            for first, *others in dialect.launchers:
                if program == first and rest[: len(others)] == others:
                    return [EngineCommand(engine, rest[len(others) :], _unwrapped(words[:at], env, workload), workload)]
    return []


def _script_of(arguments: list[str]) -> list[str]:
    """Return what follows a shell's -c: the script, and the script's own arguments."""
    at = next((at for at, word in enumerate(arguments) if re.fullmatch("-[a-z]*c[a-z]*", word)), len(arguments))
    return arguments[at + 1 + (arguments[at + 1 : at + 2] == ["--"]) :]


def _unwrapped(wrappers: list[str], env: dict[str, str], workload: OldWorkload) -> dict[str, str]:
    """Return the variables with those that `env` adds, and note any wrapper that does more."""
    assignments = {word: ASSIGNMENT.match(word) for word in wrappers}
    if not all(found or _PLAIN_WRAPPER.fullmatch(posixpath.basename(word)) for word, found in assignments.items()):
        workload.notes.left_out("The program that wraps the engine's command", "the operator starts the engine itself")
    return env | {found[1]: found[3] for found in assignments.values() if found}


def _note_other_command(invocation: Invocation, workload: OldWorkload) -> None:
    program, notes = posixpath.basename(invocation.words[0]), workload.notes
    where = f"line {invocation.line} of the script"
    if download := download_by(invocation.words):
        workload.downloads |= download
        notes.left_out(f"The download on {where}", "the operator fetches the models")
    elif invocation.words[0].strip().startswith("-"):
        notes.to_do(f"The arguments on {where} were skipped: the line before them does not end with a backslash.")
    elif program in ("source", "."):
        notes.to_do(f"The file that {where} loads was not read. Carry over its variables, and any API key.")
    else:
        what = program if _WELL_KNOWN.fullmatch(program) else "The command"
        notes.left_out(f"{what} on {where}", "only the engine is run; build what it needs into engine.image")
