import json

import pytest

from dflash_operator.api.site import Site
from dflash_operator.controller.observe.nodes import demand_of, node_of
from dflash_operator.manifests.merging import merged
from testbed.simulation import Simulation, spec


def pod_of(site=None, **changes):
    site = Site(jobImage="jobs", allowHostPath=True, **site or {})
    sim = Simulation(spec(replicas=0, **changes), site=site, gpus={"a": 8}).settle()
    (revision,) = sim.revisions.values()
    return revision.pod_template["spec"]


def test_the_default_pod_has_what_vllm_needs_on_two_a6000s():
    pod = pod_of()
    (engine,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: mount | volumes[mount["name"]] for mount in engine["volumeMounts"]}
    env = {variable["name"]: variable["value"] for variable in engine["env"]}
    flags = dict(argument.split("=", 1) for argument in engine["args"] if "=" in argument)

    assert pod["nodeSelector"] == {"nvidia.com/gpu.product": "NVIDIA-RTX-A6000"}
    assert pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
    assert engine["resources"] == {"requests": {"cpu": "4", "memory": "16Gi"}, "limits": {"nvidia.com/gpu": "2"}}
    assert (flags["--tensor-parallel-size"], flags["--dtype"]) == ("2", "bfloat16")
    assert json.loads(flags["--speculative-config"])["model"].startswith("/store/v1/repos/")
    assert int(flags["--max-num-batched-tokens"]) >= int(flags["--max-num-seqs"]) * 8
    assert pod["enableServiceLinks"] is False
    assert mounts["/dev/shm"]["emptyDir"] == {"medium": "Memory"}
    assert mounts["/store"]["readOnly"] is True
    assert "emptyDir" in mounts[env["HOME"]]
    assert (env["USER"], env["HF_HUB_OFFLINE"]) == ("dflash", "1")
    assert engine["startupProbe"]["periodSeconds"] * engine["startupProbe"]["failureThreshold"] >= 3600
    stopping = engine["lifecycle"]["preStop"]["sleep"]["seconds"] + int(flags["--shutdown-timeout"])
    assert 5 < stopping < pod["terminationGracePeriodSeconds"]


def test_sglang_gets_its_own_image_command_and_probes():
    (engine,) = pod_of(engine={"name": "sglang"})["containers"]
    paths = [engine[probe]["httpGet"]["path"] for probe in ("startupProbe", "readinessProbe", "livenessProbe")]
    assert (engine["image"], engine["command"]) == ("lmsysorg/sglang:v1.0.1", ["sglang", "serve"])
    assert paths == ["/ready", "/ready", "/health"]
    assert {"--tp-size=2", "--speculative-num-draft-tokens=8"} <= set(engine["args"])


def test_no_gpu_means_no_selector_and_no_parallelism():
    pod = pod_of(gpu={"count": 0}, engine={"resources": {"requests": {"cpu": 4}}})
    assert "nodeSelector" not in pod
    assert pod["containers"][0]["resources"] == {"requests": {"cpu": "4", "memory": "8Gi"}}
    assert "--tensor-parallel-size=1" in pod["containers"][0]["args"]


@pytest.mark.parametrize(
    "changes",
    [
        {"engine": {"resources": {"limits": {"cpu": 1}}}},
        {"podTemplate": {"spec": {"containers": [{"name": "engine", "resources": {"limits": {"cpu": "1"}}}]}}},
    ],
)
def test_no_default_request_goes_past_a_limit_and_our_init_containers_get_the_same(changes):
    pod = pod_of(storage={"hostPath": "/models"}, **changes)
    own = {"requests": {"memory": "16Gi"}, "limits": {"cpu": "1"}}
    assert pod["containers"][0]["resources"] == merged(own, {"limits": {"nvidia.com/gpu": "2"}})
    assert [each["resources"] for each in pod["initContainers"]] == [own, own]


