import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.importing.support import (
    DFLASH,
    IMAGE,
    claim,
    deployment,
    from_secret,
    imported,
    mounting,
    thing,
    variables,
)

PRODUCT = "nvidia.com/gpu.product"


def service(name="qwen", **spec):
    return thing(
        "Service", name, spec={"selector": {"run": "qwen"}, "ports": [{"port": 80, "targetPort": 8000}]} | spec
    )


def whole():
    pod = {
        "nodeSelector": {PRODUCT: "NVIDIA-L40S", "pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
        "hostIPC": True,
    }
    volumes = mounting(
        cache=("/root/.cache/huggingface", claim("cache")),
        shm=("/dev/shm", {"emptyDir": {"medium": "Memory"}}),
        templates=("/templates", {"configMap": {"name": "templates"}}),
        patches=("/patches", {"hostPath": {"path": "/srv"}}),
    )
    pod_ip = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    given = deployment(
        *("$(MODEL)", "--tensor-parallel-size", 2, "--speculative-config", DFLASH, "--api-key=$(KEY)"),
        env=[
            *variables(MODEL="lab/target"),
            from_secret("KEY", "k", "key"),
            from_secret("HF_TOKEN", "hf", "t"),
            pod_ip,
        ],
        resources={"limits": {"nvidia.com/gpu": "2", "memory": "64Gi"}, "requests": {"cpu": 0.5}},
        readinessProbe={"httpGet": {"path": "/health", "port": 8000}},
        metadata={"labels": {"run": "qwen", "team": "search"}, "annotations": {"sidecar.istio.io/inject": "false"}},
        volumeMounts=volumes["volumeMounts"],
        pod=pod | volumes["pod"],
    )
    given["metadata"] |= {
        "namespace": "llm",
        "labels": {"run": "qwen", "argocd.argoproj.io/instance": "x", "cost": "7"},
    }
    given["spec"] |= {"replicas": 0, "strategy": {"type": "Recreate"}}
    return given


def test_a_whole_deployment():
    done = imported(whole())
    assert done.manifest["metadata"] == {"name": "qwen", "namespace": "llm", "labels": {"cost": "7"}}
    assert done.spec == {
        "target": {"uri": "hf://lab/target"},
        "drafter": {"uri": "hf://lab/drafter"},
        "hfTokenSecretRef": {"name": "hf", "key": "t"},
        "servedModelNames": ["lab/target"],
        "replicas": 0,
        "speculation": {"method": "dflash", "numSpeculativeTokens": 15},
        "engine": {
            "name": "vllm",
            "image": IMAGE,
            "apiKeySecretRef": {"name": "k", "key": "key"},
            "extraArgs": ["--dtype=auto"],
            "env": variables(MODEL="lab/target"),
            "resources": {"requests": {"cpu": "0.5"}, "limits": {"memory": "64Gi"}},
        },
        "gpu": {"count": 2, "product": "NVIDIA-L40S"},
        "rollout": {"strategy": "Replace"},
        "podTemplate": {
            "metadata": {"labels": {"team": "search"}, "annotations": {"sidecar.istio.io/inject": "false"}},
            "spec": {
                "imagePullSecrets": [{"name": "registry"}],
                "tolerations": [{"key": "gpu", "operator": "Exists"}],
                "nodeSelector": {"pool": "gpu"},
                "volumes": [{"name": "templates", "configMap": {"name": "templates"}}],
                "containers": [
                    {
                        "name": "engine",
                        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
                        "volumeMounts": [{"name": "templates", "mountPath": "/templates"}],
                    }
                ],
            },
        },
    }
    for left_out in ("hostIPC", "readinessProbe", "labels run", "argoproj", "/.cache/huggingface", "/shm", "/patches"):
        assert left_out in done.err


def test_json_and_lists_read_alike():
    as_list = {"apiVersion": "v1", "kind": "List", "items": [whole()]}
    for form in (as_list, json.dumps(as_list, indent="\t"), json.dumps([whole()]), json.dumps(whole())):
        assert imported(form).manifest == imported(whole()).manifest


@pytest.mark.parametrize(
    "container",
    [
        {"args": ["--model", "lab/target", "--seed 1"]},
        {"args": ["--model lab/target --seed 1"]},
        {"command": ["vllm", "serve"], "args": ["lab/target", "--seed=1"], "image": "lab/own:1"},
        {
            "command": ["/bin/sh", "-c"],
            "args": ["vllm serve $M \\ --seed $(N)"],
            "env": variables(M="lab/target", N="1"),
        },
    ],
)
def test_the_command_may_be_written_in_any_way(container):
    done = imported(deployment(**container))
    assert (done.spec["target"], done.engine["extraArgs"]) == ({"uri": "hf://lab/target"}, ["--seed=1", "--dtype=auto"])


def test_the_name_avoids_the_old_service():
    assert imported([deployment(), service()]).manifest["metadata"] == {"name": "qwen-dflash"}
    assert "the file has a Service named qwen" in imported([deployment(), service()], "--name=qwen").error
    assert "If that exists, give --name" in imported(deployment()).err


def test_no_label_that_the_old_service_selects_reaches_a_candidate():
    given = deployment(metadata={"labels": {"run": "qwen", "live": "true"}})
    given["metadata"]["labels"] = {"live": "true"}
    assert "live" not in imported([given, service("front", selector={"live": "true"})]).out


def test_a_load_balancer_is_repeated_only_if_it_is_as_open_as_before():
    public = service(type="LoadBalancer")
    public["metadata"]["annotations"] = {"lb/internal": "true", "external-dns.alpha.kubernetes.io/hostname": "a.test"}
    assert imported([deployment(), public]).spec["service"] == {
        "type": "LoadBalancer",
        "annotations": {"lb/internal": "true"},
    }
    for narrower in ({"ports": [{"port": 80, "targetPort": 4180}]}, {"loadBalancerSourceRanges": ["127.0.0.0/8"]}):
        assert "service" not in imported([deployment(), service(type="LoadBalancer", **narrower)]).spec


def test_models_on_a_claim_stay_there():
    config = json.dumps({"method": "dflash", "model": "/models/drafters/a"})
    volumes = mounting(models=({"mountPath": "/models", "subPath": "prod"}, claim("weights")))
    done = imported(deployment("/models/qwen/", "-sc", config, "--chat-template=/models/chat.jinja", **volumes))
    assert done.spec["target"] == {"uri": "pvc://weights/prod/qwen"}
    assert done.spec["drafter"] == {"uri": "pvc://weights/prod/drafters/a"}
    assert done.spec["servedModelNames"] == ["/models/qwen/"]
    assert done.engine["extraArgs"][0] == "--chat-template=/claims/weights/prod/chat.jinja"
    assert "podTemplate" not in done.spec


def test_a_model_on_the_node_needs_a_claim():
    done = imported(deployment("/models/qwen", **mounting(models=("/models", {"hostPath": {"path": "/srv"}}))))
    assert done.spec["target"] == {"uri": "pvc://qwen-weights/target"}
    assert "Copy it to a claim" in done.err


@pytest.mark.parametrize(
    "step",
    [
        {"args": ["hf://lab/target", "/mnt/models"]},
        {
            "command": ["sh", "-c", "huggingface-cli download $M --local-dir /mnt/models"],
            "env": variables(M="lab/target"),
        },
    ],
)
def test_a_download_step_gives_the_repo(step):
    volumes = mounting(models=("/mnt/models", {"emptyDir": {}}))
    volumes["pod"]["initContainers"] = [{"name": "download", **step}]
    done = imported(deployment("/mnt/models", **volumes))
    assert (done.spec["target"], done.spec.get("podTemplate")) == ({"uri": "hf://lab/target"}, None)


def test_a_stateful_set_lends_its_first_claim():
    given = deployment("/data", volumeMounts=[{"name": "data", "mountPath": "/data"}]) | {"kind": "StatefulSet"}
    given["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    assert imported(given).spec["target"] == {"uri": "pvc://data-qwen-0"}


def test_the_files_config_maps_and_secrets_are_used():
    files = {
        "start.sh": 'vllm serve --config /etc/llm/serve.yaml --seed "$SEED" --max-num-seqs 4',
        "serve.yaml": f"model: lab/target\nmax-num-seqs: 2\nenforce-eager: true\nspeculative-config: {DFLASH}",
        "config": '{"block_size": 8}',
    }
    in_cache = "/root/.cache/huggingface/hub/models--lab--drafter/snapshots/abc/config.json"
    source = {"configMap": {"name": "files"}}
    given = deployment(
        command=["bash", "/etc/llm/start.sh"],
        envFrom=[{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}}],
        **mounting(files=("/etc/llm", source), config=({"mountPath": in_cache, "subPath": "config"}, source)),
    )
    others = [thing("ConfigMap", "files", data=files), thing("ConfigMap", "settings", data={"SEED": "7"})]
    done = imported([given, *others, thing("Secret", "keys", stringData={"VLLM_API_KEY": "x1"})])
    assert done.spec["drafter"] == {"uri": "hf://lab/drafter", "configOverrides": {"block_size": 8}}
    assert done.engine == {
        "name": "vllm",
        "image": IMAGE,
        "apiKeySecretRef": {"name": "keys", "key": "VLLM_API_KEY"},
        "maxNumSeqs": 4,
        "tensorParallelSize": 1,
        "extraArgs": ["--enforce-eager", "--seed=7", "--dtype=auto"],
        "env": [{"name": "SEED", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "SEED"}}}],
    }


