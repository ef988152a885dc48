"""A press of the tab key, in real shells and through the real kubectl."""

import os
import pty
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from testbed.harness.bench import spec
from testbed.local_cluster.binaries import install_from_conda_forge

SCRIPTS = Path(sys.executable).parent
# The other two shells are a download of their own.
SHELLS = ["bash", pytest.param("zsh", marks=pytest.mark.lengthy), pytest.param("fish", marks=pytest.mark.lengthy)]
SETUPS = {
    "bash": (["--norc"], 'eval "$(dflashctl completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -D -u; eval "$(dflashctl completion zsh)"'),
    "fish": (["--no-config"], "dflashctl completion fish | source"),
}


@pytest.fixture
def environment(bench, tmp_path):
    bench.deployment("qwen-the-first").apply(spec(suspend=True))
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb", "KUBECONFIG": str(bench.cluster.kubeconfig)}


def test_kubectl_completes_the_plugin(bench, environment):
    def complete(*words):
        command = [bench.cluster.kubectl_path, "__complete", "dflash", *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return [line.partition("\t")[0] for line in done.stdout.splitlines()]

    assert complete("pro") == ["promote", ":4"]
    assert complete("-n", bench.namespace, "promote", "") == ["qwen-the-first", ":4"]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_a_command_and_a_name(bench, environment, shell):
    others = ["zsh==5.9", "fish==4.6.0"]
    program = shell if shell == "bash" else install_from_conda_forge("zsh-5.9-fish-4.6.0", others) / shell
    (flags, setup), (keyboard, terminal) = SETUPS[shell], pty.openpty()

    def type_until(keys, expected):
        os.write(keyboard, keys.encode())
        screen, deadline = "", time.monotonic() + 60
        while expected not in screen:
            assert time.monotonic() < deadline, screen
            if select.select([keyboard], [], [], 0.1)[0]:
                screen += os.read(keyboard, 65536).decode(errors="replace")

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(["setsid", "--ctty", program, *flags, "-i"], env=environment, **streams) as process:
        try:
            type_until(f"{setup}; printf 'is %s' ready\n", "is ready")
            # Each tab has worked if the whole line runs.
            type_until(f"dflashctl hist\t-n {bench.namespace} qwen-t\t\n", "qwen-the-first has no revision yet")
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
