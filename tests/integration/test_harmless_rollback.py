"""A rollback keeps what clients rely on, and stops no pod whose replacement could not start."""

import urllib.error

import pytest

from testbed.harness.bench import GUESSED, SECOND, engine_env, is_stopping, spec, uids
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually

HARD_TRAFFIC = "Something unfamiliar"
KEY = {"apiKeySecretRef": {"name": "keys", "key": "api"}}
SLOW_START = engine_env(STANDIN_START_SECONDS=3)


def serve(deployment, wanted):
    deployment.apply(wanted)
    status = deployment.wait_for_phase("Serving")
    deployment.wait_for("Guarded", "Scraping")
    return status


def breach(deployment, **options):
    with steady_load(deployment, HARD_TRAFFIC, max_tokens=16, **options):
        deployment.wait(lambda status: status["phase"] != "Serving")


def wait_until_a_pod_has_stopped(deployment, pods):
    eventually(lambda: uids(pod for pod in deployment.engine_pods() if not is_stopping(pod)).isdisjoint(pods))


def weights_of(bench, commit):
    return bench.cluster.claim_folder(bench.namespace, "qwen-models") / "v1/repos" / commit / "model.safetensors"


def test_the_key_and_the_names_that_came_with_a_bad_drafter_stay(bench, qwen):
    bench.create("secrets", "keys", stringData={"api": "secret"})
    first = serve(qwen, spec())
    serve(qwen, spec(drafter=SECOND, engine=KEY, servedModelNames=["new"]))

    breach(qwen, api_key="secret")
    status = qwen.wait_for_phase("RolledBack")
    assert (status["drafterCommit"], status["notInEffect"]) == (first["drafterCommit"], ["drafter"])
    assert qwen.chat("Hello", api_key="secret", model="new")["choices"]
    with pytest.raises(urllib.error.HTTPError, match="401"):
        qwen.chat("Hello")


def test_a_fallback_needs_neither_the_prompts_nor_the_hub_nor_its_token(bench, qwen):
    bench.create("configmaps", "trial", data={"prompts": "Hello"})
    bench.create("secrets", "hub", stringData={"token": "hf_token"})
    trial, token = {"promptsConfigMapRef": {"name": "trial", "key": "prompts"}}, {"name": "hub", "key": "token"}
    serve(qwen, spec(trial=trial, hfTokenSecretRef=token))

    qwen.kubectl("delete", "configmap/trial", "secret/hub")
    bench.hub.fail_with = 503
    breach(qwen)
    assert qwen.wait_for_phase("RolledBack")["method"] == "none"
    assert qwen.chat("Hello")["choices"]


def test_the_only_pod_stays_while_a_secret_of_its_replacement_is_missing(bench, qwen):
    bench.create("secrets", "keys", stringData={"api": "secret"})
    serve(qwen, spec(engine=KEY))
    pods = uids(qwen.engine_pods())

    qwen.kubectl("delete", "secret/keys")
    breach(qwen, api_key="secret")
    assert '"keys" not found' in qwen.wait_for("Stalled", "CreateContainerConfigError")
    assert pods <= uids(pod for pod in qwen.engine_pods() if not is_stopping(pod))
    assert qwen.chat("Hello", api_key="secret")["choices"]

    bench.create("secrets", "keys", stringData={"api": "secret"})
    assert qwen.wait_for_phase("RolledBack")["method"] == "none"


@pytest.mark.lengthy
def test_restarts_and_edits_need_no_hub_once_the_models_are_stored(bench, qwen):
    bench.create("secrets", "hub", stringData={"token": "hf_token"})
    token = {"hfTokenSecretRef": {"name": "hub", "key": "token"}}
    before = serve(qwen, spec(**token))

    qwen.kubectl("delete", "secret/hub")
    bench.hub.fail_with = 503
    qwen.kubectl("delete", "pod", qwen.engine_pods()[0]["metadata"]["name"])
    eventually(qwen.endpoints)
    assert serve(qwen, spec(**token, servedModelNames=["new"]))["drafterCommit"] == before["drafterCommit"]
    assert qwen.chat("Hello")["model"] == "new"


