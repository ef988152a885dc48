"""buildah with a store of its own, and a base from debootstrap, so that no image registry is needed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from testbed.cache import cache_entry

ROOT = Path(__file__).parents[2]
_SUITE = "bookworm"
_TOOLS = ("buildah", "debootstrap")
_MEMORY, _ROOM_NEEDED = Path("/dev/shm"), 4 * 2**30
_UNNEEDED = ("dev/*", "usr/share/doc", "usr/share/locale", "var/cache/apt/*", "var/lib/apt/lists/*")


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


def _scratch():
    """In memory if there is room: dpkg and the vfs driver write each file many times over."""
    fits = shutil.disk_usage(_MEMORY).free > _ROOM_NEEDED
    is_usable = fits and not os.statvfs(_MEMORY).f_flag & (os.ST_NOEXEC | os.ST_NODEV)
    return tempfile.TemporaryDirectory(prefix="dflash-images-", dir=_MEMORY if is_usable else None)


@pytest.fixture(scope="session")
def buildah():
    if not shutil.which("apt-get") or os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("debootstrap needs root on Debian or Ubuntu")
    if not all(map(shutil.which, _TOOLS)):
        subprocess.run(["apt-get", "update"], check=True)
        install = ["apt-get", "install", "--yes", "--no-install-recommends", *_TOOLS]
        subprocess.run(install, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    with _scratch() as folder:
        yield Buildah(Path(folder))


@pytest.fixture(scope="session")
def base(buildah):
    """The name of a small Debian image with Python."""
    with cache_entry(f"debian-{_SUITE}-with-python") as (folder, is_complete):
        archive = folder / "root.tar"
        if not is_complete:
            folder.mkdir(exist_ok=True)
            _bootstrap(archive)
    container = buildah("from", "scratch")
    buildah("add", container, archive, "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin", container)
    buildah("commit", "--rm", container, "localhost/base")
    return "localhost/base"


def _bootstrap(archive):
    with _scratch() as scratch:
        root, packages = Path(scratch, "root"), "--include=python3,python3-venv,ca-certificates"
        # With mounts of its own, so that an interrupted run leaves none behind.
        subprocess.run(["unshare", "--mount", "debootstrap", "--variant=minbase", packages, _SUITE, root], check=True)
        left_out = [f"--exclude=./{path}" for path in _UNNEEDED]
        subprocess.run(["tar", "--create", f"--file={archive}", f"--directory={root}", *left_out, "."], check=True)
