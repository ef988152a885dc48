"""Specs that must be refused, each with what the message must say. The API server and the models are held to both."""

TARGET = {"target": {"uri": "hf://org/repo"}}
EAGLE3 = {"method": "eagle3", "drafter": {"uri": "hf://org/eagle3"}}


def with_target(**fields):
    return TARGET | fields


def falling_back(*fallbacks):
    return with_target(speculation={"fallbacks": list(fallbacks)})


def scheduled(*entries, **more):
    schedule = [{"tokens": tokens} | ({"upTo": up_to} if up_to else {}) for up_to, tokens in entries]
    return with_target(speculation={"method": "ngram", "tokensByConcurrency": schedule, **more})


def container(**fields):
    return with_target(podTemplate={"spec": {"containers": [{"name": "engine", **fields}]}})


INVALID = {
    "a rate of 10": (with_target(guard={"minAcceptanceRate": 10}), "10 % is 0.1"),
    "a negative rate": (with_target(guard={"minAcceptanceRate": -0.1}), "from 0 to 1"),
    "a length under 1": (with_target(guard={"minAcceptanceLength": 0.3}), "write 1 or more, such as 1.5"),
    "zero tokens": (with_target(speculation={"numSpeculativeTokens": 0}), "write method: none"),
    "an empty schedule": (scheduled(), "and the last none"),
    "a schedule with an end": (scheduled((4, 7), (16, 3)), "and the last none"),
    "a schedule out of order": (scheduled((16, 7), (4, 3), (None, 0)), "a higher upTo than the one before"),
    "the same limit twice": (scheduled(*((n, 7) for n in (1, 2, 3, 4, 5, 6, 6, None))), "a higher upTo"),
    "an open entry in the middle": (scheduled((None, 7), (4, 3), (None, 0)), "and the last none"),
    "a schedule that starts at 0": (scheduled((4, 0), (None, 3)), "1 or more tokens in the first entry"),
    "a schedule past the count": (scheduled((4, 7), (None, 0), numSpeculativeTokens=3), "remove numSpeculativeTokens"),
    "no levels": (with_target(trial={"concurrency": []}), "such as [1, 8]"),
    "a level of 0": (with_target(trial={"concurrency": [0, 8]}), "from 1 to 512"),
    "endless replies": (with_target(trial={"maxTokens": 10**6}), "from 1 to 16384"),
    "a speed-up of 0": (with_target(guard={"minSpeedup": 0}), "above 0"),
    "words for a duration": (with_target(guard={"probation": "1 hour"}), "such as 90s, 30m or 1h30m"),
    "days": (with_target(guard={"patience": "1d"}), "such as 90s, 30m or 1h30m"),
    "a duration with no unit": (with_target(rollout={"startTimeout": 30}), "a duration with its unit"),
    "a claim and a size": (with_target(storage={"claimName": "c", "size": "1Gi"}), "keep one kind of storage"),
    "a claim and a host path": (with_target(storage={"claimName": "c", "hostPath": "/m"}), "keep one kind of storage"),
    "a size with no unit": (with_target(storage={"size": 200}), "such as 200Gi"),
    "dflash with no drafter": (with_target(speculation={"method": "dflash"}), "write drafter: {uri: hf://org/repo}"),
    "eagle3 with no drafter": (with_target(speculation={"method": "eagle3"}), "write drafter: {uri: hf://org/repo}"),
    "a fallback with no drafter": (falling_back({"method": "eagle3"}), "write {method: eagle3, drafter:"),
    "ngram with a drafter": (falling_back(EAGLE3 | {"method": "ngram"}), "this fallback's method takes none"),
    "two eagle3 fallbacks": (falling_back(EAGLE3, EAGLE3), "keep one fallback with a drafter"),
    "an owned option": (with_target(speculation={"extraOptions": {"method": "ddtree"}}), "use speculation.method"),
    "an owned count": (with_target(speculation={"extraOptions": {"num_steps": 5}}), "speculation.numSpeculativeTokens"),
    "an option as an argument": (with_target(engine={"extraArgs": ["--speculative-adaptive"]}), "extraOptions"),
    "SGLang's short flag": (with_target(engine={"extraArgs": ["--tp", "2"]}), "engine.tensorParallelSize"),
    "an admin's key": (with_target(engine={"extraArgs": ["--admin-api-key=k"]}), "from a Secret in engine.env"),
    "dots in a claim's path": ({"target": {"uri": "pvc://c/a/../b"}}, "remove '..'"),
    "dots in a host path": (with_target(storage={"hostPath": "/models/.."}), "remove '..'"),
    "dots in a revision": ({"target": {"uri": "org/repo", "revision": "a/../b"}}, "remove '..'"),
    "the root as host path": (with_target(storage={"hostPath": "/"}), "such as /var/lib/models"),
    "another scheme": ({"target": {"uri": "gs://bucket/model"}}, "write hf://org/repo"),
    "dots in a prefix": ({"target": {"uri": "s3://bucket/a/../b"}}, "remove '..'"),
    "an endpoint as the bucket": ({"target": {"uri": "s3://minio:9000/bucket"}}, "s3://bucket/prefix"),
    "a short digest": ({"target": {"uri": "oci://localhost:5000/model@sha256:0a1b"}}, "oci://registry/repo:tag"),
    "a tag as a revision": ({"target": {"uri": "oci://example.com/model", "revision": "v1"}}, "remove revision"),
    "a login": (with_target(drafter={"uri": "s3://key:hunter/2@bucket/model"}), "remove the login"),
    "a Secret for the Hub": ({"target": {"uri": "org/repo", "secretRef": {"name": "hub"}}}, "in hfTokenSecretRef"),
    "a line break in a uri": ({"target": {"uri": "hf://org/repo\n"}}, "write hf://org/repo"),
    "two revisions": ({"target": {"uri": "org/repo@a", "revision": "b"}}, "remove revision"),
    "negative replicas": (with_target(replicas=-1), "write 0 or more"),
    "an owned argument": (with_target(engine={"extraArgs": ["--tensor_parallel_size=4"]}), "engine.tensorParallelSize"),
    "a key of one": (with_target(engine={"extraArgs": ["--speculative-config.model=x"]}), "drafter and speculation"),
    "a key as an argument": (with_target(engine={"extraArgs": ["--api-key", "k"]}), "engine.apiKeySecretRef"),
    "a quantity in GB": (
        with_target(engine={"resources": {"requests": {"memory": "64GB"}}}),
        "such as 8, 500m or 64Gi",
    ),
    "GPUs as a resource": (with_target(engine={"resources": {"limits": {"nvidia.com/gpu": 2}}}), "gpu.count"),
    "a flag as a model name": (with_target(servedModelNames=["--trust-remote-code"]), "does not start with '-'"),
    "a product with spaces": (with_target(gpu={"product": "RTX A6000"}), "such as NVIDIA-RTX-A6000"),
    "one of the products": (with_target(gpu={"products": ["NVIDIA-L4", ""]}), "such as NVIDIA-RTX-A6000"),
    "no products": (with_target(gpu={"products": []}), "write at least one product"),
    "product and products": (with_target(gpu={"product": "A", "products": ["B"]}), "either product or products"),
    "a flag as a parser": (with_target(engine={"toolCallParser": "--tool-call-parser=x"}), "the parser's name alone"),
    "a Service's own label": (with_target(service={"labels": {"serving.dflash.dev/x": "v"}}), "the operator sets"),
    "its own annotation": (with_target(service={"annotations": {"serving.dflash.dev/x": "v"}}), "the operator sets"),
    "a key with a space": (with_target(service={"annotations": {"my key": "v"}}), "write keys such as team"),
    "a long key": (with_target(service={"labels": {"k" * 64: "v"}}), "write keys such as team"),
    "a label's value with a space": (with_target(service={"labels": {"team": "a b"}}), "should match"),
    "the serving label": (
        with_target(podTemplate={"metadata": {"labels": {"serving.dflash.dev/serving": "true"}}}),
        "the operator sets these labels",
    ),
    "the engine's command": (container(command=["sh"]), "use engine.image and engine.extraArgs"),
    "a mount over the store": (container(volumeMounts=[{"name": "v", "mountPath": "/store/v1"}]), "mount it elsewhere"),
    "the store's volume": (container(volumeMounts=[{"name": "dflash-store", "mountPath": "/m"}]), "write another"),
    "a node's name": (with_target(podTemplate={"spec": {"nodeName": "gpu-1"}}), "write nodeSelector"),
}

