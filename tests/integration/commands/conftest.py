import contextlib
import json

import pytest

from dflash_operator.cli.main import main
from testbed.standins.in_process import SERVERS, engine_in_process


@pytest.fixture(params=SERVERS)
def start_engine(request, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(engine_in_process(tmp_path, request.param, **options))


@pytest.fixture
def trial(capsys, tmp_path):
    """Run `dflashctl trial`, and return its exit status and its report. All that it printed is in `trial.output`."""

    def run(*arguments, prompts=None):
        if isinstance(prompts, list):
            prompts = "\n".join(map(json.dumps, prompts)).encode()
        if prompts is not None:
            (tmp_path / "prompts").write_bytes(prompts)
            arguments += (f"--prompts={tmp_path / 'prompts'}",)
        status = main(["trial", *arguments, "-o", "json"])
        out, err = capsys.readouterr()
        run.output = out + err
        # The stand-in runs in this process, and prints its errors.
        return status, json.loads("".join(line for line in out.splitlines() if not line.startswith("ERROR")))

    return run
