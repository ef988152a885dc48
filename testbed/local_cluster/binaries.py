"""Installs etcd, Kubernetes and Helm from conda-forge, once."""

import asyncio
import platform
import shutil

from testbed.cache import cache_entry

KUBERNETES_VERSION = "1.34.3"
OLDEST_KUBERNETES_VERSION = "1.30.3"
ETCD_VERSION = "3.4.16"
HELM_VERSIONS = {3: "3.19.0", 4: "4.2.0"}


def unsupported_reason():
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        return f"The local cluster needs Linux on x86-64, and this is {system} on {machine}."
    if platform.libc_ver()[0] != "glibc":
        return "The local cluster needs a Linux with glibc, for which conda-forge builds Kubernetes."
    return None


def install_binaries(say, version=KUBERNETES_VERSION):
    """Return the folder that holds the programs."""
    return install_from_conda_forge(
        f"kubernetes-{version}-etcd-{ETCD_VERSION}",
        [f"kubernetes-server=={version}", f"kubernetes-client=={version}", f"etcd=={ETCD_VERSION}"],
        lambda: say(f"Installing Kubernetes {version} and etcd {ETCD_VERSION} from conda-forge (115 MB, once)"),
    )


def install_helm(major, say=lambda message: None):
    """Return the program."""
    version = HELM_VERSIONS[major]
    folder = install_from_conda_forge(
        f"helm-{version}",
        [f"kubernetes-helm=={version}"],
        lambda: say(f"Installing Helm {version} from conda-forge (15 MB, once)"),
    )
    return folder / "helm"


def install_from_conda_forge(entry, packages, announce=lambda: None):
    """Return the folder that holds the packages' programs. `announce` is called if they are not there yet."""
    with cache_entry(entry) as (prefix, is_complete):
        if not is_complete:
            announce()
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(prefix, packages))
    return prefix / "bin"


async def _install(prefix, packages):
    import rattler  # Slow to import, and needed only on first use.

    downloads = prefix / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    # The server's package depends on the kubelet's, which only the virtual machine needs.
    unneeded = {"kubernetes-node"} - {package.partition("=")[0] for package in packages}
    needed = [record for record in records if record.name.normalized not in unneeded]
    await rattler.install(needed, prefix, cache_dir=downloads, show_progress=False)
    shutil.rmtree(downloads)
