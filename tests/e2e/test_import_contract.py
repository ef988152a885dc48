"""The engines' own parsers read a command line, and the operator's command for its import, as the same settings."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from dflash_operator.api.spec import Spec
from dflash_operator.engines.base import Launch
from dflash_operator.engines.registry import ENGINES
from testbed.harness.platform import ROOT
from testbed.real_engine.install import ensure_vllm
from testbed.real_sglang.install import ensure_sglang
from tests.unit.importing.support import DFLASH, imported

pytestmark = pytest.mark.lengthy

LIMITS = "--served-model-name chat --max-num-seqs 8 --max-num-batched-tokens 4K"
VLLM = [
    f"vllm serve lab/target {LIMITS} -tp 2 --max-model-len 32k -sc '{DFLASH}' -q fp8 -O2 --no-enable-prefix-caching",
    f"vllm serve lab/target {LIMITS} --tensor-parallel 2 --max_model_len=1.5k --seed -1 --dtype half"
    " --enable-auto-tool-choice --tool-call-parser hermes --reasoning-parser qwen3 --cudagraph-capture-sizes 1 2 4",
    f"vllm serve --model lab/target {LIMITS} --speculative-config.method mtp --speculative-config.moe_backend triton"
    " --speculative-config.num_speculative_tokens 2 --limit-mm-per-prompt.image 2 --lora-modules a=/a b=/b",
]
SGLANG = [
    "sglang serve --model lab/target --served-model-name chat --tp 2 --context-length 4096 --max-running-requests 8"
    " --speculative-algorithm DFLASH --speculative-draft-model lab/drafter --speculative-num-draft-tokens 16",
    "sglang serve --model-path lab/target --served-model-name chat --speculative-algorithm NEXTN --speculative-adaptive"
    " --speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4 --tool-call-parser qwen"
    " --mem-fraction-static 0.8 --bucket-time-to-first-token 0.1 0.5",
]
PARSE_AS_VLLM = """
import json, sys
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = FlexibleArgumentParser()
ServeSubcommand().subparser_init(parser.add_subparsers())
parsed = {name: vars(parser.parse_args(command[1:])) for name, command in json.loads(sys.argv[1]).items()}
json.dump(parsed, open(sys.argv[2], "w"), default=str)
"""


def operators_command(line):
    spec = Spec.model_validate(imported(line).spec)
    launch = Launch(
        spec.target.location.name,
        tuple(spec.served_model_names),
        port=8000,
        tensor_parallel_size=spec.engine.tensor_parallel_size or spec.gpu.count,
        shutdown_seconds=120,
        method=spec.speculation.method,
        drafter_path=spec.drafter and spec.drafter.location.name,
        num_speculative_tokens=spec.speculation.num_speculative_tokens or 0,
        extra_options=spec.speculation.extra_options or {},
        **spec.engine.model_dump(include={"max_model_len", "max_num_seqs", "reasoning_parser", "tool_call_parser"}),
        extra_args=tuple(spec.engine.extra_args),
    )
    return [*ENGINES[spec.engine.name].command(), *ENGINES[spec.engine.name].arguments(launch)]


def commands(lines):
    return {line: shlex.split(line) for line in lines} | {f"new {line}": operators_command(line) for line in lines}


def differences(lines, parsed):
    return [{key for key, value in parsed[line].items() if parsed[f"new {line}"][key] != value} for line in lines]


def test_only_the_address_and_the_draining_change_for_vllm(tmp_path):
    vllm, answers = ensure_vllm(), tmp_path / "answers.json"
    command = [vllm.python, "-c", PARSE_AS_VLLM, json.dumps(commands(VLLM)), answers]
    subprocess.run(command, env=os.environ | vllm.environment, check=True)
    assert differences(VLLM, json.loads(answers.read_text())) == [{"host", "shutdown_timeout"}] * len(VLLM)


def test_only_the_address_and_the_metrics_change_for_sglang(tmp_path):
    questions, answers = {"commands": commands(SGLANG), "paths": [], "passes": [1], "pass_size": 4}, tmp_path / "a.json"
    command = [sys.executable, "-m", "testbed.real_sglang.ask", json.dumps(questions), answers]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ensure_sglang())}, check=True)
    parsed = {name: each["values"] for name, each in json.loads(answers.read_text())["commands"].items()}
    assert differences(SGLANG, parsed) == [{"host", "port", "enable_metrics"}] * len(SGLANG)
