"""Each invariant can fail."""

import json

import pytest

from dflash_operator.api import names
from testbed.chaos.invariants import Change, leaks, violations


def metadata(name, revision, **labels):
    return {"name": name, "uid": name, "labels": {names.REVISION_LABEL: revision, **labels}}


def record(revision, **state):
    annotations = {"annotations": {names.STATE_ANNOTATION: json.dumps(state)}}
    return Change("controllerrevisions", {"metadata": metadata(revision, revision) | annotations})


def replica_set(revision, replicas):
    return Change("replicasets", {"metadata": metadata(revision, revision), "spec": {"replicas": replicas}})


def serving(revision, **change):
    spec = {"nodeName": "gpu", "containers": [{"args": ["/store/v1/repos/a", '--x={"model": "/store/v1/repos/b"}']}]}
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    labelled = metadata(f"{revision}-pod", revision, **{names.SERVING_LABEL: "true"})
    return Change("pods", {"metadata": labelled, "spec": spec, "status": status}, **change)


WAITING = Change("pods", {"metadata": metadata("new-pod", "new"), "spec": {}, "status": {"message": "Insufficient"}})
IN_SERVICE = [record("old", good=True), replica_set("old", 1), serving("old")]
REJECTED = record("old", rejection={"stage": "Guard"})


@pytest.mark.parametrize(
    ("changes", "violation"),
    [
        ([record("new"), serving("new")], "before its revision passed"),
        ([REJECTED, replica_set("old", 2)], "was given more pods"),
        ([REJECTED, record("old", good=True)], "lost its rejection"),
        ([serving("old", gone=True)], "stopped without need"),
        ([serving("old", in_store=frozenset({"v1/repos/a"}))], "lacks ['v1/repos/b']"),
    ],
)
def test_a_violation_is_found(changes, violation):
    (found,) = violations([*IN_SERVICE, *changes])
    assert violation in found


def test_a_replacement_is_none():
    assert violations([*IN_SERVICE, REJECTED, WAITING, replica_set("old", 0), serving("old", gone=True)]) == []


def test_a_secret_is_found():
    assert leaks(["key"], {"an Event": "the key", "a log": "nothing"}) == ["an Event holds a secret"]
