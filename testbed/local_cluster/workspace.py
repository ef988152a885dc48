"""A temporary folder and the processes that work in it. Neither outlives the owning process, however that ends."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SHIM = Path(__file__).with_name("shim.py")


class Workspace:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="dflash-"))
        self._processes = []
        # We and every shim hold the janitor's stdin open, so it sweeps when the last of us is gone.
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; chmod -R u+rwX "$0"; rm -rf "$0"', self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            start_new_session=True,
        )

    def spawn(self, command, *, log, env, cwd):
        with log.open("ab") as output:
            process = Process(
                [sys.executable, "-I", "-S", SHIM, *command],
                stdin=subprocess.PIPE,
                stdout=self._janitor.stdin,
                stderr=output,
                bufsize=0,
                env=env,
                cwd=cwd,
                start_new_session=True,  # Ctrl-C is for the owner alone, which then stops things in order.
            )
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()
        self._janitor.stdin.close()
        self._janitor.wait()


class Process(subprocess.Popen):
    """A command under its shim. Signals go to the command, and it counts as ended once all its descendants have."""

    def send_signal(self, number):
        with contextlib.suppress(BrokenPipeError, ValueError):  # It has ended, or was killed before.
            self.stdin.write(bytes([number]))

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.stdin.close()
