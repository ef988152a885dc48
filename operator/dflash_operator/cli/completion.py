"""Shell completion, by argcomplete: for dflashctl through its scripts, and for kubectl dflash through kubectl's own."""

import argparse
import io
import os
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

import argcomplete
from argcomplete.completers import BaseCompleter, FilesCompleter

from dflash_operator.cli.main import parser_for, subcommand_first

_PATH_METAVARS = ("FILE", "DIR", "FOLDER", "MODEL")
# The directives of Cobra, which kubectl reads from the last line.
_NO_SPACE, _NO_FILES = 2, 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="kubectl dflash needs only kubectl's own script")


def run(options: argparse.Namespace) -> int:
    print(argcomplete.shellcode(["dflashctl"], shell=options.shell))
    return 0


def answer_shell(output: TextIO | None = None, end: Callable[[int], object] = os._exit) -> None:
    """Complete the line that the shell has put in the environment, and end the process."""
    line, point = os.environ.get("COMP_LINE", ""), int(os.environ.get("COMP_POINT", 0))
    program, *words, unfinished = line[:point].split(" ") if " " in line[:point] else (line, "")
    words = list(subcommand_first(list(filter(None, words))))
    line = " ".join([program, *words, unfinished])
    os.environ |= {"COMP_LINE": line, "COMP_POINT": str(len(line))}
    argcomplete.autocomplete(
        parser_for(words),
        always_complete_options=False,
        default_completer=_Values(),
        output_stream=output,
        exit_method=end,
    )


def answer_kubectl() -> None:
    """Be kubectl_complete-dflash. Its arguments are the words after dflash, and the last is the unfinished one."""
    *words, unfinished = sys.argv[1:] or [""]
    line = f"{shlex.join(['dflash', *words])} {unfinished}"
    # kubectl reads what fish does: a line for each candidate, unquoted, with its description after a tab.
    os.environ |= {"COMP_LINE": line, "COMP_POINT": str(len(line)), "_ARGCOMPLETE": "1", "_ARGCOMPLETE_SHELL": "fish"}
    os.environ |= {"_ARGCOMPLETE_IFS": "\n", "_ARGCOMPLETE_DFS": "\t", "_ARGCOMPLETE_SUPPRESS_SPACE": "1"}
    answer_shell(output := io.StringIO(), lambda _: None)
    # After --flag=, kubectl's scripts expect the value alone.
    flag = unfinished[: unfinished.find("=") + 1] if unfinished.startswith("-") else ""
    candidates = [each.removeprefix(flag).rstrip("\t") for each in output.getvalue().splitlines()]
    has_folder = any(each.endswith("/") for each in candidates)
    print(*candidates, f":{_NO_FILES | _NO_SPACE * has_folder}", sep="\n")


class _Values(BaseCompleter):
    """Completes an argument that has no fixed choices."""

    def __call__(
        self, *, prefix: str, action: argparse.Action, parsed_args: argparse.Namespace, **_: Any
    ) -> Iterable[str]:
        if action.dest in ("name", "revision", "to") and "kubeconfig" in parsed_args:
            from dflash_operator.cli.plugin.completers import ask_cluster

            return ask_cluster(parsed_args, action, prefix)
        is_path = action.type is Path or action.metavar in _PATH_METAVARS
        return FilesCompleter()(prefix) if is_path else []
