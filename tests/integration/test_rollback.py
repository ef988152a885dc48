"""Every row of the rollback table, on one node whose only two GPUs are taken."""

import json

import pytest

from testbed.harness.bench import BARE, GUESSED, SECOND, engine_env, is_serving, revision_of, spec, uids
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually
from testbed.standins.repos import write_drafter

HARD_TRAFFIC = "Something unfamiliar"


def rollbacks(bench):
    samples = bench.operator.metrics(namespace=bench.namespace)
    return {
        each.labels["stage"]: each.value for each in samples if each.name == "dflash_rollbacks_total" and each.value
    }


def test_the_founding_incident(bench, qwen):
    qwen.apply(spec())
    good = qwen.wait_for_phase("Serving")["servingRevision"]
    first_pod = uids(qwen.engine_pods())

    qwen.apply(spec(drafter=BARE))
    status = qwen.wait_for_phase("Refused")
    assert "config.json" in status["conditions"]["Stalled"]["message"]
    assert status["conditions"]["Validated"]["status"] == "False"
    assert "error" in {finding["severity"] for finding in status["findings"]}
    assert uids(filter(revision_of, bench.pod_history())) == first_pod

    qwen.apply(spec(drafter=GUESSED))
    status = qwen.wait_for_phase("RolledBack")
    conditions = status["conditions"]
    assert [conditions[kind]["status"] for kind in ("Available", "Ready", "Stalled")] == ["True", "False", "True"]
    assert conditions["Stalled"]["reason"] == "LowAcceptanceLength"
    for evidence in (
        "by position",
        "dflash_config.target_layer_ids is [0,4,7] (was [1,3,5])",
        f"rolled back to revision {good}",
    ):
        assert evidence in conditions["Stalled"]["message"]
    assert status["servingRevision"] == good

    qwen.apply(spec())
    qwen.wait_for_phase("Serving")
    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        qwen.wait(lambda status: status["phase"] != "Serving")
    status = qwen.wait_for_phase("RolledBack")
    assert status["method"] == "none"
    assert "live requests" in status["conditions"]["Stalled"]["message"]
    assert "--speculative-config" not in str(qwen.engine_pods())
    # With fewer batched tokens than the revision that it replaces, a fallback might be unable to start.
    assert f"--max-num-batched-tokens={2048 + 7 * 256}" in qwen.engine_pods()[0]["spec"]["containers"][0]["args"]
    assert qwen.chat("Hello", model="acme/target")["choices"]

    assert {revision_of(pod) for pod in bench.pod_history() if is_serving(pod)} == {good, status["servingRevision"]}
    assert rollbacks(bench) == {"Trial": 1, "Guard": 1}
    warnings = [event["reason"] for event in qwen.events() if event["type"] == "Warning"]
    assert warnings == ["Refused", "RollingBack", "RolledBack", "RollingBack", "RolledBack"]


def test_a_rejection_stands_until_its_threshold_changes(qwen):
    qwen.apply(spec(drafter=GUESSED))
    first = qwen.wait_for_phase("RolledBack")
    assert first["method"] == "none"
    pods = uids(qwen.engine_pods())

    qwen.apply(spec(drafter=GUESSED))
    qwen.apply(spec(drafter=GUESSED, rollout={"revisionHistoryLimit": 0}))
    assert qwen.wait_for_phase("RolledBack")["history"] == first["history"]
    assert uids(qwen.engine_pods()) == pods

    qwen.apply(spec(drafter=GUESSED, guard={"minAcceptanceLength": 1.01}))
    assert qwen.wait_for_phase("Serving")["method"] == "dflash"


def test_a_branch_is_resolved_once_and_again_on_a_retry(bench, qwen, tmp_path):
    folder = write_drafter(tmp_path)
    config = (folder / "config.json").read_bytes()
    (folder / "config.json").unlink()
    bench.hub.publish("acme/in-training", folder)
    moving = {"drafter": {"uri": "acme/in-training"}}
    qwen.apply(spec(**moving))
    assert qwen.wait_for_phase("RolledBack")["method"] == "none"

    (folder / "config.json").write_bytes(config)
    whole = bench.hub.publish("acme/in-training", folder)
    qwen.retry("now")
    assert qwen.wait_for_phase("Serving")["drafterCommit"] == whole

    bench.hub.publish("acme/in-training", write_drafter(folder, intermediate_size=64))
    qwen.apply(spec(**moving, servedModelNames=["renamed"], replicas=0))
    assert qwen.wait(lambda status: len(status["history"]) == 4)["history"][0]["drafterCommit"] == whole


