"""A real Alertmanager."""

import os

from testbed.images import debian

_PACKAGE = "prometheus-alertmanager"


def install_alertmanager():
    """Return the package's /usr, whose bin has amtool."""
    return debian.unpacked(_PACKAGE)


def start_alertmanager(cluster, config):
    """Return its URL. It listens on loopback only, and ends with the cluster."""
    usr, address, folder = install_alertmanager(), f"127.0.0.1:{cluster.free_port()}", cluster.folder
    # Debian's build reads its templates from /usr/share, so it gets a view of its own of that folder.
    with_templates = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"', usr / "share"]
    options = [f"--config.file={config}", f"--storage.path={folder}/alertmanager", f"--web.listen-address={address}"]
    command = [*with_templates, usr / "bin" / _PACKAGE, *options, "--cluster.listen-address="]
    cluster.spawn(command, folder / "alertmanager.log", {"PATH": os.defpath})
    return f"http://{address}"
