"""Reports a command's result or fault: on the terminal, and in the termination message if it runs as a Job."""

import argparse
import asyncio
import contextlib
import io
import json
import logging
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from dflash_operator.api.reports import ExitStatus, JobMessage
from dflash_operator.models.faults import FaultError


def add_output_arguments(parser: argparse.ArgumentParser, *, runs_as_job: bool = True) -> None:
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="how to print the report")
    if runs_as_job:
        parser.add_argument("--termination-log", type=Path, metavar="FILE", help="also write a short report here")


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


def reporting_faults(command: Callable[[argparse.Namespace], int]) -> Callable[[argparse.Namespace], int]:
    """Wrap a command so that any exception ends it with a reported fault, and not with a traceback."""

    def run(options: argparse.Namespace) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the terminal's encoding lacks
        try:
            return command(options)
        except FaultError as error:
            return give_up(options, error)
        except BrokenPipeError:
            raise  # `main` ends quietly when the reader has seen enough
        except Exception as error:  # noqa: BLE001  Python would exit with 1, which means a verdict
            # The error's own text is left out, because it could quote a secret.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            message = f"dflashctl failed ({where}): please report this as a bug"
            return give_up(options, FaultError("InternalError", message))

    return run


@contextlib.contextmanager
def logging_to_stderr(name: str) -> Iterator[None]:
    logger, handler = logging.getLogger(name), logging.StreamHandler(sys.stderr)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextlib.contextmanager
def as_a_job() -> Iterator[None]:
    """Log to stderr, and stop on SIGTERM, which a container's first process would otherwise ignore."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: _exit(128 + number))
    try:
        with logging_to_stderr("dflash_operator"):
            yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _exit(status: int) -> None:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        sys.exit(status)
    # An exit in the middle of a task would be logged as that task's failure, with a traceback.
    loop.call_soon_threadsafe(sys.exit, status)
