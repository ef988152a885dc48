"""Debian's packages for this machine, and Debian root file systems, so that no image registry is needed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from testbed.cache import cache_entry

SUITE = "bookworm"

_MEMORY, _ROOM_NEEDED = Path("/dev/shm"), 6 * 2**30
_UNNEEDED = ("dev/*", "usr/share/doc", "usr/share/locale", "var/cache/apt/*", "var/lib/apt/lists/*")


def unsupported_reason():
    return None if shutil.which("apt-get") and os.geteuid() == 0 else "debootstrap needs root on Debian or Ubuntu"


def require(programs):
    """Install what is missing. `programs` maps each program to its package."""
    if missing := [package for program, package in programs.items() if not shutil.which(program)]:
        subprocess.run(["apt-get", "update"], check=True)
        install = ["apt-get", "install", "--yes", "--no-install-recommends", *missing]
        subprocess.run(install, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def unpacked(package):
    """Return a package's /usr. Installing it would need root, and might start a service."""
    with cache_entry(package) as (folder, is_complete):
        if not is_complete:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            if os.geteuid() == 0:
                subprocess.run(["apt-get", "update"], check=True)
            subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
            subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
    return folder / "usr"


def scratch():
    """Return a temporary folder, in memory if there is room: dpkg and buildah write each file many times over."""
    fits = shutil.disk_usage(_MEMORY).free > _ROOM_NEEDED
    is_usable = fits and not os.statvfs(_MEMORY).f_flag & (os.ST_NOEXEC | os.ST_NODEV)
    return tempfile.TemporaryDirectory(prefix="dflash-images-", dir=_MEMORY if is_usable else None)


def bootstrap(archive, packages):
    """Write a small Debian with these packages to a tar file."""
    require({"debootstrap": "debootstrap"})
    with scratch() as folder:
        root = Path(folder, "root")
        # With mounts of its own, so that an interrupted run leaves none behind.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase", f"--include={','.join(packages)}"]
        subprocess.run([*command, SUITE, root], check=True)
        left_out = [f"--exclude=./{path}" for path in _UNNEEDED]
        subprocess.run(["tar", "--create", f"--file={archive}", f"--directory={root}", *left_out, "."], check=True)
