"""dflashctl look: poll a drafter's branch, folder or tag once, as the operator does for drafter.followInterval."""

import argparse
import json
from functools import partial
from pathlib import Path

from dflash_operator.api.reports import ExitStatus, JobMessage
from dflash_operator.cli.argument_types import matching
from dflash_operator.cli.model_arguments import MODEL_HELP
from dflash_operator.cli.reporting import add_output_arguments, leave_message, reporting_faults
from dflash_operator.cli.secret_arguments import add_secret_arguments, credentials_of
from dflash_operator.models.addresses import open_source, parse_address
from dflash_operator.models.faults import printable
from dflash_operator.models.looking import look

_seconds = matching("[0-9]{1,4}([.][0-9]+)?", "is not valid: write a number of seconds under 10000, such as 60")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("drafter", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--settle", type=_seconds, default=0, metavar="SECONDS", help="how long new content must last")
    parser.add_argument("--known", action="append", default=[], metavar="CONTENT", help="a content hash already seen")
    parser.add_argument("--no-config", action="store_true", help="config.json may be missing, as with overrides")
    parser.add_argument("--claims-dir", type=Path, metavar="DIR", help="pvc://claim/path is read from DIR/claim/path")
    add_secret_arguments(parser, ("drafter",))
    add_output_arguments(parser)


@reporting_faults
def run(options: argparse.Namespace) -> ExitStatus:
    address, credentials = parse_address(options.drafter), credentials_of(options, "drafter")
    source = partial(open_source, address, claims_dir=options.claims_dir, credentials=credentials)
    report = look(source, options.known, float(options.settle), needs_config=not options.no_config)
    report = report.replace(unfinished=report.unfinished and printable(report.unfinished))
    leave_message(options, JobMessage(look=report))
    if options.output == "json":
        print(json.dumps(report.to_json(), indent=2))
    else:
        verdict = f"Not finished: {report.unfinished}." if report.unfinished else "The checkpoint is complete."
        print(f"commit   {report.commit}\ncontent  {report.content}\n\n{verdict}")
    return ExitStatus.NEGATIVE_VERDICT if report.unfinished else ExitStatus.FINE
