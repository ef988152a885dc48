"""Placement and the limits that a fallback keeps, in the cases that are too many for the real control plane."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.engines.registry import PROFILES
from dflash_operator.rollout.model.capacity import Node
from dflash_operator.rollout.model.claim import Claim
from dflash_operator.rollout.model.jobs import PlaceholderJob
from dflash_operator.rollout.model.obstacle import Obstacle
from testbed.simulation import Simulation, serving, spec


def batch_limits(revision):
    flags = dict(each.split("=", 1) for each in revision.pod_template["spec"]["containers"][0]["args"] if "=" in each)
    return int(flags["--max-num-seqs"]), int(flags["--max-num-batched-tokens"])


@pytest.mark.parametrize("engine", [{}, {"maxNumSeqs": 16}])
def test_every_fallback_and_the_baseline_keep_the_batch_limits(engine):
    sim = Simulation(spec("guessed", target={"uri": "acme/with-mtp"}, engine=engine))
    sim.lengths["mtp"] = 1
    assert sim.settle().serving == ["none"]
    assert sorted(each.method for each in sim.made.values()) == ["dflash", "mtp", "none", "none"]
    sequences = engine.get("maxNumSeqs", 256)
    assert set(map(batch_limits, sim.made.values())) == {(sequences, 2048 + 7 * sequences)}


def test_a_revision_that_the_user_wrote_without_speculation_has_the_engines_own_limits():
    (revision,) = serving(spec(None)).revisions.values()
    assert batch_limits(revision) == (256, 2048)


@pytest.mark.parametrize(("version", "outcome"), [("0.33.0", "RolledBack"), ("0.34.0", "Serving")])
def test_ngram_lengths_are_compared_only_within_one_way_of_counting(version, outcome):
    def on(version):
        return spec(None, speculation={"method": "ngram"}, engine={"image": f"vllm:v{version}"})

    sim = Simulation(on("0.32.0"))
    sim.lengths["ngram"] = 3
    sim.settle().lengths["ngram"] = 1.8
    assert sim.apply(on(version)).status.phase == outcome


def test_no_node_is_asked_for_at_zero_replicas():
    sim = Simulation(spec(replicas=0), gpus={}).settle()
    assert sim.condition("Stalled") == "NoMatchingNode"
    assert not any(isinstance(each, PlaceholderJob) for each in sim.requests.values())


def test_the_placeholder_stays_during_the_fetch_and_goes_before_the_engine_comes():
    def check():
        assert not (sim.sets and sim.world().placeholders)

    sim = Simulation(spec(), gpus={}).settle()
    sim.faults["fetch"].add("good")
    sim.gpus["new"] = 2
    sim.advance()
    assert [job.node for job in sim.settle(check).world().placeholders] == ["new"]
    sim.faults["fetch"].clear()
    assert sim.run_for(check, minutes=5).serving == ["good"]


@pytest.mark.parametrize(("node", "seconds", "stays"), [(None, 9, True), ("new", 0, False), (None, 10, False)])
def test_after_a_quick_fetch_the_scheduler_has_ten_seconds_to_bind_a_placeholder_with_devices(node, seconds, stays):
    sim = Simulation(spec(gpu={"resourceClaimTemplateName": "pair"}), gpus={"new": 2}).settle()
    sim.claims["qwen-models"] = replace(sim.claims["qwen-models"], node="new")
    sim.run_until(lambda: any(job.message and job.message.fetch for job in sim.jobs.values()))
    (placeholder,) = sim.world().placeholders
    sim.jobs[placeholder.name] = replace(placeholder, node=node)
    sim.now += timedelta(seconds=seconds)
    for _ in range(5):
        sim.reconcile()
    assert (bool(sim.world().placeholders), bool(sim.sets)) == (stays, not stays)


def test_an_edit_to_other_gpus_serves_while_the_old_revision_still_waits_for_its_own():
    sim = serving(spec(), gpus={"old": 2})
    sim.gpus = {"small": 1}
    assert sim.settle().condition("Stalled") == "NoMatchingNode"
    assert sim.apply(spec(gpu={"count": 1})).serving == ["good"]


def test_a_placeholder_whose_node_closes_asks_for_another():
    sim = Simulation(spec(), gpus={}).settle()
    sim.faults["fetch"].add("good")
    sim.gpus["new"] = 2
    sim.advance()
    sim.settle().cordoned.add("new")
    assert [job.node for job in sim.settle().world().placeholders] == [None]
    assert sim.condition("Stalled")


def test_the_claim_that_a_pod_has_mounted_stays_in_use_when_an_older_one_is_back():
    def disk_of(node):
        return [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]

    sim = serving(spec(), gpus={"b": 2})
    sim.gpus["a"] = 2
    sim.claims["qwen-models"] = replace(sim.claims["qwen-models"], reach=disk_of("a"))
    sim.claims["qwen-models-2"] = Claim("second", 1, bound=True, reach=disk_of("b"))
    assert sim.world().claim_name == "qwen-models-2"
    sim.pods.clear()
    assert sim.world().claim_name == "qwen-models"


def test_a_job_that_keeps_losing_its_report_stays_stalled_while_it_runs_again():
    sim, stalls = Simulation(spec()), []
    for _ in range(60):
        sim.reconcile()
        stalls.append(sim.condition("Stalled"))
        sim.now += timedelta(seconds=5)
        lost = {"obstacle": Obstacle("ReportUnreadable", "no report")}
        for name, job in sim.jobs.items():
            if job.ended_at is None and sim.now >= job.created_at + timedelta(seconds=15):
                sim.jobs[name] = replace(job, ended_at=sim.now, **lost)
    assert set(stalls[5:]) == {"ReportUnreadable"}


def test_no_node_is_kept_for_a_stalled_rollout(monkeypatch):
    def keepers():
        return [name for name in sim.jobs if "keep-node" in name]

    sim, usual = Simulation(spec(trial={"baseline": "Never"})), Simulation._nodes
    monkeypatch.setattr(sim, "_nodes", lambda: {n: replace(node, autoscaled=True) for n, node in usual(sim).items()})
    sim.faults["mount"].add("good")
    sim.run_until(keepers)
    assert sim.settle().condition("Stalled") == "FailedMount"
    assert not keepers()


def test_a_claim_that_cannot_grow_is_not_asked_to_for_the_compile_cache():
    sim = serving(spec(), model_size=1000)
    sim.claims["qwen-models"] = replace(sim.claims["qwen-models"], size=2**30)
    assert sim.apply(spec("better")).claims["qwen-models"].size == 2**30


@pytest.mark.parametrize(
    ("key", "values", "is_local"),
    [
        ("kubernetes.io/hostname", ["host"], True),
        ("topology.topolvm.io/node", ["node-1"], True),
        ("kubernetes.io/hostname", ["host", "other"], False),
        ("topology.kubernetes.io/zone", ["a"], False),
    ],
)
def test_a_disk_of_one_node_is_told_from_a_network_disk(key, values, is_local):
    reach = [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]
    claim = Claim("uid", 1, node="node-1", reach=reach)
    assert claim.is_local == is_local
    assert (claim.is_reachable_from(Node("a", {key: values[0]})), claim.is_reachable_from(Node("b"))) == (True, False)


@pytest.mark.parametrize(
    ("engine", "image", "driver"),
    [
        ("vllm", "vllm/vllm-openai:v0.35.0", 580),
        ("vllm", "mirror.example.com/vllm/vllm-openai:v0.20.1@sha256:abc", 580),
        ("sglang", "lmsysorg/sglang:v1.0.1", 580),
        ("vllm", "vllm/vllm-openai:v0.35.0-cu129", None),
        ("vllm", "vllm/vllm-openai:v0.19.0", None),
        ("vllm", "my-vllm/vllm-openai:v0.35.0", None),
    ],
)
def test_only_the_official_cuda_13_images_are_known_to_need_a_driver(engine, image, driver):
    assert PROFILES[engine].min_driver(image) == driver


def test_forward_compatibility_lifts_the_driver_check():
    compatible = {"env": [{"name": "VLLM_ENABLE_CUDA_COMPATIBILITY", "value": "1"}]}
    drivers = [serving(each).world().revisions[0].demand.min_driver for each in (spec(), spec(engine=compatible))]
    assert drivers == [580, None]
