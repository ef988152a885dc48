"""People and tools change the objects behind the operator's back."""

import json

import pytest

from dflash_operator.api import names
from testbed.harness.bench import SECOND, engine_env, is_serving, is_stopping, revision_of, spec, uids
from testbed.local_cluster.polling import eventually

CHILDREN = "controllerrevisions,replicasets,jobs,services,poddisruptionbudgets"


@pytest.fixture
def operator(rig):
    return rig.start_operator()


@pytest.fixture
def state(rig, operator):
    """Of a resource that serves."""
    return rig.story.play("first_deployment")


def fetch(rig, what):
    return json.loads(rig.resource.kubectl("get", what, "-o", "json").stdout)


def patch(rig, what, *operations):
    rig.resource.kubectl("patch", what, "--type=json", "-p", json.dumps(operations))


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def test_edits_that_harm_no_pod_are_put_right_and_restart_none(rig, state):
    kubectl, name, pods = rig.resource.kubectl, f"qwen-{state['serving']}", uids(rig.resource.engine_pods())
    template = fetch(rig, f"replicaset/{name}")["spec"]["template"]

    patch(rig, f"replicaset/{name}", replace("/spec/template/spec/containers/0/image", "untried"))
    eventually(lambda: fetch(rig, f"replicaset/{name}")["spec"]["template"] == template)

    for kind in ("service/qwen", f"replicaset/{name}", f"controllerrevision/{name}"):
        labels = fetch(rig, kind)["metadata"]["labels"]
        for label in labels.keys() & {names.MANAGED_BY_LABEL, names.REVISION_LABEL}:
            kubectl("label", kind, f"{label}-")
            eventually(lambda kind=kind, labels=labels: fetch(rig, kind)["metadata"]["labels"] == labels)

    kubectl("delete", "service", "qwen")
    kubectl("delete", "controllerrevision", name)
    eventually(lambda: rig.resource.children("controllerrevisions", "apps/v1"))
    eventually(lambda: rig.story.settle("Serving")["history"] == state["history"])
    assert uids(rig.resource.engine_pods()) == pods


@pytest.mark.lengthy
def test_what_is_taken_away_comes_back(rig, state):
    rig.pods_are_lost = rig.store_is_lost = True
    kubectl, name = rig.resource.kubectl, f"qwen-{state['serving']}"
    for damage in (
        ("delete", "pods", f"--selector={names.REVISION_LABEL}"),
        ("scale", "replicaset", name, "--replicas=0"),
        ("delete", "replicaset", name),
        ("label", "pods", f"--selector={names.SERVING_LABEL}", f"{names.SERVING_LABEL}-"),
    ):
        kubectl(*damage)
        assert rig.story.settle("Serving")["pods"] == state["pods"], damage

    (claim,) = uids(rig.resource.children("persistentvolumeclaims"))
    kubectl("delete", "persistentvolumeclaim", "qwen-models", "--wait=false")
    kubectl("delete", "pods", f"--selector={names.REVISION_LABEL}")
    eventually(lambda: uids(rig.resource.children("persistentvolumeclaims")) - {claim})
    eventually(rig.resource.endpoints)
    assert rig.story.settle("Serving")["history"] == state["history"]


