"""What stands in for the operator's image."""

import shlex
import sys

from testbed.harness import warm_start
from testbed.local_cluster import Image, in_cluster
from testbed.local_cluster.polling import eventually


def operator_image(cluster, dflashctl, *, warm):
    cold = [sys.executable, "-P", in_cluster.__file__, str(dflashctl)]
    # Without credentials, an AWS client would ask the cloud's metadata address for some.
    env = {"AWS_EC2_METADATA_DISABLED": "true"}
    return Image({"dflashctl": _with_warm_jobs(cluster, cold) if warm else cold}, env, runs_as_root=False)


def _with_warm_jobs(cluster, cold):
    """Return a command whose Jobs are forked from a process that lives as long as the cluster."""
    folder = cluster.folder / "warm-start"
    folder.mkdir()
    address = folder / "socket"
    serve = [sys.executable, "-P", warm_start.__file__, "serve", address]
    cluster.spawn(serve, folder / "log", {"HOME": folder})
    eventually(address.exists)
    warm = [sys.executable, "-I", "-S", warm_start.__file__, "run", str(address)]
    jobs = "|".join(warm_start.SUBCOMMANDS)
    choice = f'case $1 in {jobs}) exec {shlex.join(warm)} "$@";; *) exec {shlex.join(cold)} "$@";; esac'
    return ["/bin/sh", "-c", choice, "dflashctl"]
