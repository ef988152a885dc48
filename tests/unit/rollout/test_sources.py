"""Models in buckets and registries: their Secrets, their pins, and archives that are checked after the fetch."""

import json
import random

import pytest

from dflash_operator.api.reports import Fault, Finding, JobMessage
from dflash_operator.api.site import Site
from dflash_operator.manifests.jobs import job
from dflash_operator.rollout.model.jobs import CheckJob, FetchJob, PollJob
from dflash_operator.rollout.model.setup import Setup
from testbed.simulation import Simulation, folders_of, spec

IMAGE = "oci://127.0.0.1:5000/acme"
BUCKET = "s3://acme"


class Cluster(Simulation):
    """A model with the tag `packed` is in an archive, and the Secret `wrong` is refused."""

    def __post_init__(self):
        super().__post_init__()
        self.pods_of_jobs = []

    def pods_of(self, kind):
        return [pod for request, pod in self.pods_of_jobs if isinstance(request, kind)]

    def _run(self, request):
        pod = job(self.world(), "job", request)["spec"]["template"]["spec"]
        self.pods_of_jobs.append((request, pod))
        if isinstance(request, CheckJob) and self._is_overwritten(request):
            return JobMessage(fault=Fault(reason="SourceChanged", message="an object has changed"))
        if "wrong" in secrets_of(pod) and self._needs_the_hub(request):
            return JobMessage(fault=Fault(reason="CredentialsRefused", message="the key is refused"))
        message = super()._run(request)
        return message.replace(check=self._as_read(request, message.check)) if message.check else message

    def _is_overwritten(self, request):
        source, commit = request.setup.target, request.commits.get("target")
        return (
            source.uri.startswith(BUCKET) and commit not in (None, self._head_of(source.uri)) and not request.store_of
        )

    def _as_read(self, request, report):
        for role, source in request.setup.sources.items():
            model = getattr(report, role)
            if request.store_of and f"v1/repos/{model.commit}" in self.store:
                continue
            if source.uri.startswith(IMAGE):
                report = report.replace(**{role: model.replace(digest=f"sha256:{model.commit:0<64}")})
            if source.uri.endswith(":packed"):
                unknown = {"method": "unknown", "num_speculative_tokens": None, "usable_fallbacks": {}, "findings": []}
                report = report.replace(ok=True, deferred=True, **unknown)
        return report

    def _head_of(self, uri):
        commit = super()._head_of(uri)
        self.contents[commit] = self.contents[commit].rpartition("/")[2].replace(":", " ")
        return commit


def source(uri, secret=None, **more):
    return {"uri": uri, **more} | ({"secretRef": {"name": secret}} if secret else {})


def using(drafter, **changes):
    plain = spec(**changes)
    return type(plain).model_validate(plain.to_json() | {"drafter": drafter})


def packed(name, **more):
    return using(source(f"{IMAGE}/{name}:packed", **more))


def secrets_of(pod):
    return [each["secret"]["secretName"] for each in pod.get("volumes", ()) if "secret" in each]


def arguments_of(pod):
    return pod["containers"][0]["args"]


def site(**settings):
    return Site(jobImage="jobs", stallAfter="10s", allowHostPath=True, **settings)


def test_sources_that_look_alike_have_different_ids():
    uris = ["acme/m", "s3://acme/m", "s3://other/m", "oci://acme/m", "oci://example.com/acme/m"]
    assert len({Setup.of(spec(target={"uri": uri})).revision_id("0" * 40, None) for uri in uris}) == len(uris)
    assert len({Setup.of(using({"uri": uri})).revision_id("0" * 40, "0" * 40) for uri in uris}) == len(uris)


@pytest.mark.parametrize(("uri", "name"), [("s3://acme/qwen/", "acme/qwen"), (f"{IMAGE}/qwen:v2", "acme/qwen")])
def test_the_served_name_has_no_scheme_host_or_tag(uri, name):
    assert Setup.of(spec(target={"uri": uri})).model_names == (name,)