@pytest.mark.parametrize(
    "damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"")], ids=["gone", "cut"]
)
def test_a_damaged_store_is_repaired_and_is_no_verdict(bench, qwen, damage):
    before = serve(qwen, spec())
    weights = weights_of(bench, before["drafterCommit"])
    whole = weights.read_bytes()

    weights.chmod(0o644)
    damage(weights)
    qwen.kubectl("delete", "pod", qwen.engine_pods()[0]["metadata"]["name"])
    eventually(lambda: "StoreDamaged" in [event["reason"] for event in qwen.events()])
    eventually(qwen.endpoints)
    after = qwen.wait_for_phase("Serving")
    assert (after["servingRevision"], after["history"]) == (before["servingRevision"], before["history"])
    assert weights.read_bytes() == whole


@pytest.mark.lengthy
def test_a_rollback_repairs_the_store_before_it_stops_the_only_pod(bench, qwen):
    first = serve(qwen, spec())
    serve(qwen, spec(drafter=SECOND))

    weights_of(bench, first["drafterCommit"]).unlink()
    breach(qwen)
    assert qwen.wait_for_phase("RolledBack")["servingRevision"] == first["servingRevision"]
    statuses = (each for pod in bench.pod_history() for each in pod["status"].get("containerStatuses", ()))
    assert not any(each["restartCount"] for each in statuses if each["name"] == "engine")


def test_another_resource_that_waits_does_not_get_the_gpus_of_a_rollback(bench, qwen):
    good = serve(qwen, spec())["servingRevision"]
    rival = bench.deployment("rival")
    rival.apply(spec())
    rival.wait_for("Stalled")

    qwen.apply(spec(drafter=GUESSED))
    assert qwen.wait_for_phase("RolledBack")["servingRevision"] == good
    with steady_load(qwen, HARD_TRAFFIC, max_tokens=16):
        qwen.wait(lambda status: (status["phase"], status["method"]) == ("RolledBack", "none"))
    assert not any(pod["spec"].get("nodeName") for pod in rival.engine_pods())


def test_a_suspension_in_the_middle_of_a_cutover_leaves_something_serving(qwen):
    good = serve(qwen, spec())["servingRevision"]
    pods = uids(qwen.engine_pods())
    qwen.apply(spec(drafter=SECOND, engine=SLOW_START))
    wait_until_a_pod_has_stopped(qwen, pods)

    qwen.apply(spec(drafter=SECOND, engine=SLOW_START, suspend=True))
    qwen.wait_for_phase("Suspended")
    qwen.wait_for("Available")
    assert (qwen.status["servingRevision"], qwen.status["phase"]) == (good, "Suspended")
    assert qwen.chat("Hello")["choices"]


def test_a_cordon_in_the_middle_of_a_rollout_does_not_cost_the_good_revision_its_pod(bench, qwen):
    good = serve(qwen, spec())["servingRevision"]
    pods = uids(qwen.engine_pods())
    qwen.apply(spec(drafter=GUESSED, engine=SLOW_START))
    wait_until_a_pod_has_stopped(qwen, pods)

    bench.cluster.kubectl("cordon", "gpu-1")
    assert qwen.wait_for_phase("RolledBack")["servingRevision"] == good
    assert qwen.chat("Hello")["choices"]
    # A drain must still be able to empty the node.
    eventually(lambda: "unschedulable" not in str(qwen.children("replicasets", "apps/v1")[0]["spec"]))
    qwen.kubectl("delete", "pod", qwen.engine_pods()[0]["metadata"]["name"])
    assert "gpu-1" in qwen.wait_for("Stalled", "NodeUnavailable")
