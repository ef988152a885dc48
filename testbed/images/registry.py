"""A real image registry on loopback, over plain HTTP."""

import contextlib
import json
import os
import socket

from testbed.images import debian
from testbed.local_cluster.loopback import reserve_port
from testbed.local_cluster.polling import eventually
from testbed.local_cluster.workspace import Workspace


@contextlib.contextmanager
def registry():
    """Yield its host:port."""
    debian.require({"docker-registry": "docker-registry"})
    port, reservation = reserve_port()
    with reservation, contextlib.closing(Workspace()) as workspace:
        folder, address = workspace.folder, f"127.0.0.1:{port}"
        storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
        (folder / "config.yaml").write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": address}}))
        command = ["docker-registry", "serve", "config.yaml"]
        workspace.spawn(command, log=folder / "log", env={"PATH": os.environ["PATH"]}, cwd=folder)
        eventually(lambda: _answers(port))
        yield address


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
