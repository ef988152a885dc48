"""Reports a command's result or fault: on the terminal, and in the termination message if it runs as a Job."""

import argparse
import json
import sys
from pathlib import Path

from dflash_operator.api.reports import ExitStatus, JobMessage
from dflash_operator.models.faults import FaultError


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="how to print the report")
    parser.add_argument(
        "--termination-log", type=Path, metavar="FILE", help="also write a short report here, as a Job does"
    )


def leave_message(options: argparse.Namespace, message: JobMessage) -> None:
    if getattr(options, "termination_log", None):
        try:
            options.termination_log.write_bytes(message.encode())
        except OSError as error:
            print(f"warning: cannot write {options.termination_log}: {error.strerror}", file=sys.stderr)


def give_up(options: argparse.Namespace, error: FaultError) -> ExitStatus:
    """Report the fault that ended a command without a verdict, and return the exit status."""
    leave_message(options, JobMessage(fault=error.fault))
    if options.output == "json":
        print(json.dumps({"fault": error.fault.to_json()}, indent=2), flush=True)
    print(f"error: {error}", file=sys.stderr)
    return error.status
