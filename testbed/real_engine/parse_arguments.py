"""Asks vLLM's own parser about arguments to `vllm serve`. Runs in vLLM's environment, and needs no GPU or model.

It takes CASES, a JSON object of argument lists, and a path, ANSWERS. For each key of CASES, the file
ANSWERS gets {"values": ...} or {"error": ...}.
"""

import contextlib
import dataclasses
import io
import json
import sys
from pathlib import Path
from typing import get_args

from vllm.config.speculative import SpeculativeConfig, SpeculativeMethod
from vllm.entrypoints.cli.serve import make_arg_parser, validate_parsed_serve_args
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.spec_decode.dynamic.utils import build_dynamic_sd_schedule_lookup

# The parser takes any JSON as --speculative-config. These are what the engine later holds it to.
OPTIONS = [field.name for field in dataclasses.fields(SpeculativeConfig)]
METHODS = get_args(SpeculativeMethod)


def parse(arguments):
    parser = make_arg_parser(FlexibleArgumentParser())
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            parsed = parser.parse_args(arguments)
        except SystemExit:
            return {"error": complaint.getvalue().splitlines()[-1]}
    validate_parsed_serve_args(parsed)
    known = {"options": OPTIONS, "methods": METHODS}
    return {"values": vars(parsed), "tokens_by_batch_size": schedule_of(parsed), **known}


def schedule_of(parsed):
    """Return the table that vLLM's scheduler would look up, if there is a schedule."""
    config = parsed.speculative_config or {}
    ranges = config.get("num_speculative_tokens_per_batch_size")
    return ranges and build_dynamic_sd_schedule_lookup(ranges, parsed.max_num_seqs, config["num_speculative_tokens"])


if __name__ == "__main__":
    answers = {name: parse(arguments) for name, arguments in json.loads(sys.argv[1]).items()}
    Path(sys.argv[2]).write_text(json.dumps(answers, default=str))
