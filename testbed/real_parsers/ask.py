"""Runs an engine's real parser in a process of its own."""

import json
import os
import sys
import tempfile
from pathlib import Path

from testbed.real_engine.install import ensure_vllm
from testbed.real_engine.steps import run_logged
from testbed.real_sglang.install import ensure_sglang

ROOT = Path(__file__).parents[2]


def ask_parser(engine, cases=(), source=None):
    """Return the answers that describe.py lists. `source` is a folder with another release than the test bed's."""
    python, folders = (ensure_vllm().python, []) if engine == "vllm" else (sys.executable, [ensure_sglang()])
    with tempfile.TemporaryDirectory() as scratch:
        answers, questions, log = (Path(scratch, name) for name in ("answers.json", "cases.json", "log"))
        questions.write_text(json.dumps(list(cases)))
        path = os.pathsep.join(map(str, filter(None, [source, *folders, ROOT])))
        environment = os.environ | {"PYTHONPATH": path, "HOME": scratch, "HF_HUB_OFFLINE": "1"}
        command = [python, "-m", f"testbed.real_parsers.{engine}_flags", answers, questions]
        run_logged(f"Running the parser of {engine}", command, log, environment)
        return json.loads(answers.read_text())
