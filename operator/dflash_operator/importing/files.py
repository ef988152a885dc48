"""Imports a whole file: tells its format, finds its engines, and makes a resource of each."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from dflash_operator.api.model import Json
from dflash_operator.engines.dialects.options import OptionError
from dflash_operator.engines.dialects.registry import DIALECTS
from dflash_operator.importing.compose import read_compose
from dflash_operator.importing.kubernetes.objects import read_objects
from dflash_operator.importing.launches import in_script
from dflash_operator.importing.naming import ResourceNames
from dflash_operator.importing.resource import convert
from dflash_operator.importing.variables import bounded
from dflash_operator.importing.workload import CannotImportError, EngineCommand, FileContext, Notes, OldWorkload

_DOCUMENT = re.compile(
    r"""(?m)\A\s*+\[?\s*+\{\s*["}]|^[^\S\n]*+(- )?["']?(apiVersion|kind|services|image|command)["']?:"""
)
_FENCE = re.compile(r"(?m)^[^\S\n]*```\w*[^\S\n]*$")
_TYPOGRAPHY = re.compile("(?m)(?:^[^#\n]*?)(?:^|[\\s=])[\u2013\u2014\u2018\u201c]")


@dataclass(frozen=True)
class Choices:
    only: str | None = None
    name: str | None = None
    target: str | None = None
    drafter: str | None = None


def import_file(
    text: str, parse: Callable[[bool], list[Json]], variables: dict[str, str], choices: Choices
) -> tuple[list[Json], list[tuple[str, Notes]]]:
    """Return the manifests, and the notes under their titles. `parse(as_text)` gives the text's YAML documents."""
    context = FileContext(variables)
    try:
        commands = _chosen(_engine_commands(text, parse, context), choices, context)
        names = ResourceNames(choices.name, context.service_names)
        results = [_converted(command, names, choices, context) for command in commands]
    except CannotImportError as error:
        raise CannotImportError(context.secrets.masked(str(error))) from None
    except RecursionError:
        raise CannotImportError("the file is nested too deeply, or a part of it includes itself") from None
    titled = [
        (f"{manifest['metadata']['name']}, from {command.workload.title}", notes)
        for command, (manifest, notes) in zip(commands, results, strict=True)
    ]
    masked = context.secrets.masked
    return [manifest for manifest, _ in results], [
        (masked(title), Notes([(heading, masked(subject), masked(text)) for heading, subject, text in notes.entries]))
        for title, notes in (*titled, ("The rest of the file", context.notes))
    ]


def _engine_commands(text: str, parse: Callable[[bool], list[Json]], context: FileContext) -> list[EngineCommand]:
    if text.startswith("#!") or not _DOCUMENT.search(text):
        if found := _TYPOGRAPHY.search(bounded(text)):
            line = text.count("\n", 0, found.end()) + 1
            raise CannotImportError(f"line {line} has a curly quote or a long dash: write plain quotes and hyphens")
        return in_script(_FENCE.sub("", text), OldWorkload("the command line"), context)
    documents = parse(False)
    if any("kind" in each for each in documents):
        return read_objects(documents, context)
    return [command for each in parse(True) for command in read_compose(each, context)]


def _chosen(commands: list[EngineCommand], choices: Choices, context: FileContext) -> list[EngineCommand]:
    if not commands:
        launchers = " or ".join(" ".join(dialect.launchers[0]) for dialect in DIALECTS.values())
        raise CannotImportError(
            f"the file starts no engine: give a Deployment, a Compose service or a command line that runs {launchers}."
            " If a script in the image starts it, import that script"
        )
    known = ", ".join(filter(None, (each.workload.name for each in commands))) or "without names"
    if choices.only:
        for other in (each.workload for each in commands if each.workload.name != choices.only):
            context.notes.left_out(other.title, "--only names another")
        if not (commands := [each for each in commands if each.workload.name == choices.only]):
            raise CannotImportError(f"--only names none of the file's engines, which are {known}")
    if len(commands) > 1 and (choices.name or choices.target or choices.drafter):
        raise CannotImportError(f"--name, --target and --drafter are for one engine: pick one ({known}) with --only")
    return commands


def _converted(
    command: EngineCommand, names: ResourceNames, choices: Choices, context: FileContext
) -> tuple[Json, Notes]:
    try:
        return convert(command, names, context, choices.target, choices.drafter)
    except (CannotImportError, OptionError) as error:
        raise CannotImportError(f"cannot import {command.workload.title}: {error}") from None