def test_variables_from_an_object_that_is_not_in_the_file_are_kept_whole():
    done = imported(deployment(envFrom=[{"secretRef": {"name": "keys"}}]))
    assert done.pod == {"containers": [{"name": "engine", "envFrom": [{"secretRef": {"name": "keys"}}]}]}
    assert "engine.apiKeySecretRef" in done.err


@pytest.mark.parametrize(
    ("products", "sequences", "batch"),
    [
        (["NVIDIA-H100-80GB-HBM3", "NVIDIA-H200"], 1024, ["--max-num-batched-tokens=8192"]),
        (["NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB"], None, []),
    ],
)
def test_a_pool_of_gpus_and_the_engines_own_batch_on_them(products, sequences, batch):
    terms = [{"matchExpressions": [{"key": PRODUCT, "operator": "In", "values": products}]}]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    done = imported(deployment(pod={"affinity": affinity}))
    assert (done.spec["gpu"], done.spec.get("podTemplate")) == ({"count": 2, "products": products}, None)
    assert (done.engine.get("maxNumSeqs"), done.engine["extraArgs"]) == (sequences, ["--dtype=auto", *batch])
    assert done.engine["tensorParallelSize"] == 1


def test_other_ways_to_ask_for_gpus():
    pod = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "pair"}]}
    dra = imported(deployment("a/b", "-tp=2", pod=pod, resources={"claims": [{"name": "gpus"}]}))
    assert dra.spec["gpu"] == {"count": 2, "product": "", "resourceClaimTemplateName": "pair"}
    amd = imported(deployment("a/b", "-tp=2", resources={"limits": {"amd.com/gpu": 2}}))
    assert (amd.spec["gpu"], amd.engine["tensorParallelSize"]) == ({"count": 0}, 2)
    assert amd.engine["resources"] == {"limits": {"amd.com/gpu": "2"}}


