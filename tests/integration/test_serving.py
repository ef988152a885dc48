"""From one manifest to a guarded engine behind a Service."""

import json
import re
import threading

from dflash_operator.api import names
from testbed.harness.bench import is_serving, spec, uids
from testbed.local_cluster.polling import eventually


def test_the_short_manifest_is_checked_fetched_tried_and_served(bench, qwen):
    qwen.apply(spec(rollout=None, trial=None))
    qwen.kubectl("wait", "dfd/qwen", "--for=condition=Ready", "--timeout=90s")
    qwen.wait_for("Guarded", "Scraping")

    status = qwen.status
    assert {kind: condition["status"] for kind, condition in status["conditions"].items()} == {
        "Ready": "True",
        "Available": "True",
        "Validated": "True",
        "Guarded": "True",
        "Degraded": "False",
        "Reconciling": "False",
        "Stalled": "False",
    }
    assert status["url"] == f"http://qwen.{bench.namespace}.svc:8000"
    assert status["targetCommit"] == bench.hub.repos["acme/target"].branches["main"]
    assert status["drafterCommit"] == bench.hub.repos["acme/drafter"].branches["main"]
    assert status["acceptance"]["source"] == "Trial"
    assert len(status["acceptance"]["perPosition"]) == 7
    assert qwen.chat("Hello", model="acme/target")["usage"]["completion_tokens"] == 48

    header, row = (line.split() for line in qwen.kubectl("get", "dfd").stdout.splitlines())
    assert header == ["NAME", "PHASE", "READY", "METHOD", "RATE", "LENGTH", "REVISION", "SPEEDUP", "AGE"]
    assert row[:4] == ["qwen", "Serving", "1", "dflash"]
    assert float(row[5]) > 3
    reasons = " ".join(event["reason"] for event in qwen.events())
    # The candidate's pod may have to wait for the baseline's to stop.
    start = "(Starting |(Starting )?Replacing (Starting )?)"
    assert re.fullmatch(f"Checking Fetching MeasuringBaseline {start}Trying (Promoting )?Serving", reasons)

    # The pod that was tried is the pod that serves, and it joined only after the trial had ended.
    history = bench.pod_history()
    (engine,) = qwen.engine_pods()
    assert uids(filter(is_serving, history)) == uids([engine])
    assert engine["status"]["containerStatuses"][0]["restartCount"] == 0
    trial_ended = next(
        index
        for index, pod in enumerate(history)
        if "-trial-" in pod["metadata"]["name"] and "terminated" in json.dumps(pod["status"])
    )
    assert not any(map(is_serving, history[:trial_ended]))

    stored = {path.name for path in bench.cluster.claim_folder(bench.namespace, "qwen-models").rglob("*")}
    assert {"tokenizer.json", "trained_as.json", "model.safetensors"} <= stored


def test_live_acceptance_reaches_status_and_metrics_and_goes_with_the_resource(bench, qwen):
    qwen.apply(spec())
    qwen.wait_for("Guarded", "Scraping")
    qwen.chat("Hello")
    status = qwen.wait(lambda status: status["acceptance"]["source"] == "Traffic")

    samples = {sample.name: sample for sample in bench.operator.metrics(namespace=bench.namespace, name="qwen")}
    assert round(samples["dflash_acceptance_length"].value, 2) == status["acceptance"]["length"] > 3
    assert samples["dflash_acceptance_rate"].labels["revision"] == status["servingRevision"]
    assert samples["dflash_phase"].labels["phase"] == "Serving"
    assert samples["dflash_promotions_total"].value == 1
    assert samples["dflash_min_acceptance_length"].value == 1.5

    assert "finalizers" not in bench.cluster.api.get(qwen.path)["metadata"]
    qwen.kubectl("delete", "dfd", "qwen")
    eventually(lambda: not bench.operator.metrics(namespace=bench.namespace))
    eventually(lambda: not (qwen.children("pods") or qwen.children("services")))
    assert [claim["metadata"]["name"] for claim in qwen.children("persistentvolumeclaims")] == ["qwen-models"]

    # The retained claim serves the next resource of that name, with no download.
    bench.hub.requests.clear()
    qwen.apply(spec())
    assert qwen.wait_for_phase("Serving")["servingRevision"] == status["servingRevision"]
    assert not [path for path in bench.hub.requests if "trained_as.json" in path]


