"""States that a real kubelet reports and the local node does not."""

from datetime import UTC, datetime, timedelta

import pytest

from dflash_operator.controller.observe.nodes import node_of
from dflash_operator.controller.observe.pods import engine_pod, repeated_eviction
from dflash_operator.controller.snapshot import Details

CREATED = datetime(2030, 1, 1, tzinfo=UTC)


def pod(engine=None, **status):
    labels = {"serving.dflash.dev/revision": "r"}
    return {
        "metadata": {"name": "p", "uid": "u", "labels": labels, "creationTimestamp": CREATED.isoformat()},
        "spec": {"nodeName": "n", "containers": [{"name": "engine"}]},
        "status": {"containerStatuses": [{"name": "engine", **engine}] if engine else [], **status},
    }


@pytest.mark.parametrize(("reason", "is_crash"), [("OOMKilled", True), ("Unknown", False), ("StartError", False)])
def test_a_reboot_is_not_the_engines_crash(reason, is_crash):
    engine = {"state": {"running": {}}, "lastState": {"terminated": {"exitCode": 255, "reason": reason}}}
    assert (engine_pod(pod(engine), Details()).crash is not None) == is_crash


def test_a_mount_warning_is_over_once_the_image_is_being_pulled():
    warning = {"reason": "FailedMount", "message": "m", "metadata": {"creationTimestamp": CREATED.isoformat()}}
    details, creating = Details(warnings={"u": warning}), {"state": {"waiting": {"reason": "ContainerCreating"}}}
    assert engine_pod(pod(creating), details).obstacle.reason == "FailedMount"
    has_sandbox = [{"type": "PodReadyToStartContainers", "status": "True"}]
    assert engine_pod(pod(creating, conditions=has_sandbox), details).obstacle is None


def test_evictions_are_an_obstacle_while_they_repeat():
    evicted = pod(phase="Failed", reason="Evicted", message="The node was low on memory.")
    assert repeated_eviction([evicted], CREATED) is None
    assert "low on memory" in repeated_eviction([evicted, evicted], CREATED).message
    assert repeated_eviction([evicted, evicted], CREATED + timedelta(hours=1)) is None


def test_a_node_under_pressure_takes_no_pod():
    node = {"metadata": {"name": "n"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    pressure = {"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]}
    assert (node_of(node).open, node_of(node | {"spec": pressure}).open) == (True, False)
