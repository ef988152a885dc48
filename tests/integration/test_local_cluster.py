"""However its owner ends, the local cluster leaves nothing behind and has touched nothing of the user's."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from testbed.cache import cache_root
from testbed.local_cluster import LocalCluster, unsupported_reason
from testbed.local_cluster.polling import eventually

OWNER = """
import signal, sys
from testbed.local_cluster import Image, LocalCluster
from testbed.local_cluster.polling import eventually

signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background inherits it as ignored.
with LocalCluster({"tools": Image()}) as cluster:
    cluster.add_node("cpu", gpus=0)
    # The grandchild leaves its parent and its session, and ignores SIGTERM.
    script = "trap '' TERM; (setsid sleep 301 &); echo up; sleep 300"
    cluster.kubectl("run", "pod", "--image=tools", "--command", "--", "sh", "-c", script)
    eventually(lambda: cluster.logs("default", "pod"))
    print("up", flush=True)
    sys.stdin.readline()
"""

ENDINGS = {
    "exit": (lambda owner: owner.stdin.close(), 0),
    "ctrl-c": (lambda owner: os.killpg(owner.pid, signal.SIGINT), -signal.SIGINT),
    "sigkill": (lambda owner: owner.kill(), -signal.SIGKILL),
}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(bool(unsupported_reason()), reason=unsupported_reason() or "")
@pytest.mark.parametrize(("end", "status"), ENDINGS.values(), ids=ENDINGS)
def test_nothing_is_left_behind(tmp_path, end, status):
    home, temp, kubeconfig = tmp_path / "home", tmp_path / "temp", tmp_path / "kubeconfig"
    home.mkdir()
    temp.mkdir()
    kubeconfig.write_text("reading this: would: fail")
    env = {"HOME": home, "TMPDIR": temp, "KUBECONFIG": kubeconfig, "DFLASH_CACHE": cache_root()}

    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        env=os.environ | env,
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as owner:
        assert owner.stdout.readline() == b"up\n"
        family = psutil.Process(owner.pid)
        eventually(lambda: [child.name() for child in family.children(recursive=True)].count("sleep") == 2)
        processes = family.children(recursive=True)
        assert {"etcd", "kube-apiserver"} <= {process.name() for process in processes}
        end(owner)
        assert owner.wait(timeout=90) == status

    if status == -signal.SIGKILL:  # Otherwise the owner has waited for them itself.
        eventually(lambda: not any(map(is_alive, processes)))
    assert list(filter(is_alive, processes)) == []
    assert list(temp.iterdir()) == []
    assert list(home.iterdir()) == []
    assert kubeconfig.read_text() == "reading this: would: fail"


def test_an_unsupported_platform_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    with pytest.raises(RuntimeError, match=r"needs Linux.*this is Darwin"), LocalCluster({}):
        pass
