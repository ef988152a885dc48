"""The entry point: picks the subcommand and imports that one alone."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

SUBCOMMANDS = {
    "check": "Check a target and a drafter against each other, without downloading weights",
    "fetch": "Download whole model repos into a store",
    "trial": "Send prompts to a running engine and judge its acceptance",
    "replay": "Show when the guard would have found a breach in a history from Prometheus",
    "status": "Show what a resource serves, why, and what to do next",
    "history": "List a resource's revisions, with their figures and verdicts",
    "retry": "Try a resource's rejected spec again",
    "recover": "Rebuild a drafter's lost config.json from its weights, by measurement",
    "tune": "Find the fastest number of speculative tokens, by measurement",
    "operator": "Run the operator, in a pod or against a kubeconfig",
}
EXIT_STATUSES = "exit status: 0 fine, 1 a negative verdict, 2 wrong usage or unreadable input, 3 could not find out"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("dflash-operator"))
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    """Each subcommand's module has `add_arguments(parser)` and `run(options) -> int`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="dflashctl", epilog=EXIT_STATUSES)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in SUBCOMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, epilog=EXIT_STATUSES)
        if name in arguments[:1]:
            module = importlib.import_module(f"dflash_operator.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
