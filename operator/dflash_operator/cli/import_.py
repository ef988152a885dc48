"""dflashctl import: a DFlashDeployment from what runs an engine today. Only the manifest goes to standard output."""

import argparse
import json
import re
import sys
from typing import Any

import yaml

from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.cli.plugin.terminal import show
from dflash_operator.cli.reporting import reporting_faults
from dflash_operator.cli.yaml_files import as_json, documents_in, read_text, source_name
from dflash_operator.importing.files import Choices, import_file
from dflash_operator.importing.workload import Heading, Notes
from dflash_operator.models.faults import InputError


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Quote the texts that kubectl, unlike PyYAML, would read as a boolean or a number: y, 1e7, 0o17 or 089.
_Dumper.add_implicit_resolver("!quoted", re.compile(r"([yYnN]|[-+.]*[0-9][-+._0-9a-fA-FoOxX]*)$"), None)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        "--file",
        required=True,
        metavar="FILE",
        help="a manifest, Compose file or script; - is stdin",
    )
    parser.add_argument("--only", metavar="NAME", help="import just this workload or service; default: every engine")
    parser.add_argument("--name", help="the new resource's name; default: the workload's")
    parser.add_argument("--target", metavar="URI", help="where the target is, if the file names a local folder")
    parser.add_argument("--drafter", metavar="URI", help="the same for the drafter")
    parser.add_argument(
        "-e",
        "--env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable that the file uses and does not set; your own environment is never read",
    )
    parser.add_argument("-o", "--output", choices=("yaml", "json"), default="yaml", help="how to print the manifest")


@reporting_faults
def run(options: argparse.Namespace) -> ExitStatus:
    if not all("=" in each for each in options.env):
        raise InputError("WrongUsage", "write --env NAME=VALUE: your own environment is never read")
    variables = dict(each.split("=", 1) for each in options.env)
    text, source = read_text(options.filename), source_name(options.filename)

    def parse(as_text: bool) -> list[Json]:
        documents = documents_in(text, source, as_text=as_text)
        return [as_json(f"a document in {source}", each) for each in documents if isinstance(each, dict)]

    choices = Choices(options.only, options.name, options.target, options.drafter)
    manifests, notes = import_file(text, parse, variables, choices)
    if options.output == "json":
        whole = manifests[0] if len(manifests) == 1 else {"apiVersion": "v1", "kind": "List", "items": manifests}
        print(json.dumps(whole, indent=2), flush=True)
    else:
        print(yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, width=sys.maxsize), end="", flush=True)
    show((line for title, each in notes for line in _as_lines(title, each)), sys.stderr)
    return ExitStatus.FINE


def _as_lines(title: str, notes: Notes) -> list[str]:
    """Write the notes as comments, so that the manifest stays valid if both streams go to one file."""
    lines = []
    for heading in Heading:
        if texts := notes.under(heading):
            lines += [f"#   {heading.value}:", *(f"#   - {text}" for text in texts)]
    return ["", f"# {title}", *lines] if lines else []
