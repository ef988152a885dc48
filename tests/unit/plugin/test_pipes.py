"""A reader that has gone away, as head does, ends a command quietly."""

import os
import subprocess
import sys

import pytest

from tests.unit.plugin.stories import end_of, story
from tests.unit.plugin.test_logs import pod


def into_a_closed_pipe(line, *, buffered=True, stderr=subprocess.PIPE):
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": "" if buffered else "1"}
    with os.fdopen(writer) as pipe:
        command = [sys.executable, "-m", "dflash_operator", *line.split()]
        return subprocess.run(command, stdout=pipe, stderr=stderr, env=environment, text=True, timeout=60)


@pytest.mark.parametrize("line", ["--help", "--version", "logs --help", "completion fish", "trial --list-prompts"])
@pytest.mark.parametrize("buffered", [True, False])
def test_nothing_is_said(line, buffered):
    done = into_a_closed_pipe(line, buffered=buffered)
    assert done.stderr == ""
    # argparse ignores a write that fails at once.
    assert done.returncode in ((0, 141) if "--help" in line and not buffered else (141,))


def test_a_closed_standard_error_gives_the_same_status():
    assert into_a_closed_pipe("status --watch", stderr=subprocess.STDOUT).returncode == 141


@pytest.mark.parametrize("line", ["status qwen --watch", "logs qwen", "logs qwen -f"])
def test_nothing_is_said_from_the_middle_of_a_stream(api, line):
    api.replies[:] = [story("good edit")[0], [end_of("good edit")]] if "status" in line else [end_of("good edit")]
    api.routes |= {"/log?": ["line\n" * 100_000], "/pods?": [{"items": [pod("a"), pod("b")]}]}
    done = into_a_closed_pipe(line)
    assert (done.returncode, done.stderr) == (141, "")
