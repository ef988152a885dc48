"""spec.service and the resource's labels, on children that already exist. Neither restarts an engine."""

import json
import re
import time

from dflash_operator.api import names
from testbed.harness.bench import spec, uids
from testbed.local_cluster.polling import eventually

CHILDREN = "controllerrevisions,replicasets,persistentvolumeclaims,services,poddisruptionbudgets"
FLUX = "kustomize.toolkit.fluxcd.io/name"
_WRITES = re.compile(r'^apiserver_request_total\{(.*verb="(?:POST|PUT|PATCH|DELETE)".*)\} (\S+)', re.M)


def values_of(qwen, key):
    """The label's values on all that outlives a rollout, by kind."""
    listed = qwen.kubectl("get", CHILDREN, "-l", f"{names.DEPLOYMENT_LABEL}=qwen", "-o", "json").stdout
    children = [*json.loads(listed)["items"], *({"kind": "Pod"} | pod for pod in qwen.engine_pods())]
    children += [{"kind": "Template"} | each["spec"]["template"] for each in children if each["kind"] == "ReplicaSet"]
    return {(child["kind"], child["metadata"]["labels"].get(key)) for child in children}


def everywhere(value, **exceptions):
    kinds = "ControllerRevision ReplicaSet Template Pod PersistentVolumeClaim Service PodDisruptionBudget"
    return set((dict.fromkeys(kinds.split(), value) | exceptions).items())


def writes_to_children(cluster):
    counts = _WRITES.findall(cluster.kubectl("get", "--raw", "/metrics").stdout)
    subjects = [f'resource="{plural}"' for plural in (*CHILDREN.split(","), "pods")]
    ours = (
        count for labels, count in counts if 'subresource=""' in labels and any(each in labels for each in subjects)
    )
    return sum(map(float, ours))


def a_pass_writes_to_no_child(qwen, cluster):
    before = writes_to_children(cluster)
    qwen.kubectl("annotate", "--overwrite", "dfd/qwen", f"wake={time.time()}")
    time.sleep(1)
    return writes_to_children(cluster) == before


def test_labels_reach_the_children_and_follow_every_change(bench, qwen):
    bench.add_node("gpu-2", gpus=2)
    closer = {"podTemplate": {"metadata": {"labels": {"tier": "pod"}}}, "service": {"labels": {"tier": "service"}}}
    wanted = spec(replicas=2, gpu={"count": 1}, storage={"accessMode": "ReadWriteMany"}, **closer)
    wanted["jobs"] = {"labels": {"tier": "job"}}
    labels = {"team": "ml", "tier": "1", FLUX: "apps"}
    body = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": "qwen", "labels": labels}}
    bench.cluster.api.post(qwen.path.rpartition("/")[0], body | {"spec": wanted})
    revision = qwen.wait_for_outcome("Serving")["servingRevision"]
    pods = uids(qwen.engine_pods())
    assert {pod["metadata"]["labels"].get("team") for pod in bench.pod_history()} == {"ml"}
    jobs = [job["metadata"]["labels"] for job in qwen.children("jobs", "batch/v1")]
    assert {(each["team"], each["tier"], each.get(FLUX)) for each in jobs} == {("ml", "job", None)}
    assert (values_of(qwen, "team"), values_of(qwen, FLUX)) == (everywhere("ml"), everywhere(None))
    closer_wins = {"Pod": "pod", "Template": "pod", "Service": "service"}
    assert values_of(qwen, "tier") == everywhere("1", **closer_wins)

    qwen.kubectl("label", "pods", "-l", f"{names.COMPONENT_LABEL}=engine", "by=hand", "team-")
    eventually(lambda: values_of(qwen, "team") == everywhere("ml"))
    qwen.kubectl("label", "--overwrite", "dfd/qwen", "team=search", "tier-")
    eventually(lambda: values_of(qwen, "team") == everywhere("search"))
    assert values_of(qwen, "tier") == everywhere(None, **closer_wins)
    assert ("Pod", "hand") in values_of(qwen, "by")
    assert f"{bench.namespace}/qwen: the ReplicaSet" not in bench.operator.log()

    # An edit that comes together with a change of labels is still undone, and the removed label still goes.
    qwen.kubectl("patch", "dfd/qwen", "--type=merge", "-p", '{"spec": {"suspend": true}}')
    qwen.wait(lambda status: True)
    qwen.kubectl("label", "dfd/qwen", "team-")
    qwen.kubectl("set", "env", f"replicaset/qwen-{revision}", "EDITED=1")
    time.sleep(1)
    assert values_of(qwen, "team") == everywhere("search")
    qwen.kubectl("patch", "dfd/qwen", "--type=merge", "-p", '{"spec": {"suspend": false}}')
    eventually(lambda: values_of(qwen, "team") == everywhere(None))
    assert "EDITED" not in json.dumps(qwen.children("replicasets", "apps/v1")[0]["spec"])

    qwen.kubectl("label", "dfd/qwen", "team=last")
    eventually(lambda: values_of(qwen, "team") == everywhere("last"))
    # The count is the whole cluster's, where an earlier test's namespace may still be emptying.
    eventually(lambda: a_pass_writes_to_no_child(qwen, bench.cluster))
    assert (uids(qwen.engine_pods()), qwen.status["servingRevision"]) == (pods, revision)