@pytest.mark.parametrize(
    ("families", "vllm", "sglang"),
    [
        (["IPv4"], "0.0.0.0", "0.0.0.0"),
        (["IPv6"], "::", "::"),
        (["IPv4", "IPv6"], "::", "0.0.0.0"),
        (["IPv6", "IPv4"], "::", "::"),
    ],
)
def test_an_engine_listens_on_its_pods_main_family_and_vllm_on_both(families, vllm, sglang):
    for name, host in (("vllm", vllm), ("sglang", sglang)):
        assert f"--host={host}" in pod_of({"ipFamilies": families}, engine={"name": name})["containers"][0]["args"]


def test_the_compile_cache_is_shared_by_all_methods_and_differs_by_image_and_gpu():
    def cache(site=None, **changes):
        env = {each["name"]: each["value"] for each in pod_of(site, **changes)["containers"][0]["env"]}
        return env.get("VLLM_CACHE_ROOT")

    assert cache().startswith("/dflash-cache/vllm-0.35.0-")
    assert cache() == cache(drafter=None) == cache(engine={"maxModelLen": 100})
    as_another_user = {"spec": {"securityContext": {"runAsUser": 7}}}
    others = [{"engine": {"image": "vllm:v0.34.0"}}, {"gpu": {"product": ""}}, {"podTemplate": as_another_user}]
    assert len({cache(), *(cache(**each) for each in others)}) == 4
    assert cache({"compileCache": False}) is None


def test_only_a_host_path_gets_a_container_that_runs_as_root_and_the_site_can_refuse_it():
    def as_root(pod):
        return [each["args"][-1] for each in pod.get("initContainers", ()) if "runAsUser" in each["securityContext"]]

    on_the_node, user = {"hostPath": "/models"}, {"spec": {"securityContext": {"runAsUser": 7}}}
    assert as_root(pod_of(storage=on_the_node, podTemplate=user)) == ["7:65532"]
    assert as_root(pod_of()) == as_root(pod_of({"prepareHostPath": False}, storage=on_the_node)) == []


def test_users_text_is_not_expanded():
    (engine,) = pod_of(engine={"extraArgs": ["--x=$(VLLM_API_KEY)"], "env": [{"name": "A", "value": "$$(B)"}]})[
        "containers"
    ]
    assert "--x=$$(VLLM_API_KEY)" in engine["args"]
    assert {"name": "A", "value": "$$$$(B)"} in engine["env"]


def test_a_template_merges_named_things_and_adds_to_other_lists():
    base = {"containers": [{"name": "a", "env": [{"name": "X", "value": "1"}]}], "tolerations": [1], "gone": 1}
    patch = {
        "containers": [{"name": "b"}, {"name": "a", "env": [{"name": "X", "valueFrom": {}}]}],
        "tolerations": [1, 2],
        "gone": None,
    }
    assert merged(base, patch) == {
        "containers": [{"name": "a", "env": [{"name": "X", "valueFrom": {}}]}, {"name": "b"}],
        "tolerations": [1, 2],
    }


def test_a_node_must_suit_the_templates_affinity_memory_and_tolerations():
    def node(zone="a", memory="64Gi", taints=()):
        labels = {"zone": zone, "nvidia.com/gpu.product": "NVIDIA-RTX-A6000"}
        status = {"allocatable": {"nvidia.com/gpu": "2", "cpu": "8", "memory": memory}}
        return node_of({"metadata": {"name": "n", "labels": labels}, "spec": {"taints": taints}, "status": status})

    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["b"]}]}]}
    pod = pod_of(engine={"resources": {"limits": {"memory": "48Gi"}}})
    demand = demand_of(pod | {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
    nodes = [
        node(),
        node(taints=[{"key": "spot", "effect": "PreferNoSchedule"}]),
        node(zone="b"),
        node(memory="32Gi"),
        node(taints=[{"key": "team", "effect": "NoSchedule"}]),
    ]
    assert [each.suits(demand) for each in nodes] == [True, True, False, False, False]
