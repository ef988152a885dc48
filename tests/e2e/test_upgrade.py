"""An upgrade from an earlier operator to this one, with Helm on the real control plane. The engine is the stand-in."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from dflash_operator.api import names
from testbed.harness.bench import GUESSED, SECOND, revision_of, spec, stand_in_platform, uids
from testbed.harness.old_release import HistoryError, OldRelease
from testbed.harness.platform import JOB_IMAGE, ROOT
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually

OLD_COMMIT = "124cfc1bb642cfc84209c6be0023d3963b564e7f"
CRD = f"{names.PLURAL}.{names.GROUP}"


@pytest.fixture
def old(tmp_path_factory):
    return OldRelease(OLD_COMMIT, tmp_path_factory.mktemp("old"))


@pytest.fixture
def bench(old, tmp_path):
    """A cluster that has only ever had the old chart. Its one node has room for one engine."""
    with stand_in_platform(tmp_path, install=False, jobImage=old.image_name) as new_bench, new_bench() as bench:
        bench.cluster.images[old.image_name] = old.image
        bench.operator.install(chart=old.chart)
        bench.cluster.wait_for_crds(old.crds)
        bench.operator.wait_until_it_leads()
        bench.add_node("gpu-1")
        yield bench
        print(bench.operator.log())


def upgrade(bench):
    """Run `helm upgrade` with this checkout's chart and image, and wait until the new operator leads."""
    operator = bench.operator
    (old_pod,) = operator.pod_names()
    operator.settings = operator.settings | {"jobImage": JOB_IMAGE}
    operator.install()
    eventually(lambda: old_pod not in operator.pod_names())
    operator.wait_until_it_leads()


def has_crd_of(cluster, folder):
    installed = cluster.api.get(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{CRD}")
    written = yaml.load((folder / f"{CRD}.yaml").read_text(), yaml.CSafeLoader)
    return installed["spec"]["versions"][0]["schema"] == written["spec"]["versions"][0]["schema"]


def verdicts(status):
    keys = ("outcome", "reason", "promotedAt", "rejectedAt")
    return {entry["revision"]: {key: entry.get(key) for key in keys} for entry in status["history"]}


def reasons(deployment):
    return Counter(event["reason"] for event in deployment.events())


def pods_ever(bench, component):
    return uids(pod for pod in bench.pod_history() if pod["metadata"]["labels"][names.COMPONENT_LABEL] == component)


def test_this_operator_takes_over_and_rolls_back_to_a_revision_that_the_old_one_stored(bench, old):
    qwen = bench.deployment("qwen")

    # The old operator serves two revisions in turn, and rejects a third.
    qwen.apply(spec(guard=None, trial=None))
    first = qwen.wait_for_outcome("Serving")["servingRevision"]
    qwen.apply(spec(guard=None, trial=None, drafter=SECOND))
    second = qwen.wait_for_outcome("Serving")["servingRevision"]
    qwen.apply(spec(guard=None, trial=None, drafter=GUESSED))
    before = qwen.wait_for_outcome("RolledBack")
    rejected = before["history"][0]["revision"]
    outcomes = {revision: verdict["outcome"] for revision, verdict in verdicts(before).items()}
    assert outcomes == {first: "Good", second: "Serving", rejected: "Rejected"}
    eventually(lambda: reasons(qwen)["RolledBack"])

    # All of that was the old code's work, under the old CRD.
    assert {"operator", "check", "fetch", "trial"} <= {subcommand for subcommand, _ in old.runs()}
    assert all(Path(file).is_relative_to(old.source) for _, file in old.runs())
    assert JOB_IMAGE not in str([*bench.pod_history(), *bench.operator.pods()])
    assert has_crd_of(bench.cluster, old.crds)

    engines, events = uids(qwen.engine_pods()), reasons(qwen)
    engines_ever, trials = pods_ever(bench, "engine"), pods_ever(bench, "trial")
    assert len(trials) >= 3

    upgrade(bench)
    assert has_crd_of(bench.cluster, ROOT / "crds")
    bench.monitor("qwen").apply({"selector": {"matchLabels": {"app": "none"}}})
    bench.monitor("qwen").wait_for("Reconciling", "NoPodsMatch")
    assert [pod["spec"]["containers"][0]["image"] for pod in bench.operator.pods()] == [JOB_IMAGE]
    assert [subcommand for subcommand, _ in old.runs()].count("operator") == 1

    # An edit that makes no revision. Once the status reports its generation, the new operator has written it.
    qwen.apply(spec(trial=None, drafter=GUESSED, rollout={"revisionHistoryLimit": 9}))
    eventually(lambda: bench.operator.metrics(revision=second))
    qwen.wait_for("Guarded")
    after = qwen.status
    assert (after["phase"], after["servingRevision"]) == ("RolledBack", second)
    assert after["conditions"]["Stalled"]["reason"] == before["conditions"]["Stalled"]["reason"]
    assert verdicts(after) == verdicts(before)
    assert ("speedup" in after, pods_ever(bench, "trial")) == (False, trials)
    assert uids(qwen.engine_pods()) == engines
    assert pods_ever(bench, "engine") == engines_ever
    assert qwen.chat("Hello")["choices"]
    assert reasons(qwen) == events

    # The second revision is still in probation, so a breach on live traffic brings back the first.
    with steady_load(qwen, "Something unfamiliar", max_tokens=16):
        qwen.wait(lambda status: verdicts(status)[second]["outcome"] == "Rejected")
    status = qwen.wait(lambda status: (status["phase"], status["servingRevision"]) == ("RolledBack", first))
    assert verdicts(status)[rejected] == verdicts(before)[rejected]
    assert qwen.chat("Hello")["choices"]
    eventually(lambda: [revision_of(pod) for pod in qwen.engine_pods()] == [first])
    assert pods_ever(bench, "trial") == trials
    eventually(lambda: reasons(qwen)["RolledBack"] == events["RolledBack"] + 1)
    assert reasons(qwen)["RollingBack"] == events["RollingBack"] + 1

    # What is new in the engine's pod comes with the next revision, and not before.
    assert "cpu" not in qwen.engine_pods()[0]["spec"]["containers"][0]["resources"]["requests"]
    qwen.apply(spec(servedModelNames=["new"]))
    qwen.wait_for_outcome("Serving")
    assert qwen.engine_pods()[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "4"
    assert "Traceback" not in bench.operator.log()


def test_a_missing_commit_is_explained(tmp_path):
    with pytest.raises(HistoryError, match="git fetch --unshallow"):
        OldRelease("f" * 40, tmp_path)
