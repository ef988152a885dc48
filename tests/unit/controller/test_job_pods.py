"""What a Job's pod says, when other controllers have changed it or it never came."""

from datetime import UTC, datetime, timedelta

import pytest

from dflash_operator.controller.observe.jobs import job_of
from dflash_operator.controller.snapshot import Details

CREATED = datetime(2030, 1, 1, tzinfo=UTC)
METADATA = {"uid": "u", "creationTimestamp": CREATED.isoformat(), "labels": {"app.kubernetes.io/component": "fetch"}}
REPORT = '{"fetch": {"verified": true}}'
RUNNING, WAITING = {"running": {}}, {"waiting": {"reason": "PodInitializing"}}


def exited(code, message=""):
    return {"terminated": {"exitCode": code, "message": message, "finishedAt": CREATED.isoformat()}}


def observed(phase=None, *, inits=(), after=0, conditions=(), **states):
    """`inits` holds (spec, state) for each init container."""
    job = {"metadata": METADATA | {"name": "job"}, "spec": {}, "status": {"conditions": conditions}}
    pod = {
        "metadata": METADATA | {"name": "pod"},
        "spec": {"nodeName": "n", "containers": [{"name": n} for n in states], "initContainers": [s for s, _ in inits]},
        "status": {
            "phase": phase,
            "containerStatuses": [{"name": name, "state": state} for name, state in states.items()],
            "initContainerStatuses": [{"name": spec["name"], "state": state} for spec, state in inits],
        },
    }
    return job_of(job, [pod] if phase else [], Details(), CREATED + timedelta(seconds=after))


def test_a_job_has_ended_when_our_container_has_so_that_a_fault_is_retried():
    job = observed("Running", proxy=RUNNING, fetch=exited(3, '{"fault": {"reason": "NoSpace", "message": "full"}}'))
    assert (job.message.fault.reason, job.ended_at, job.lingers, job.running) == ("NoSpace", CREATED, True, False)


def test_a_sidecar_neither_fails_a_job_nor_reports_for_it():
    assert observed("Running", proxy=exited(1, REPORT), fetch=RUNNING).message is None
    native = {"name": "proxy", "restartPolicy": "Always"}
    assert observed("Succeeded", inits=[(native, exited(143))], fetch=exited(0, REPORT)).message.fetch


def test_another_controllers_init_container_that_fails_is_named():
    job = observed("Failed", inits=[({"name": "istio-validation"}, exited(126, REPORT))], fetch=WAITING)
    assert "Container istio-validation exited with status 126" in job.message.fault.message


@pytest.mark.parametrize("message", ["", "{}", '{"fetch": {"verif', '{"fetch": 7}'])
def test_a_report_that_cannot_be_read_is_a_fault(message):
    assert observed("Succeeded", fetch=exited(0, message)).message.fault.reason == "ReportUnreadable"


def test_a_job_that_gets_no_pod_or_loses_it_has_an_obstacle():
    assert observed(after=5).obstacle is None
    assert observed(after=60).obstacle.reason == "JobNotStarted"
    complete = {"type": "Complete", "status": "True", "lastTransitionTime": CREATED.isoformat()}
    assert "deletes its pod" in observed(conditions=[complete]).obstacle.message