def test_each_job_gets_the_secrets_of_the_models_that_it_reads_and_the_engine_none():
    fallback = {"method": "eagle3", "drafter": source(f"{IMAGE}/eagle")}
    drafter = source(f"{BUCKET}/good", "of-drafter", followInterval="1h")
    chosen = using(drafter, target=source(f"{BUCKET}/target", "of-target"), speculation={"fallbacks": [fallback]})
    sim = Cluster(chosen, site=site(imagePullSecrets=["pull"])).settle()

    for pod in (*sim.pods_of(CheckJob), *sim.pods_of(FetchJob)):
        assert secrets_of(pod) == ["of-target", "of-drafter", "pull"]
        assert {"--target-secret=of-target", "--drafter-secret=of-drafter", "--pull-secret=pull"} < {*arguments_of(pod)}
        assert all(each["secret"]["optional"] for each in pod["volumes"] if "secret" in each)
    assert {tuple(secrets_of(pod)) for pod in sim.pods_of(PollJob)} == {("of-drafter",)}
    others = [pod for request, pod in sim.pods_of_jobs if request.kind == "trial"]
    others += [revision.pod_template["spec"] for revision in sim.made.values()]
    assert len(others) > 1
    assert not any(map(secrets_of, others))


def test_on_a_host_path_only_the_container_that_fills_the_node_mounts_the_secret():
    sim = Cluster(using(source(f"{BUCKET}/good", "key"), storage={"hostPath": "/models"}), site=site()).settle()
    pod = sim.revisions[sim.status.serving_revision].pod_template["spec"]
    containers = (*pod["initContainers"], *pod["containers"])
    mounting = [each["name"] for each in containers if "/secrets/key" in json.dumps(each["volumeMounts"])]
    assert mounting == ["dflash-fetch"]
    # The fetch Job also runs the engine's image, to pull it.
    assert [secrets_of(pod) for pod in sim.pods_of(FetchJob)] == [["key"]]


def test_the_jobs_take_the_service_account_that_has_the_role():
    sim = Cluster(using(source(f"{BUCKET}/good", followInterval="1h"), jobs={"serviceAccountName": "reader"})).settle()
    for kind in (CheckJob, FetchJob, PollJob):
        assert {pod["serviceAccountName"] for pod in sim.pods_of(kind)} == {"reader"}


@pytest.mark.parametrize("storage", [{}, {"hostPath": "/models"}])
def test_another_secret_makes_no_revision_and_restarts_nothing(storage):
    def with_secret(name):
        fallback = {"method": "eagle3", "drafter": source(f"{BUCKET}/eagle", name)}
        models = {"target": source(f"{IMAGE}/target", name), "speculation": {"fallbacks": [fallback]}}
        return using(source(f"{BUCKET}/good", name), storage=storage, **models)

    sim = Cluster(with_secret("first"), site=site()).settle()
    before = (set(sim.pods), set(sim.made), sim.writes)
    sim.apply(with_secret("second"))
    assert (sim.status.phase, (set(sim.pods), set(sim.made), sim.writes)) == ("Serving", before)


@pytest.mark.parametrize("storage", [{}, {"hostPath": "/models"}])
@pytest.mark.parametrize("phase", ["Checking", "Fetching"])
def test_correcting_the_secret_frees_a_stalled_rollout(phase, storage):
    def with_secret(name):
        return using(source(f"{BUCKET}/good", name), storage=storage)

    sim = Cluster(with_secret("first"), site=site())
    sim.faults["fetch"].add("good")
    sim.run_until(lambda: sim.status.phase == phase)
    sim.faults["fetch"].clear()
    sim.spec = with_secret("wrong")
    sim.run_until(lambda: sim.condition("Stalled") == "CredentialsRefused")
    sim.spec = with_secret("right")
    sim.run_until(lambda: sim.serving == ["good"])
    assert [each.outcome for each in sim.settle().status.history] == ["Serving"]
    assert "wrong" not in secrets_of(sim.revisions[sim.status.serving_revision].pod_template["spec"])


def test_a_tag_is_resolved_once_and_then_read_by_its_digest():
    sim = Cluster(using(source(f"{IMAGE}/good:v1"))).settle()
    by_digest = f"{IMAGE}/good@sha256:{sim.status.drafter_commit:0<64}"
    assert f"--drafter={by_digest}" in arguments_of(sim.pods_of(FetchJob)[0])
    sim.push("better", f"{IMAGE}/good:v1").apply(using(source(f"{IMAGE}/good:v1"), servedModelNames=["new"]))
    assert sim.serving == ["good"]
    assert by_digest in arguments_of(sim.pods_of(CheckJob)[-1])[1]


