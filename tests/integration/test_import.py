"""Moving in with `dflashctl import`, on the one node whose GPUs a hand-written Deployment holds."""

import json
import subprocess
from urllib.error import HTTPError

import pytest

from testbed.harness.bench import spec
from testbed.harness.moving_in import API_KEY, hand_over, import_running, start_by_hand
from testbed.harness.platform import DEFAULT_ENGINE_IMAGE, DFLASHCTL
from testbed.standins.repos import write_drafter, write_target
from tests.unit.importing.support import imported
from tests.unit.importing.test_compose import FILE
from tests.unit.importing.test_kubernetes import whole


def test_clients_keep_their_address_their_model_name_and_their_key(bench, qwen, tmp_path):
    bench.enforce_pod_security("baseline")
    models = write_target(tmp_path / "weights/target"), write_drafter(tmp_path / "weights/drafter")
    start_by_hand(qwen, DEFAULT_ENGINE_IMAGE, *models, tokens=3)

    manifest = import_running(qwen)
    assert import_running(qwen, "all") == manifest
    assert import_running(qwen, "pods")["spec"] == manifest["spec"]
    assert manifest["spec"]["podTemplate"] == {
        "metadata": {"labels": {"team": "search"}},
        "spec": {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]},
    }
    subprocess.run(
        [DFLASHCTL, "check", "-f", "-", f"--claims-dir={tmp_path}"], input=json.dumps(manifest).encode(), check=True
    )

    manifest["spec"]["trial"] = spec()["trial"]
    url = hand_over(qwen, manifest)
    assert qwen.status["method"] == "dflash"
    assert qwen.chat("Hello", url, API_KEY, model="old-name")["model"] == "old-name"
    with pytest.raises(HTTPError, match="401"):
        qwen.chat("Hello", url, model="old-name")


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_kubectl_takes_what_is_printed(bench, output):
    deployment = whole()
    del deployment["metadata"]["namespace"]
    for given in (FILE, deployment, "A=y B=089 C=0o17 vllm serve a/b --revision 1234e56 --served-model-name 1e3 n"):
        printed = imported(given, "-o", output).out
        bench.deployment("any").kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", input=printed)