@pytest.mark.lengthy
def test_pods_of_a_template_that_was_edited_while_the_operator_was_down_are_replaced(rig, operator, state):
    proper, name = uids(rig.resource.engine_pods()), f"replicaset/qwen-{state['serving']}"
    operator.stop()
    untried = {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--enforce-eager"}
    patch(rig, name, untried, replace("/spec/replicas", 2))
    eventually(lambda: len(rig.resource.endpoints()) == 2)
    operator.kill_after(lambda number: True)
    operator.start()
    eventually(lambda: uids(rig.resource.engine_pods()) == proper)


@pytest.mark.lengthy
def test_a_candidate_that_is_labelled_as_serving_loses_the_label(rig, state):
    rig.story.apply(drafter=SECOND, engine=engine_env(STANDIN_START_SECONDS=600))
    (candidate,) = eventually(lambda: [p for p in rig.resource.engine_pods() if revision_of(p) != state["serving"]])
    name = candidate["metadata"]["name"]
    rig.resource.kubectl("label", "pod", name, f"{names.SERVING_LABEL}=true")
    eventually(lambda: not is_serving(rig.bench.pod(name)))

    replica_set, label = f"replicaset/qwen-{revision_of(candidate)}", names.SERVING_LABEL.replace("/", "~1")
    patch(rig, replica_set, {"op": "add", "path": f"/spec/template/metadata/labels/{label}", "value": "true"})
    eventually(lambda: not is_serving(fetch(rig, replica_set)["spec"]["template"]))
    rig.expected = [f"pod {name} was put behind the Service before its revision passed"]


@pytest.mark.lengthy
def test_a_lost_node_moves_the_pod_and_rejects_nothing(rig, operator):
    rig.pods_are_lost = True
    rig.story.apply(storage={"accessMode": "ReadWriteMany"})
    state = rig.story.settle("Serving")

    rig.bench.remove_node("gpu-1")
    rig.resource.wait_for("Available", value="False")
    assert "No node can run the engine" in rig.resource.wait_for("Stalled")
    rig.bench.add_node("gpu-2")
    assert rig.story.settle("Serving")["history"] == state["history"]
    assert rig.resource.engine_pods()[0]["spec"]["nodeName"] == "gpu-2"


@pytest.mark.lengthy
@pytest.mark.parametrize("seen", [True, False], ids=["while the operator runs", "while it is down"])
def test_a_resource_that_is_made_again_starts_afresh_on_its_old_store(rig, operator, state, seen):
    rig.pods_are_lost = True
    pods, claims = (uids(rig.resource.children(plural)) for plural in ("pods", "persistentvolumeclaims"))
    if not seen:
        operator.stop()
    rig.resource.kubectl("delete", "dfd", "qwen")
    rig.story.apply()
    if not seen:
        operator.start()

    again = rig.story.settle("Serving")
    assert again | {"outcomes reported": None} == state | {"outcomes reported": None}
    assert not uids(rig.resource.children("pods")) & pods
    assert uids(rig.resource.children("persistentvolumeclaims")) == claims


@pytest.mark.lengthy
@pytest.mark.parametrize("kind", ["persistentvolumeclaim", "controllerrevision", "replicaset"])
def test_another_workloads_object_with_our_name_is_left_alone(undisturbed, rig, operator, kind):
    name, labels = f"qwen-{undisturbed['first_deployment'].end_state['serving']}", {"app": "theirs"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "theirs"}]}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    root, name, fields = {
        "persistentvolumeclaim": ("/api/v1", "qwen-models", {"spec": claim}),
        "controllerrevision": ("/apis/apps/v1", name, {"revision": 1, "data": {"theirs": True}}),
        "replicaset": (
            "/apis/apps/v1",
            name,
            {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}},
        ),
    }[kind]
    path = f"{root}/namespaces/{rig.bench.namespace}/{kind}s"
    theirs = rig.cluster.api.post(path, {"metadata": {"name": name}, **fields})

    rig.story.apply()
    assert name in rig.resource.wait_for("Stalled", "NameTaken")
    now = rig.cluster.api.get(f"{path}/{name}")
    assert (uids([now]), now.get("spec"), now.get("data")) == (uids([theirs]), theirs.get("spec"), theirs.get("data"))
    assert not {"labels", "ownerReferences"} & now["metadata"].keys()

    rig.cluster.api.delete(f"{path}/{name}")
    rig.story.settle("Serving")


def test_a_restore_with_new_uids_and_no_status_keeps_the_rejection(rig, operator, state):
    """Objects lose their UIDs, owners and status, and the volume comes back empty."""
    before = rig.story.play("rollback_by_the_trial")
    backup = [*fetch(rig, f"persistentvolumeclaims,{CHILDREN}")["items"], fetch(rig, "dfd/qwen")]
    rig.pods_are_lost = rig.store_is_lost = True
    operator.stop()
    rig.resource.kubectl("delete", "dfd,persistentvolumeclaims", "--all", "--cascade=foreground")
    restored = [_as_restored(each) for each in backup if each["kind"] != "Job"]
    rig.resource.kubectl("create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": restored}))

    operator.start()
    eventually(rig.resource.endpoints)
    after = rig.story.settle("RolledBack")
    assert (after["serving"], after["history"]) == (before["serving"], before["history"])
    owner = fetch(rig, "dfd/qwen")["metadata"]["uid"]
    assert {each["metadata"]["ownerReferences"][0]["uid"] for each in fetch(rig, CHILDREN)["items"]} == {owner}


@pytest.mark.lengthy
def test_children_that_were_left_behind_on_purpose_go_on_serving(rig, state):
    pods = uids(rig.resource.engine_pods())
    rig.resource.kubectl("delete", "dfd", "qwen", "--cascade=orphan")
    rig.story.apply()
    assert rig.story.settle("Serving")["history"] == state["history"]
    assert uids(rig.resource.engine_pods()) == pods


@pytest.mark.lengthy
def test_the_longest_names_that_differ_only_at_the_end(rig, operator):
    twins = [rig.bench.deployment("q" * 39 + "-" * 23 + last) for last in "ab"]
    rig.pods_are_lost = True  # The invariants follow one resource.
    for changes in ({}, {"drafter": SECOND}):
        for twin in twins:
            twin.apply(spec(**changes))
        for twin in twins:
            revision = twin.wait_for_phase("Serving")["servingRevision"]
            assert [revision_of(pod) for pod in twin.engine_pods() if not is_stopping(pod)] == [revision]
            assert twin.chat("Hello")["choices"]
            assert twin.events()


def _as_restored(body):
    metadata = {field: body["metadata"].get(field, {}) for field in ("name", "labels", "annotations")}
    restored = {field: value for field, value in body.items() if field != "status"} | {"metadata": metadata}
    if body["kind"] == "PersistentVolumeClaim":
        metadata["annotations"] = {}
        del restored["spec"]["volumeName"]
    if body["kind"] == "Service":
        del restored["spec"]["clusterIP"], restored["spec"]["clusterIPs"]
    return restored
