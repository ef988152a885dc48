"""buildah with a store of its own, and a base from debootstrap, so that no image registry is needed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cache import cache_entry

ROOT = Path(__file__).parents[2]
_SUITE = "bookworm"
_TOOLS = ("buildah", "debootstrap")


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

    def _run(self, *command):
        return subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=900)


@pytest.fixture(scope="session")
def buildah(tmp_path_factory):
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("debootstrap needs root on Debian or Ubuntu")
    if not all(map(shutil.which, _TOOLS)):
        subprocess.run(["apt-get", "update"], check=True)
        install = ["apt-get", "install", "--yes", "--no-install-recommends", *_TOOLS]
        subprocess.run(install, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    folder = tmp_path_factory.mktemp("buildah")
    yield Buildah(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def base(buildah):
    """The name of a small Debian image with Python."""
    with cache_entry(f"debian-{_SUITE}-python") as (folder, is_complete):
        if not is_complete:
            shutil.rmtree(folder, ignore_errors=True)
            packages = "--include=python3,python3-venv,ca-certificates"
            subprocess.run(["debootstrap", "--variant=minbase", packages, _SUITE, folder], check=True)
            for unneeded in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "dev"):
                shutil.rmtree(folder / unneeded)
    container = buildah("from", "scratch")
    buildah("copy", container, folder, "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin", container)
    buildah("commit", "--rm", container, "localhost/base")
    return "localhost/base"
