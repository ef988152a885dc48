"""What check and fetch have in common: the arguments that name models, and how a fault ends them."""

import argparse
import io
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.cli.reporting import give_up
from dflash_operator.models.damage import DamageError
from dflash_operator.models.documents import parse_config
from dflash_operator.models.faults import FaultError
from dflash_operator.models.source import COMMIT


def add_model_arguments(parser: argparse.ArgumentParser, *, with_overrides: bool = True) -> None:
    group = parser.add_argument_group("models", "A MODEL is a folder, org/repo, hf://org/repo@revision or pvc://...")
    group.add_argument("--target", metavar="MODEL", help="the model that answers")
    group.add_argument("--drafter", metavar="MODEL", help="the model that proposes tokens")
    if with_overrides:
        group.add_argument(
            "--config-overrides", type=_json_object, metavar="JSON", help="a merge patch over the drafter's config.json"
        )
    for role in ("target", "drafter"):
        group.add_argument(
            f"--{role}-commit", type=parse_commit, metavar="COMMIT", help=f"pin the {role} to this commit"
        )
    group.add_argument("--claims-dir", type=Path, metavar="DIR", help="pvc://claim/path is read from DIR/claim/path")


def run_to_an_end(options: argparse.Namespace, work: Callable[[argparse.Namespace], ExitStatus]) -> ExitStatus:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the terminal's encoding lacks
    try:
        return work(options)
    except FaultError as error:
        return give_up(options, error)
    except Exception as error:  # noqa: BLE001  Python would exit with 1, which means a verdict
        # The error's own text is left out: it could quote anything, also a secret.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
        message = f"dflashctl failed ({where}): please report this as a bug"
        return give_up(options, FaultError("InternalError", message))


def _json_object(text: str) -> Json:
    try:
        return parse_config(text.encode(errors="surrogateescape"))
    except DamageError as error:
        raise argparse.ArgumentTypeError(f'it {error}; write an object such as {{"block_size": 16}}') from None


def parse_commit(text: str) -> str:
    if not re.fullmatch(COMMIT, text):
        raise argparse.ArgumentTypeError("write all 40 hex digits of the commit")
    return text
