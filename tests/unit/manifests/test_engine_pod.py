import json

from dflash_operator.controller.observe.nodes import demand_of, node_of
from dflash_operator.manifests.merging import merged
from testbed.simulation import Simulation, spec


def pod_of(**changes):
    sim = Simulation(spec(replicas=0, **changes), gpus={"a": 8}).settle()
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
    assert engine["resources"] == {"limits": {"nvidia.com/gpu": "2"}}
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
    assert pod["containers"][0]["resources"] == {"requests": {"cpu": "4"}}
    assert "--tensor-parallel-size=1" in pod["containers"][0]["args"]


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
        status = {"allocatable": {"nvidia.com/gpu": "2", "memory": memory}}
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
