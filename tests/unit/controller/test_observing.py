"""States that a real kubelet reports and the local node does not."""

from datetime import UTC, datetime, timedelta

import pytest

from dflash_operator.controller.observe.engines import engine_pod
from dflash_operator.controller.observe.nodes import node_of
from dflash_operator.controller.observe.obstacles import repeated_eviction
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


CAUSE = 'failed to resolve reference "acme/x:1": 401 Unauthorized'


@pytest.mark.parametrize(
    ("waiting", "event"),
    [
        ({"reason": "ErrImagePull", "message": CAUSE}, None),
        ({"reason": "ImagePullBackOff", "message": f'Back-off pulling image "acme/x:1": ErrImagePull: {CAUSE}'}, None),
        ({"reason": "ImagePullBackOff", "message": 'Back-off pulling image "acme/x:1"'}, CAUSE),
    ],
    ids=["failing", "backing off", "backing off before 1.32"],
)
def test_a_failed_pull_reads_the_same_in_each_of_its_states(waiting, event):
    details = Details(warnings={"u": {"message": f'Failed to pull image "acme/x:1": {event}'}} if event else {})
    obstacle = engine_pod(pod({"image": "acme/x:1", "state": {"waiting": waiting}}), details).obstacle
    assert f"its image acme/x:1 cannot be pulled: {CAUSE}. Check" in obstacle.message


def test_a_pull_error_shows_no_password_and_no_signature():
    error = 'Get "https://me:secret@127.0.0.1/blob?Signature=secret": ' + "x" * 2000 + ": i/o timeout"
    waiting = {"state": {"waiting": {"reason": "ErrImagePull", "message": error}}}
    message = engine_pod(pod(waiting), Details()).obstacle.message
    assert ("secret@" in message, "=secret" in message, "i/o timeout" in message) == (False, False, True)
    assert len(message) < 800


def test_a_sidecar_that_is_not_ready_is_named_and_its_port_is_not_the_engines():
    unready = {"type": "Ready", "status": "False", "reason": "ContainersNotReady", "message": "unready: [proxy]"}
    body = pod({"state": {"running": {}}, "ready": True}, conditions=[unready], podIP="127.0.0.2")
    body["spec"]["containers"] = [
        {"name": name, "ports": [{"name": "http", "containerPort": port}]}
        for name, port in (("proxy", 1), ("engine", 2))
    ]
    observed = engine_pod(body, Details())
    assert (observed.url, "[proxy]" in observed.obstacle.message) == ("http://127.0.0.2:2", True)


@pytest.mark.parametrize(("log", "reason"), [(None, "DriverTooOld"), ("ValueError: no", None)])
def test_a_fault_of_the_node_outlasts_a_log_that_cannot_be_read(log, reason):
    crashed = pod({"state": {"terminated": {"exitCode": 1, "reason": "Error"}}})
    observed = engine_pod(crashed, Details(crash_logs={"p": log}), stalled_by="DriverTooOld")
    assert (observed.obstacle and observed.obstacle.reason, observed.crash is None) == (reason, bool(reason))


def test_evictions_are_an_obstacle_while_they_repeat():
    evicted = pod(phase="Failed", reason="Evicted", message="The node was low on memory.")
    assert repeated_eviction([evicted], CREATED) is None
    assert "low on memory" in repeated_eviction([evicted, evicted], CREATED).message
    assert repeated_eviction([evicted, evicted], CREATED + timedelta(hours=1)) is None


def test_a_node_under_pressure_takes_no_pod():
    node = {"metadata": {"name": "n"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    pressure = {"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]}
    assert (node_of(node).open, node_of(node | {"spec": pressure}).open) == (True, False)