def test_the_service_follows_the_spec_and_keeps_what_others_set(qwen):
    def service():
        return next(iter(qwen.children("services")), None)

    def apply(becomes, **settings):
        qwen.apply(spec(replicas=0, service=settings or None))
        qwen.wait(lambda status: True)
        return eventually(lambda: (found := service()) and found["spec"]["type"] == becomes and found)

    def by_hand(**changes):
        qwen.kubectl("patch", "service/qwen", "--type=merge", "-p", json.dumps(changes))

    def node_port(found):
        return found["spec"]["ports"][0].get("nodePort")

    first = apply("NodePort", type="NodePort", labels={"a": "1", "b": "1"}, annotations={"a.io/x": "1", "a.io/y": "1"})
    qwen.wait_for_phase("ScaledToZero")
    by_hand(metadata={"labels": {"theirs": "1"}, "annotations": {"theirs": "1"}})
    balanced = apply("LoadBalancer", type="LoadBalancer", labels={"a": "2"}, annotations={"a.io/x": "2"})
    labels, annotations = (balanced["metadata"][field] for field in ("labels", "annotations"))
    assert [labels.get(key) for key in ("a", "b", "theirs")] == ["2", None, "1"]
    assert [annotations.get(key) for key in ("a.io/x", "a.io/y", "theirs")] == ["2", None, "1"]

    broken = {"name": "http", "port": 80, "nodePort": node_port(first)}
    by_hand(spec={"ports": [broken], "externalTrafficPolicy": "Local", "loadBalancerSourceRanges": ["127.0.0.0/8"]})
    eventually(lambda: service()["spec"]["ports"] == first["spec"]["ports"])
    assert node_port(balanced) == node_port(apply("NodePort", type="NodePort")) == node_port(first) is not None
    assert node_port(apply("ClusterIP", type="ClusterIP")) is None
    by_hand(spec={"type": "NodePort"})
    eventually(lambda: service()["spec"]["type"] == "ClusterIP")
    apply("LoadBalancer", type="LoadBalancer")
    last = apply("ClusterIP")
    assert (last["metadata"]["annotations"], last["spec"]["clusterIP"]) == ({"theirs": "1"}, first["spec"]["clusterIP"])

    by_hand(spec={"type": "NodePort"})
    apply("NodePort", labels={"c": "1"})
    assert eventually(lambda: "c" in service()["metadata"]["labels"] and service())["spec"]["type"] == "NodePort"
    assert len(qwen.children("controllerrevisions", "apps/v1")) == 1