def test_in_probation_the_previous_revision_returns_with_the_hub_down(bench, qwen):
    qwen.apply(spec())
    previous = qwen.wait_for_phase("Serving")["servingRevision"]
    qwen.apply(spec(drafter=SECOND, guard={"minAcceptanceRate": 0.2, "minAcceptanceLength": 1}))
    qwen.wait_for_phase("Serving")
    qwen.wait_for("Guarded")

    bench.hub.fail_with = 503
    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        qwen.wait(lambda status: status["phase"] != "Serving")
    status = qwen.wait_for_phase("RolledBack")
    assert (status["servingRevision"], status["conditions"]["Stalled"]["reason"]) == (previous, "LowAcceptanceRate")
    assert qwen.chat("Hello")["choices"]


@pytest.mark.lengthy
def test_after_probation_hard_traffic_is_a_workload_shift(bench, qwen):
    qwen.apply(spec(guard={"probation": "0s", "patience": "1h"}))
    serving = qwen.wait_for_phase("Serving")["servingRevision"]

    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        assert "trial prompts still pass" in qwen.wait_for("Degraded", "WorkloadShift")
    with steady_load(qwen, "Hello", max_tokens=16):
        qwen.wait_for("Degraded", value="False")
    assert qwen.status["servingRevision"] == serving

    qwen.apply(spec(guard={"probation": "0s", "patience": "2s"}))
    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        qwen.wait(lambda status: status["phase"] != "Serving")
    status = qwen.wait_for_phase("RolledBack")
    assert (status["method"], status["conditions"]["Stalled"]["reason"]) == ("none", "WorkloadShift")
    assert "WorkloadShift" in [event["reason"] for event in qwen.events()]


@pytest.mark.lengthy
def test_after_probation_a_drafter_that_fails_its_prompts_gives_way_to_the_last_good_one(bench, qwen):
    bench.create("configmaps", "trial", data={"prompts": "Hello\r\n\r\nGood morning\r\n"})
    settings = {"guard": {"probation": "0s"}, "trial": {"promptsConfigMapRef": {"name": "trial", "key": "prompts"}}}
    qwen.apply(spec(**settings))
    first = qwen.wait_for_phase("Serving")
    qwen.apply(spec(**settings, drafter=SECOND, servedModelNames=["new"]))
    qwen.wait_for_phase("Serving")

    # The stand-in cannot go wrong while it runs, so the prompts are made too hard for it instead.
    qwen.kubectl("patch", "configmap/trial", "-p", f'{{"data": {{"prompts": "{HARD_TRAFFIC}"}}}}')
    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        qwen.wait_for_phase("RollingBack")
    qwen.kubectl("patch", "configmap/trial", "-p", '{"data": {"prompts": "Hello"}}')

    status = qwen.wait_for_phase("RolledBack")
    assert "trial prompts now fail too" in status["conditions"]["Stalled"]["message"]
    assert status["drafterCommit"] == first["drafterCommit"]
    assert qwen.chat("Hello")["model"] == "new"


def test_in_probation_a_breach_has_to_last_unless_the_trial_fails_too(bench, qwen):
    bench.create("configmaps", "trial", data={"prompts": "Hello"})
    trial = {"promptsConfigMapRef": {"name": "trial", "key": "prompts"}}
    qwen.apply(spec(trial=trial, guard={"confirmation": "1h"}))
    qwen.wait_for("Guarded", "Scraping")

    def breach_with_prompts(prompts):
        qwen.kubectl("patch", "configmap/trial", "-p", json.dumps({"data": {"prompts": prompts}}))
        with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
            qwen.wait_for("Degraded", "LowAcceptanceLength")

    def degraded_says(words):
        return qwen.wait(lambda status: words in status["conditions"]["Degraded"]["message"])

    for prompts, words in (("Hello", "trial prompts still pass"), ("Please be busy", "held up (EngineBusy)")):
        breach_with_prompts(prompts)
        assert degraded_says(words)["phase"] == "Serving"
        with steady_load(qwen, "Hello", max_tokens=16):
            qwen.wait_for("Degraded", value="False")

    breach_with_prompts(HARD_TRAFFIC)
    assert "trial prompts now fail too" in qwen.wait_for_phase("RolledBack")["conditions"]["Stalled"]["message"]


