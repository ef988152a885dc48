"""buildah with a store of its own."""

import contextlib
import os
import subprocess
from pathlib import Path

from testbed.cache import cache_entry
from testbed.images import debian

ROOT = Path(__file__).parents[2]


class Buildah:
    def __init__(self, folder):
        storage = folder / "storage.conf"
        storage.write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n')
        self._environment = os.environ | {"BUILDAH_ISOLATION": "chroot", "CONTAINERS_STORAGE_CONF": str(storage)}

    def __call__(self, *arguments):
        done = self._run("buildah", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def make(self, target, **variables):
        """A build finds the package index as this machine's pip does, if that takes a CA of its own."""
        settings = {"BUILDER": "buildah", "CA_BUNDLE": os.environ.get("PIP_CERT", "")} | variables
        return self._run("make", "-C", ROOT, target, *(f"{name}={value}" for name, value in settings.items()))

    def make_base(self):
        """Return the name of a small Debian image with Python."""
        with cache_entry(f"debian-{debian.SUITE}-with-python") as (folder, is_complete):
            archive = folder / "root.tar"
            if not is_complete:
                folder.mkdir(exist_ok=True)
                debian.bootstrap(archive, ["python3", "python3-venv", "ca-certificates"])
        container = self("from", "scratch")
        self("add", container, archive, "/")
        self("config", "--env", "PATH=/usr/sbin:/usr/bin", container)
        self("commit", "--rm", container, "localhost/base")
        return "localhost/base"

    def _run(self, *command):
        return subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=900)


@contextlib.contextmanager
def temporary_buildah():
    debian.require({"buildah": "buildah"})
    with debian.scratch() as folder:
        yield Buildah(Path(folder))
