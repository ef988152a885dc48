"""A stand-in for `sglang serve`. It drafts, and misbehaves, as testbed/standins/engine.py does.

tests/e2e/test_sglang_contract.py holds it to SGLang's released package.
"""

import argparse

from testbed.standins.engine import serve
from testbed.standins.fake_sglang.server import Server

METHODS = {"DFLASH": "dflash", "EAGLE3": "eagle3", "NEXTN": "mtp", "NGRAM": "ngram"}
METHODS |= {"DSPARK": "dspark", "EAGLE": "eagle", "STANDALONE": "draft_model"}


def parser():
    parser = argparse.ArgumentParser(prog="sglang", allow_abbrev=False)
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("--model-path", required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=30000)
    parser.add_argument("--served-model-name")
    parser.add_argument("--context-length", type=int)
    parser.add_argument("--api-key")
    parser.add_argument("--tool-call-parser")
    parser.add_argument("--enable-metrics", action="store_true")
    parser.add_argument("--speculative-algorithm", choices=METHODS)
    parser.add_argument("--speculative-draft-model-path")
    parser.add_argument("--speculative-num-draft-tokens", type=int)
    return parser


def main():
    given = parser().parse_known_args()[0]
    if not given.enable_metrics:
        raise SystemExit("SGLang would have no /metrics without --enable-metrics")
    speculation = given.speculative_algorithm and {
        "method": METHODS[given.speculative_algorithm],
        "model": given.speculative_draft_model_path,
        "num_speculative_tokens": given.speculative_num_draft_tokens - 1,
    }
    arguments = argparse.Namespace(
        model=given.model_path,
        host=given.host,
        port=given.port,
        served_model_name=[given.served_model_name or given.model_path],
        speculative_config=speculation,
        max_model_len=given.context_length,
        shutdown_timeout=None,
        tool_call_parser=given.tool_call_parser,
        override_generation_config={},
        per_request_spec_decode_metrics=None,
    )
    serve(arguments, Server, given.api_key)