def test_observe_and_suspend_report_but_change_nothing(bench, qwen):
    qwen.apply(spec(guard={"mode": "Observe"}))
    qwen.wait_for_phase("Serving")
    pods = uids(qwen.engine_pods())
    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        assert "Observe" in qwen.wait_for("Degraded", "LowAcceptanceLength")
    assert qwen.status["phase"] == "Serving"

    qwen.apply(spec(suspend=True, replicas=0))
    assert "suspended" in qwen.wait_for_phase("Suspended")["conditions"]["Degraded"]["message"]
    assert uids(qwen.engine_pods()) == pods
    assert qwen.endpoints()

    qwen.apply(spec())
    assert qwen.wait_for_phase("RolledBack")["method"] == "none"


@pytest.mark.parametrize(
    ("fault", "reason", "evidence"),
    [
        ("crash-at-start", "EngineCrashed", "status 1, and its log says: ValueError: The engine cannot load"),
        ("die-on-request", "EngineCrashed", "status 0, and its log says: EngineDeadError: the engine core failed"),
        ("never-ready", "StartTimeout", "not ready within rollout.startTimeout"),
    ],
)
def test_an_engine_that_dies_or_hangs_is_rejected(bench, qwen, fault, reason, evidence):
    rollout = {"startTimeout": "6s" if fault == "never-ready" else "5m"}
    qwen.apply(spec(engine=engine_env(STANDIN_FAULT=fault), rollout=rollout))
    status = qwen.wait_for_phase("RolledBack")
    assert (status["method"], status["conditions"]["Stalled"]["reason"]) == ("none", reason)
    assert evidence in status["conditions"]["Stalled"]["message"]
    assert "Nothing served before it" in status["conditions"]["Stalled"]["message"]
    assert ("INFO Loading" in status["history"][1].get("log", "")) == (reason == "EngineCrashed")


@pytest.mark.lengthy
def test_the_last_fallback_is_never_stopped(qwen):
    qwen.apply(spec(engine=engine_env(STANDIN_FAULT="crash-at-start", STANDIN_FAULT_ALWAYS=1)))
    status = qwen.wait(lambda status: "Nothing else could serve" in status["conditions"]["Stalled"]["message"])
    assert [(entry["method"], entry["outcome"]) for entry in status["history"]] == [
        ("none", "Untried"),
        ("dflash", "Rejected"),
    ]
    assert status["conditions"]["Available"]["status"] == "False"


@pytest.mark.lengthy
def test_a_drafter_that_passes_the_threshold_but_slows_the_server_is_rejected(qwen):
    qwen.apply(spec(trial={"minSpeedup": 0.8}))
    good = qwen.wait_for_phase("Serving")["servingRevision"]
    qwen.apply(spec(trial={"minSpeedup": 0.8}, engine=engine_env(STANDIN_STEP_SECONDS=0.015)))
    status = qwen.wait_for_phase("RolledBack")
    assert (status["servingRevision"], status["conditions"]["Stalled"]["reason"]) == (good, "NoSpeedup")
    assert "engine.env changed" in status["conditions"]["Stalled"]["message"]


def test_one_bad_pod_among_sound_ones_is_replaced(bench):
    bench.add_node("gpu-1", gpus=4)
    qwen = bench.deployment("qwen")
    qwen.apply(spec(replicas=2))
    serving = qwen.wait(lambda status: status["phase"] == "Serving" and status["readyReplicas"] == 2)["servingRevision"]
    bad, sound = qwen.endpoints()
    (bad_name,) = (pod["metadata"]["name"] for pod in qwen.engine_pods() if f"//{pod['status']['podIP']}:" in bad)

    def bad_pod_events():
        qwen.chat("Hello", url=sound)
        if bad in qwen.endpoints():
            qwen.chat(HARD_TRAFFIC, url=bad, max_tokens=16)
        return [event for event in qwen.events() if event["reason"] == "BadPod"]

    assert bad_name in eventually(bad_pod_events)[0]["message"]
    eventually(lambda: len(qwen.endpoints()) == 2 and bad not in qwen.endpoints())
    assert qwen.wait_for_phase("Serving")["servingRevision"] == serving
    assert sound in qwen.endpoints()
