"""The chart, through real Helm."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from testbed.local_cluster.binaries import KUBERNETES_VERSION, install_helm

CHART = Path(__file__).parents[2] / "charts" / "dflash-operator"
RELEASE = "dflash-operator"
NAMESPACE = "dflash-system"


class HelmError(Exception):
    pass


def helm(*arguments, cluster=None, major=4, values=None):
    """Return what Helm prints. It reaches no cluster but `cluster`, and leaves the user's own Helm folders alone."""
    kubeconfig = cluster.kubeconfig if cluster else os.devnull
    with tempfile.TemporaryDirectory() as home:
        result = subprocess.run(
            [install_helm(major), *arguments, *(["--values=-"] if values else [])],
            input=json.dumps(values),
            env={"HOME": home, "KUBECONFIG": kubeconfig, "GOGC": "400"},
            capture_output=True,
            text=True,
        )
    if result.returncode:
        raise HelmError(result.stderr + result.stdout)
    return result.stdout


def render(values=None, *options, major=4):
    """Return the chart's objects, with no cluster. An option may be `--api-versions=monitoring.coreos.com/v1`."""
    common = [f"--namespace={NAMESPACE}", f"--kube-version={KUBERNETES_VERSION}"]
    text = helm("template", RELEASE, CHART, *common, *options, major=major, values=values)
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def install(cluster, values=None, *options, major=4, chart=CHART):
    """Install or upgrade the release, and return its notes. It waits for no pod."""
    common = ["--install", f"--namespace={NAMESPACE}", "--create-namespace"]
    return helm("upgrade", RELEASE, chart, *common, *options, cluster=cluster, major=major, values=values)
