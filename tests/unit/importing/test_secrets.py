import base64
import json

import pytest

from tests.unit.importing.support import IMAGE, deployment, from_secret, imported, mounting, thing, variables

SECRET = "plum-tree"
HUB_TOKEN = "hf_" + "aB" * 17
ENCODED = base64.b64encode(SECRET.encode()).decode()
SERVE = "vllm serve a/b"


def sidecar(**fields):
    return deployment(pod={"containers": [{"name": "proxy", "image": "lab/proxy:1", **fields}]})


def annotated(**annotations):
    given = deployment(metadata={"annotations": annotations})
    given["metadata"]["annotations"] = annotations
    return given


PLACES = [
    f"{SERVE} --api-key {SECRET}",
    f"{SERVE} --api_key={SECRET}",
    f"{SERVE} --api-k {SECRET}",
    f"{SERVE} --api-key first {SECRET}",
    f"{SERVE} --api-key {SECRET} --api-key second",
    f"{SERVE} --api-key -{SECRET}",
    f"{SERVE} --api-key <{SECRET}>",
    f"{SERVE} --api-key={SECRET} --served-model-name {SECRET} --note=x{SECRET}",
    f"{SERVE} --hf-token {SECRET}",
    f"{SERVE} --ssl-keyfile-password {SECRET}",
    f"{SERVE} --otlp-traces-endpoint https://me:{SECRET}@localhost",
    f"{SERVE} --otlp-traces-endpoint https://{SECRET}@localhost",
    f"{SERVE} --store redis://:a/{SECRET}@localhost",
    f"{SERVE} --store me:{SECRET}@localhost:6379",
    f"{SERVE} --store 'https://localhost/x?a=b&sig={SECRET}'",
    f"""{SERVE} --kv-transfer-config '{{"extra": {{"accessKey": "{SECRET}"}}}}'""",
    f"""{SERVE} --kv-transfer-config '{{"keys": ["{SECRET}"]}}'""",
    f"{SERVE} --kv-transfer-config.extra.password {SECRET}",
    f"{SERVE} --watermark-config {SECRET}",
    f"{SERVE} --header 'Authorization: Bearer {SECRET}'",
    f"""{SERVE} -sc '{{"method": "mtp", "hf_token": "{SECRET}"}}'""",
    f"""{SERVE} -sc '{{"method": "dflash", "model": "https://me:{SECRET}@localhost/d"}}'""",
    f"""{SERVE} -sc '{{"hf_token": "{SECRET}"'""",
    f"{SERVE} --max-model-len {SECRET}",
    f"{SERVE} --api-key '{SECRET}",
    f"{SERVE} --api-key\n{SECRET}",
    f"{SERVE}\n--api-key={SECRET}",
    f"{SERVE} --anything {HUB_TOKEN}",
    f"vllm serve https://me:{SECRET}@localhost/model",
    f"vllm serve --api-key {SECRET}",
    f"sglang serve a/b --admin-api-key {SECRET}",
    f"export K={SECRET}; {SERVE} --api-key $K",
    f"export A={SECRET} B=more; {SERVE} --api-key $A$B",
    f"MY_TOKEN={SECRET}; export X=$MY_TOKEN; {SERVE} --x $MY_TOKEN",
    f"{SERVE} --x ${{MY_TOKEN:-{SECRET}}}",
    f"hf auth login --token {SECRET}; curl -u me:{SECRET} localhost; {SERVE}",
    f"docker run -e DB_PASS={SECRET} -e {HUB_TOKEN} --label x={SECRET} -v //me:{SECRET}@localhost/a:/a {IMAGE} a/b",
    f"docker run me:{SECRET}@localhost/{IMAGE} a/b",
    f"services: {{a: {{image: {IMAGE}, command: a/b, environment: [AWS_SECRET_ACCESS_KEY={SECRET}]}}}}",
    f'services: {{a: {{image: {IMAGE}, command: "a/b --api-key \'{SECRET}"}}}}',
    *(f"services:\n  a:\n    password: {mark}{SECRET}\n" for mark in ("*", "!", "'", "!a!", "@", "a: ")),
    deployment(env=variables(HF_TOKEN=SECRET, HUGGING_FACE_HUB_TOKEN=SECRET, VLLM_API_KEY=SECRET)),
    deployment(env=variables(SSHKEY=SECRET)),
    deployment(env=variables(OTEL_EXPORTER_OTLP_HEADERS=f"x={SECRET}")),
    deployment(env=variables(HTTPS_PROXY=f"http://me:{SECRET}@localhost", OPTIONS=f"-v --password {SECRET}")),
    deployment(env=variables(ANYTHING=HUB_TOKEN, OTHER=f"{SECRET}-9f8a7b6c5d4e3f2a")),
    deployment(env=[{"name": "TOKEN", "value": [SECRET]}]),
    deployment(f"a/b --api-key {SECRET}"),
    deployment("a/b", f"--api-key {SECRET}"),
    deployment(lifecycle={"preStop": {"exec": {"command": ["notify", SECRET]}}}),
    deployment(**mounting(data=("/data", {"csi": {"driver": "x", "volumeAttributes": {"password": SECRET}}}))),
    deployment(pod={"initContainers": [{"name": "login", "command": ["login", SECRET]}]}),
    [deployment("a/b", "--x", SECRET, env=variables(X=SECRET)), thing("Secret", "s", data={"a": ENCODED})],
    [deployment(env=variables(X=ENCODED)), thing("Secret", "s", data={"a": ENCODED})],
    annotated(**{"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"x": SECRET})}),
    annotated(**{"example.com/api-key": SECRET, "note": f"token={SECRET}"}),
    deployment("a/b", "--api-key", SECRET, metadata={"annotations": {"note": f"clients send {SECRET}"}}),
    f"{SERVE} --x {SECRET} & vllm serve c/d --api-key={SECRET}",
    sidecar(env=variables(COOKIE_SECRET=SECRET)),
    sidecar(args=["--client-secret", SECRET]),
    sidecar(command=["redis-cli", "-a", SECRET]),
    sidecar(livenessProbe={"httpGet": {"httpHeaders": [{"name": "X-Api-Key", "value": SECRET}]}}),
]


@pytest.mark.parametrize("given", PLACES, ids=range(len(PLACES)))
def test_no_secret_is_printed(given):
    done = imported(given)
    assert done.error if done.status else done.manifests
    assert [each for each in (SECRET, HUB_TOKEN, ENCODED) if each in done.out + done.err] == []


def test_values_become_references_to_a_secret_that_the_user_makes():
    given = deployment("a/b", "--api-key", SECRET, "--hf-token", HUB_TOKEN, env=variables(DB_PASSWORD="123"))
    given["metadata"]["namespace"] = "llm"
    done = imported(given)
    assert done.engine["apiKeySecretRef"] == {"name": "qwen-secrets", "key": "VLLM_API_KEY"}
    assert done.spec["hfTokenSecretRef"] == {"name": "qwen-secrets", "key": "HF_TOKEN"}
    assert done.engine["env"] == [from_secret("DB_PASSWORD", "qwen-secrets", "DB_PASSWORD")]
    keys = " ".join(f"--from-literal={key}=..." for key in ("VLLM_API_KEY", "HF_TOKEN", "DB_PASSWORD"))
    assert f"kubectl create secret generic qwen-secrets --namespace=llm {keys}" in done.err


@pytest.mark.parametrize(
    "given",
    [
        f"{SERVE} --api-key $KEY",
        f"{SERVE} --api-key $(cat key)",
        f"{SERVE} --api-key <your-key>",
        f'{SERVE} ${{API_KEY:+--api-key "$API_KEY"}}',
        f'A=(); if [ -n "$K" ]; then A+=(--api-key "$K"); fi; {SERVE} "${{A[@]}}"',
        f"docker run -e VLLM_API_KEY {IMAGE} a/b",
        f"services: {{b: {{image: {IMAGE}, command: a/b, environment: ['VLLM_API_KEY=${{API_KEY:-}}']}}}}",
        "sglang serve a/b --api-key 1",
    ],
)
def test_an_engine_that_may_have_had_a_key_is_never_left_open(given):
    assert imported(given).engine["apiKeySecretRef"]["name"].endswith("-secrets")


def test_the_flag_wins_over_the_variable_as_in_the_engine():
    env = [from_secret("VLLM_API_KEY", "old", "key"), from_secret("K", "new", "key")]
    given = deployment('vllm serve a/b --api-key "$K"', command=["sh", "-c"], env=env)
    assert imported(given).engine["apiKeySecretRef"] == {"name": "new", "key": "key"}


def test_settings_that_only_sound_like_secrets_are_kept():
    arguments = [
        "--max-num-batched-tokens=8k",
        '--compilation-config={"pass_config":{"fuse":true}}',
        '--hf-overrides={"mask_token_id":248070}',
        "--tokenizer-mode=mistral",
        "--long-prefill-token-threshold=4k",
        '--allowed-headers=["*"]',
        "--dtype=auto",
    ]
    env = variables(
        TOKENIZERS_PARALLELISM="false",
        VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD="1024",
        TOKEN_FILE="/run/token",
        GIT_COMMIT="0a1b2c3d4e" * 4,
        PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True",
        ENDPOINT="http://localhost:4317/v1",
    )
    image = f"{IMAGE}@sha256:{'0a' * 32}"
    engine = imported(deployment("a/b", *arguments, env=env, image=image)).engine
    assert (engine["extraArgs"], engine["env"], engine["image"]) == (arguments, env, image)