def test_sidecars_are_kept_and_each_engine_is_a_resource():
    proxy = {"name": "proxy", "image": "lab/proxy:1", "args": ["--port=80"]}
    privileged = {"name": "tuner", "image": "lab/tuner:1", "securityContext": {"privileged": True}}
    second = {"name": "small", "image": IMAGE, "args": ["lab/small"]}
    done = imported(deployment(pod={"containers": [proxy, privileged, second]}))
    assert [each["metadata"]["name"] for each in done.manifests] == ["qwen-small", "qwen-vllm"]
    assert done.manifests[1]["spec"]["podTemplate"] == {"spec": {"containers": [proxy]}}
    assert "tuner was skipped" in done.err


@pytest.mark.parametrize(
    ("image", "note"), [("vllm/vllm-openai:latest", "not a version"), ("vllm/vllm-openai:v0.8.5", "before vLLM 0.20.0")]
)
def test_a_doubtful_image_is_kept_with_a_warning(image, note):
    done = imported(deployment(image=image))
    assert done.engine["image"] == image
    assert note in done.err


def test_what_the_spec_refuses_is_listed():
    done = imported(deployment(env=variables(**{"A B": "1", "C": "2"}), resources={"limits": {"memory": "64GB"}}))
    assert done.engine["env"] == variables(C="2")
    assert "A B was skipped" in done.err
    assert "memory was skipped" in done.err


def test_a_wrong_type_is_named():
    assert "template.spec.containers[0].args: write a list" in imported(deployment(args="a/b")).error


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_value_in_any_place_gives_a_manifest_or_an_error(data):
    documents = [whole(), service(), thing("Secret", "k", data={"key": "eA=="})]
    sidecar = {"name": "proxy", "env": variables(A="b"), "volumeMounts": [{"name": "shm", "mountPath": "/s"}]}
    documents[0]["spec"]["template"]["spec"]["containers"].append(sidecar)
    parent, key = data.draw(st.sampled_from(list(places_in(documents))))
    parent[key] = data.draw(
        st.sampled_from([None, True, -1, 1.5, "", "--", "../x", "$(X)", [], [[]], [1], {}, {"a": {}}])
    )
    done = imported(documents)
    assert done.error if done.status else done.manifests
