"""How the subcommands that also run as Jobs give their result."""

import argparse
import json
import sys
from pathlib import Path

from dflash_operator.api.reports import ExitStatus, Fault, JobMessage


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="how to print the report")
    parser.add_argument(
        "--termination-log", type=Path, metavar="FILE", help="also write a short report here, as a Job does"
    )


def leave_message(options: argparse.Namespace, message: JobMessage) -> None:
    if options.termination_log:
        try:
            options.termination_log.write_bytes(message.encode())
        except OSError as error:
            print(f"warning: cannot write {options.termination_log}: {error.strerror}", file=sys.stderr)


def give_up(options: argparse.Namespace, fault: Fault, status: ExitStatus) -> ExitStatus:
    """End without a verdict."""
    leave_message(options, JobMessage(fault=fault))
    if options.output == "json":
        print(json.dumps({"fault": fault.to_json()}, indent=2))
    print(f"error: {fault.message}", file=sys.stderr)
    return status