def test_an_edit_keeps_a_target_that_was_overwritten_in_its_bucket_and_a_retry_takes_the_new_one():
    target = source(f"{BUCKET}/target")
    sim = Cluster(spec(target=target)).settle()
    first = sim.status.target_commit
    sim.push("target 2", target["uri"]).apply(spec("better", target=target))
    assert (sim.serving, sim.status.target_commit) == (["better"], first)
    sim.retry = "1"
    assert sim.settle().status.target_commit == sim.commits[target["uri"]]


def test_an_overwritten_target_does_not_hide_the_fault_of_a_new_drafter():
    target = source(f"{BUCKET}/target")
    sim = Cluster(spec(target=target)).settle().push("target 2", target["uri"])
    sim.spec = using(source(f"{BUCKET}/better", "wrong"), target=target)
    assert sim.run_for(minutes=2).condition("Stalled") == "CredentialsRefused"


def test_an_archive_is_fetched_then_checked_and_that_check_decides():
    sim, reasons = Cluster(packed("eagle-good")), []
    sim.lengths["eagle-good"] = 3.0
    sim.settle(lambda: reasons.append(sim.condition("Reconciling")))

    (revision,) = sim.revisions.values()
    record = revision.record
    assert (revision.method, record.num_speculative_tokens, record.usable_fallbacks["ngram"]) == ("eagle3", 7, 4)
    assert record.drafter.digest
    assert [request.kind for request, _ in sim.pods_of_jobs][:3] == ["preflight", "fetch", "preflight"]
    assert len(sim.pods_of(FetchJob)) == 1
    assert "FetchingToCheck" in reasons
    assert [each.outcome for each in sim.status.history] == ["Serving"]


def test_an_error_in_an_archive_refuses_it_before_any_pod_starts_or_stops():
    sim = Cluster(spec(rollout={"strategy": "Replace"})).settle()
    pods, seen = set(sim.pods), set()
    sim.spec = packed("bare").replace(rollout=sim.spec.rollout)
    sim.settle(lambda: seen.update(sim.pods))
    assert (sim.status.phase, seen, set(sim.pods)) == ("Refused", pods, pods)
    assert "No config.json" in sim.message
    assert len(sim.revisions) == 2


def test_a_refused_archive_of_a_first_deployment_gets_the_fallback_that_the_later_check_allows():
    sim = Cluster(using(source(f"{IMAGE}/bare:packed"), target=source(f"{IMAGE}/mtp-target:packed")))
    sim.lengths["mtp"] = 2.0
    assert sim.settle().serving == ["mtp"]


def test_a_retry_reopens_a_rejected_archive():
    sim = Cluster(spec()).settle().apply(packed("guessed"))
    assert sim.status.phase == "RolledBack"
    sim.lengths["guessed"], sim.retry = 4.0, "1"
    assert (sim.settle().serving, sim.status.last_handled_retry) == (["guessed"], "1")


def test_a_fault_in_the_fetch_of_an_archive_stalls_and_an_edit_drops_its_record():
    sim = Cluster(spec()).settle()
    sim.faults["fetch"].add("better")
    sim.spec = packed("better")
    sim.run_until(lambda: sim.condition("Stalled") == "Outage")
    assert (len(sim.revisions), len(sim.status.history), sim.serving) == (2, 1, ["good"])
    sim.apply(spec())
    assert (len(sim.revisions), sim.status.phase) == (1, "Serving")


def test_an_archive_that_the_store_loses_before_its_check_is_fetched_again():
    sim = Cluster(packed("good"))
    sim.run_until(lambda: any(each.state.stored for each in sim.revisions.values()))
    sim.store.clear()
    assert sim.settle().serving == ["good"]
    assert len(sim.pods_of(FetchJob)) > 1


def test_the_claim_grows_for_an_archive():
    sim = Cluster(spec()).settle()
    sim.model_size = 10**11
    sim.spec = packed("better")
    sim.run_until(lambda: len(sim.pods_of(FetchJob)) == 2)
    assert sim.claims["qwen-models"].size > 10**11


def test_archives_are_followed_and_a_rollback_needs_neither_the_registry_nor_the_secret():
    uri = f"{IMAGE}/good:packed"
    sim = Cluster(packed("good", followInterval="1m"), gpus={"node-1": 4}).settle()
    sim.push("bare 1", uri).run_until(lambda: sim.condition("Following") == "CheckpointRejected")
    sim.push("better 2", uri).run_until(lambda: sim.serving == ["better"])
    assert sim.settle().status.history[0].followed
    assert {event.reason for event in sim.events if event.warning} == {"Rejected"}

    sim.spec, sim.hub_is_down = packed("good", secret="wrong", followInterval="1m"), True
    sim.breach().run_until(lambda: sim.serving == ["good"])


