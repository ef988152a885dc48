"""What the operator notes on its objects reads back as it was meant."""

import pytest

from dflash_operator.controller.observe.jobs import job_of
from dflash_operator.controller.observe.world import _replica_set
from dflash_operator.controller.snapshot import Details
from dflash_operator.manifests import engine, jobs
from dflash_operator.rollout.model.jobs import FetchJob
from testbed.simulation import serving, spec

STORED = {"resourceVersion": "1", "creationTimestamp": "2030-01-01T00:00:00Z", "uid": "u"}


@pytest.fixture
def world():
    return serving(spec(target={"uri": "pvc://mine/base model=1"})).world()


def stored(body, **status):
    return body | {"metadata": body["metadata"] | STORED, "status": status}


def fetch_job(world, keep):
    return jobs.job(world, "fetch", FetchJob(world.revisions[0], "volume", "node-1", (), keep))


def test_a_replica_set_tells_its_commits(world):
    (revision,) = world.revisions
    body = stored(engine.replica_set(world, revision, 1, True, None))
    assert _replica_set(body, [], world.now).commits == {
        "target=pvc://mine/base model=1": revision.record.target.commit,
        "drafter=hf://acme/good": revision.record.drafter.commit,
    }


@pytest.mark.parametrize("keep", [None, ["v1/repos/a", "v1/views/b-c"]])
def test_a_fetch_tells_what_it_spares(world, keep):
    body = stored(fetch_job(world, keep))
    assert job_of(body, [], Details(), world.now).keep == (keep and set(keep))
    assert ("--prune" in body["spec"]["template"]["spec"]["containers"][0]["args"]) == bool(keep)


@pytest.mark.parametrize(
    ("kind", "reason", "is_lost"),
    [
        ("Complete", "CompletionsReached", True),
        ("Failed", "PodFailurePolicy", True),
        ("Failed", "DeadlineExceeded", False),
    ],
)
def test_a_job_without_pods_has_lost_its_report_unless_it_timed_out(world, kind, reason, is_lost):
    ended = {"type": kind, "status": "True", "reason": reason, "lastTransitionTime": "2030-01-01T00:01:00Z"}
    assert (
        job_of(stored(fetch_job(world, None), conditions=[ended]), [], Details(), world.now).report_is_lost == is_lost
    )