VALID = [
    TARGET,
    scheduled((4, 15), (16, 3), (None, 0), numSpeculativeTokens=15),
    scheduled((None, 3)),
    with_target(gpu={"products": ["NVIDIA-L40S", "NVIDIA-A40"]}, engine={"reasoningParser": "deepseek-r1"}),
    with_target(service={"type": "LoadBalancer", "labels": {"a.io/b": ""}, "annotations": {"a.io/b": "any: {text}"}}),
    with_target(trial={"concurrency": [16, 1], "maxTokens": 2048, "baseline": "Always", "rescore": False}),
    falling_back(EAGLE3 | {"method": "mtp"}, {"method": "mtp"}, {"method": "suffix"}),
    falling_back(EAGLE3 | {"numSpeculativeTokens": 2}, {"method": "ngram"}),
    with_target(
        speculation={"method": "ngram", "extraOptions": {"budget": 32, "tree": {"shape": [1, 2]}, "on": True}},
        engine={"name": "sglang", "abilities": ["MixedLayers"]},
    ),
    {"target": {"uri": "https://huggingface.co/org/repo/tree/v1.0"}, "drafter": {"uri": "org/repo:refs/pr/2"}},
    {"target": {"uri": "s3://bucket/runs/lr=1e-4:a@b/", "secretRef": {"name": "s3"}}},
    with_target(drafter={"uri": f"oci://[::1]:5000/lab/drafter:v1@sha256:{'0a' * 32}", "secretRef": {"name": "pull"}}),
    {"target": {"uri": "pvc://claim/a..b/my model"}, "drafter": {"uri": "hf://org/repo", "revision": "step-100"}},
    with_target(guard={"minAcceptanceRate": 1, "minAcceptanceLength": 1, "probation": "1h30m", "patience": "0.5s"}),
    with_target(
        engine={"extraArgs": ["--model-impl=vllm", "--config-format=hf"], "resources": {"requests": {"cpu": 8}}}
    ),
    with_target(gpu={"product": "", "count": 0}, storage={"size": "1.5Ti", "retainPolicy": "Delete"}, replicas=0),
    container(volumeMounts=[{"name": "v", "mountPath": "/storefront", "readOnly": True}], workingDir="/tmp"),
]
