"""What the slow, cached steps of setting up share."""

import hashlib
import json
import shutil
import subprocess
from collections import deque

TAIL_LINES = 25


class SetupError(RuntimeError):
    """A step failed; the message is meant for the user."""


def fingerprint(*inputs):
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:12]


def start_afresh(folder):
    """Make `folder` empty, whatever an interrupted run left in it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def run_logged(what, command, log, environment=None, on_line=lambda line: None):
    """Run `command` and append its output to `log`. `what` names the step, as in "Installing PyTorch"."""
    tail = deque(maxlen=TAIL_LINES)
    with (
        log.open("a", buffering=1) as file,
        subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        try:
            for line in process.stdout:
                file.write(line)
                tail.append(line)
                on_line(line.rstrip())
        except BaseException:
            # The cache's lock is about to be released, so nothing may go on writing there.
            process.kill()
            raise
    if process.returncode:
        raise SetupError(f"{what} failed with exit status {process.returncode}. The end of {log}:\n\n{''.join(tail)}")
