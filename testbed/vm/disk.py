"""The virtual machine's disk: Debian with containerd, and the kubelet from conda-forge."""

import json
import shutil
import subprocess
from pathlib import Path

from testbed.cache import cache_entry
from testbed.images import debian
from testbed.local_cluster.binaries import KUBERNETES_VERSION, install_from_conda_forge

SETTINGS = "/etc/node"

_PACKAGES = (
    *("linux-image-cloud-amd64", "containerd", "runc", "containernetworking-plugins"),
    *("iproute2", "iptables", "conntrack", "pigz"),
)


def write_disk(folder, files):
    """Write `disk`, `vmlinuz` and `initrd.img` to a folder. `files` maps paths under SETTINGS to text or JSON."""
    debian.require({"mke2fs": "e2fsprogs"})
    programs = install_from_conda_forge(f"kubelet-{KUBERNETES_VERSION}", [f"kubernetes-node=={KUBERNETES_VERSION}"])
    with debian.scratch() as scratch:
        root = Path(scratch)
        subprocess.run(["tar", "--extract", f"--file={_root_archive()}", f"--directory={root}"], check=True)
        for name in ("kubelet", "kube-proxy"):
            shutil.copy(programs / name, root / "usr/local/bin")
        settings = shutil.copytree(Path(__file__).with_name("guest"), root / SETTINGS.lstrip("/"))
        for path, content in files.items():
            (settings / path).parent.mkdir(parents=True, exist_ok=True)
            (settings / path).write_text(content if isinstance(content, str) else json.dumps(content))
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(root / name, folder / name)
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "16G"], check=True)


def _root_archive():
    with cache_entry(f"debian-{debian.SUITE}-with-containerd") as (folder, is_complete):
        if not is_complete:
            folder.mkdir(exist_ok=True)
            debian.bootstrap(folder / "root.tar", _PACKAGES)
    return folder / "root.tar"
