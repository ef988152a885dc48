"""The operator with the stand-in for SGLang."""

import json
import urllib.error

import pytest

from testbed.harness.bench import spec
from testbed.harness.traffic import steady_load
from testbed.standins.repos import write_target

KEY = "-a key: with $(ODD) 'signs'"


def test_it_is_tried_guarded_and_rolled_back_to_mtp_and_its_key_stays_secret(bench, qwen, tmp_path):
    bench.hub.publish("acme/with-mtp", write_target(tmp_path, mtp_num_hidden_layers=1))
    bench.create("secrets", "clients", stringData={"key": KEY})
    engine = {"name": "sglang", "apiKeySecretRef": {"name": "clients", "key": "key"}}
    qwen.apply(spec(target={"uri": "hf://acme/with-mtp"}, engine=engine))
    acceptance = qwen.wait_for_outcome("Serving")["acceptance"]
    assert acceptance["length"] == pytest.approx(4.16, rel=0.05)
    assert acceptance["rate"] == pytest.approx(3.16 / 7, rel=0.05)

    with pytest.raises(urllib.error.HTTPError, match="401"):
        qwen.chat("Hello")
    (container,) = qwen.engine_pods()[0]["spec"]["containers"]
    assert "$(" not in str(container["command"] + container["args"]), "the kubelet would put the key in its arguments"

    qwen.wait_for("Guarded", "Scraping")
    with steady_load(qwen, "Something unfamiliar", max_tokens=16, api_key=KEY):
        qwen.wait(lambda status: status["phase"] != "Serving")
    status = qwen.wait_for_phase("RolledBack")
    assert status["method"] == "mtp"
    assert "live requests" in status["conditions"]["Stalled"]["message"]
    assert qwen.chat("Hello", api_key=KEY)["model"] == "acme/with-mtp"
    assert KEY not in json.dumps([status, bench.pod_history(), qwen.events()]) + bench.operator.log()
