"""kubectl dflash, run by the real kubectl against the real API server."""

import json
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dflash_operator.api import names
from dflash_operator.cli.main import main
from dflash_operator.cli.plugin import cluster
from testbed.harness.bench import GUESSED, spec, stand_in_server
from testbed.harness.traffic import steady_load


@pytest.fixture
def dflash(bench, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def dflash(line):
        done = bench.cluster.kubectl("dflash", "-n", bench.namespace, *shlex.split(line), check=False)
        print(f"$ kubectl dflash {line}\n{done.stdout}{done.stderr}")
        return done

    return dflash


def test_a_pipeline_learns_of_a_rollback_and_of_a_retry_that_fails_again(bench, qwen, dflash):
    bench.add_node("gpu-2")
    qwen.apply(spec(storage={"accessMode": "ReadWriteMany"}))
    served = dflash("status dfd/qwen --watch --timeout 3m")
    assert (served.returncode, "Accepted by position" in served.stdout) == (0, True)

    qwen.apply(spec(storage={"accessMode": "ReadWriteMany"}, drafter=GUESSED))
    rejected = dflash("status qwen --watch --timeout 3m")
    bad, good = qwen.status["history"]
    assert rejected.returncode == 1
    assert f"{good['revision']}, serving" in rejected.stdout
    assert f"{bad['revision']}, rejected" in rejected.stdout

    retried = dflash("retry qwen --watch --timeout 3m -o json")
    token = bench.cluster.api.get(qwen.path)["metadata"]["annotations"][names.RETRY_ANNOTATION]
    assert (retried.returncode, json.loads(retried.stdout)["status"]["lastHandledRetry"]) == (1, token)
    # Only a retry is sure to see every phase. Another rollout can be over before the plugin has started.
    assert "Trying: " in retried.stderr
    assert "Trying: " in dflash("retry qwen --watch --timeout 3m").stdout

    assert good["drafterCommit"][:10] in dflash("history qwen").stdout
    assert dflash("status").stdout.splitlines()[1].split()[:2] == ["qwen", "RolledBack"]


def test_a_monitor_is_shown_and_listed_but_not_steered(bench, dflash, tmp_path):
    bench.add_node("gpu-1")
    workload, monitor = bench.workload("theirs"), bench.monitor("theirs")
    workload.apply(*stand_in_server(tmp_path))
    monitor.apply({"selector": workload.selector, "port": workload.port})
    assert dflash("status dfm/theirs --watch --timeout 1m").returncode == 0
    with steady_load(workload, "Something unfamiliar"):
        monitor.wait_for("Degraded", "LowAcceptanceLength")
    shown = dflash("status theirs").stdout
    assert all(part in shown for part in ("Deployment/theirs", "Accepted by position", "A monitor only reports"))
    assert dflash("status").stdout.split()[-1] == "LowAcceptanceLength"
    assert "steers nothing" in dflash("restart theirs").stderr


def test_a_missing_resource_permission_and_crd_are_told_apart(bench, dflash, monkeypatch, capsys):
    missing = dflash("status qwen")
    assert (missing.returncode, "has no DFlashDeployment qwen" in missing.stderr) == (2, True)
    nobody = bench.cluster.kubeconfig_for(bench.namespace, "default")
    refused = dflash(f"retry qwen --kubeconfig {nobody}")
    assert (refused.returncode, 'cannot patch resource "dflashdeployments"' in refused.stderr) == (3, True)
    # The other tests need the CRD, so this asks for a group that the cluster never had.
    monkeypatch.setattr(cluster, "RESOURCE", replace(cluster.RESOURCE, api_version="absent.dflash.dev/v1"))
    assert main(["status", "qwen", f"--kubeconfig={bench.cluster.kubeconfig}"]) == 3
    assert "has no DFlashDeployment CRD" in capsys.readouterr().err