def test_serving_does_not_depend_on_the_operator(bench, qwen):
    qwen.apply(spec())
    before = qwen.wait_for_phase("Serving")
    (first,) = qwen.engine_pods()

    assert bench.operator.stop() == 0
    try:
        qwen.kubectl("delete", "pod", first["metadata"]["name"])
        eventually(qwen.endpoints)
        assert qwen.chat("Hello")["choices"]
        pods = uids(qwen.engine_pods())
        bench.cluster.api.patch(f"{qwen.path}/status", {"status": None})
    finally:
        bench.operator.start()

    # Neither a lost status nor a release with other defaults restarts an engine.
    with bench.operator.restarted_with(engineImages={"vllm": "vllm/vllm-openai:v0.99.0"}, gpuCount=1):
        qwen.wait_for("Guarded", "Scraping")
        after = qwen.wait_for_phase("Serving")
        assert (after["servingRevision"], after["history"]) == (before["servingRevision"], before["history"])
        assert uids(qwen.engine_pods()) == pods


def test_secrets_reach_their_pods_and_nothing_else(bench, qwen):
    token, key = "hf_" + "t" * 30, "key-" + "k" * 30
    bench.hub.repos["acme/private"] = type(bench.hub.repos["acme/target"])(**vars(bench.hub.repos["acme/target"]))
    bench.hub.require_token("acme/private", token)
    bench.create("secrets", "keys", stringData={"hub": f"{token}\n", "api": key})
    private = {"target": {"uri": "acme/private"}, "engine": {"apiKeySecretRef": {"name": "keys", "key": "api"}}}

    qwen.apply(spec(**private))
    assert "acme/private" in qwen.wait_for("Stalled")
    assert qwen.status["history"] == []

    name = "$(VLLM_API_KEY) `id`; x"
    qwen.apply(spec(**private, hfTokenSecretRef={"name": "keys", "key": "hub"}, servedModelNames=[name]))
    qwen.wait_for_phase("Serving")
    assert qwen.chat("Hello", api_key=key)["model"] == name
    assert "HF_TOKEN" not in json.dumps(qwen.engine_pods())
    everything = qwen.kubectl("get", "dfd,pods,jobs,replicasets,controllerrevisions,events", "-o", "yaml").stdout
    logs = [bench.cluster.logs(bench.namespace, pod["metadata"]["name"]) for pod in qwen.children("pods")]
    for text in (everything, bench.operator.log(), *logs):
        assert token not in text
        assert key not in text


def test_a_service_that_is_edited_is_put_right_and_another_workloads_service_is_left_alone(bench, qwen):
    bench.create("services", "qwen", spec={"selector": {"app": "by-hand"}, "ports": [{"port": 80}]})
    qwen.apply(spec(drafter=None))
    assert 'services "qwen" already exists' in qwen.wait_for("Stalled", "NameTaken")
    assert json.loads(qwen.kubectl("get", "service/qwen", "-o", "json").stdout)["spec"]["selector"] == {
        "app": "by-hand"
    }

    qwen.kubectl("delete", "service/qwen")
    qwen.wait_for("Ready")
    assert qwen.status["method"] == "none"
    qwen.kubectl("patch", "service/qwen", "-p", '{"spec": {"selector": {"app": "other"}}}')
    wanted = {names.DEPLOYMENT_LABEL: "qwen", names.SERVING_LABEL: "true"}
    eventually(lambda: qwen.children("services")[0]["spec"]["selector"] == wanted)


def test_a_running_fetch_shows_its_progress(bench, qwen):
    released = threading.Event()

    def hold_back_one_file(path, offset, chunk):
        if path == "trained_as.json":
            released.wait(60)
        return chunk

    bench.hub.tamper = hold_back_one_file
    try:
        qwen.apply(spec(replicas=0))
        progress = qwen.wait(lambda status: status["fetch"]["totalBytes"])["fetch"]
    finally:
        bench.hub.tamper = None
        released.set()
    assert 0 < progress["fetchedBytes"] < progress["totalBytes"]
    assert "fetch" not in qwen.wait_for_phase("ScaledToZero")