@pytest.mark.parametrize("seed", range(5))
def test_the_operator_may_stop_between_any_two_writes_for_an_archive(seed):
    sim, dice = Cluster(spec()).settle(), random.Random(seed)
    sim.spec = packed("better")
    for _ in range(120):
        sim.reconcile(lambda: dice.random() < 0.6)
        sim.advance(lambda: dice.random() < 0.7)
        assert not any(sim.made[pod.revision].record.provisional for pod in sim.pods.values())
    assert (sim.settle().serving, len(sim.revisions)) == (["better"], 2)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_archive_is_fetched_before_its_method_is_known(engine):
    assert Cluster(using(source(f"{IMAGE}/good:packed"), engine={"name": engine})).settle().serving == ["good"]


class Overwritten(Cluster):
    """Once `gone` is set, the bucket no longer has the model that was checked with that commit."""

    gone = None

    def _run(self, request):
        if isinstance(request, FetchJob) and self.gone and self.gone in request.revision.record.commits:
            return JobMessage(fault=Fault(reason="SourceChanged", message="an object has changed"))
        return super()._run(request)

    def _advance_pod(self, pod):
        # A pod cannot start while its claim is gone.
        if pod.terminating or not pod.node or folders_of(self.made[pod.revision]) <= self.store:
            super()._advance_pod(pod)

    def lose(self, commit):
        self.gone = commit
        for lost in (self.store, self.pods, self.jobs, self.claims):
            lost.clear()
        return self.run_for(minutes=15)


def with_a_lost_drafter():
    sim = Overwritten(using(source(f"{BUCKET}/good"))).settle()
    return sim.lose(sim.status.drafter_commit)


def test_a_fallback_serves_when_the_store_has_lost_a_drafter_that_its_bucket_no_longer_has():
    sim = with_a_lost_drafter()
    assert (sim.serving, sim.condition("Stalled")) == (["none"], "SourceChanged")
    assert "ask for a retry" in sim.message
    assert not any(revision.state.rejection for revision in sim.revisions.values())
    sim.push("better 2", f"{BUCKET}/good").retry = "1"
    assert sim.settle().serving == ["better"]


def test_when_the_target_is_lost_too_the_status_names_a_way_out_that_works():
    target = source(f"{BUCKET}/target")
    sim = Overwritten(spec(target=target)).settle().apply(spec("crashing", target=target))
    sim.push("target 2", target["uri"]).lose(sim.status.target_commit).retry = "1"
    assert (sim.run_for(minutes=15).serving, sim.condition("Stalled")) == ([], "SourceChanged")
    assert "correct the spec if it has failed, and ask for a retry" in sim.message
    sim.spec, sim.retry = spec(target=target), "2"
    assert sim.settle().serving == ["good"]


def test_that_hold_does_not_return_with_its_spec_once_the_drafter_is_back():
    sim = with_a_lost_drafter()
    held, sim.gone = sim.spec, None
    assert sim.apply(using(source(f"{BUCKET}/good"), guard={"patience": "1m"})).serving == ["good"]
    pods = list(sim.pods)
    assert (sim.apply(held).serving, list(sim.pods)) == (["good"], pods)


def test_a_broken_archive_says_that_a_new_push_needs_a_retry():
    sim = Cluster(spec()).settle()
    sim.faults["fetch"], sim.fault_reason, sim.spec = {"better"}, "BadArchive", packed("better")
    assert "after a new push, ask for a retry" in sim.run_for(minutes=2).message


def test_an_error_in_the_arguments_is_reported_while_an_archive_is_fetched():
    class WithBadFlag(Cluster):
        def _as_read(self, request, report):
            error = Finding(code="ArgumentInvalid", severity="error", message="A flag is 90.", fix="Write 0.9.")
            return super()._as_read(request, report).replace(ok=False, findings=[error])

    sim = WithBadFlag(packed("better"))
    sim.faults["fetch"] = {"better"}
    assert "A flag is 90. Write 0.9." in sim.run_for(minutes=2).message
