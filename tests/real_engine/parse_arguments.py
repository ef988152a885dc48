"""Asks vLLM's own parser about arguments to `vllm serve`. Runs in vLLM's environment, and needs no GPU or model.

It takes CASES, a JSON object of argument lists, and a path, ANSWERS. For each key of CASES, the file
ANSWERS gets {"values": ...} or {"error": ...}.
"""

import contextlib
import io
import json
import sys
from pathlib import Path

from vllm.entrypoints.cli.serve import make_arg_parser, validate_parsed_serve_args
from vllm.utils.argparse_utils import FlexibleArgumentParser


def parse(arguments):
    parser = make_arg_parser(FlexibleArgumentParser())
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            parsed = parser.parse_args(arguments)
        except SystemExit:
            return {"error": complaint.getvalue().splitlines()[-1]}
    validate_parsed_serve_args(parsed)
    return {"values": vars(parsed)}


if __name__ == "__main__":
    answers = {name: parse(arguments) for name, arguments in json.loads(sys.argv[1]).items()}
    Path(sys.argv[2]).write_text(json.dumps(answers, default=str))
