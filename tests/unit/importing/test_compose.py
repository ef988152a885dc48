import pytest

from tests.unit.importing.support import IMAGE, imported, variables

FILE = f"""\
x-gpus: &gpus
  deploy:
    replicas: 2
    resources:
      limits: {{cpus: 7.5, memory: 64G}}
      reservations:
        devices:
          - {{driver: nvidia, device_ids: ["0", "3"], capabilities: [gpu]}}
services:
  chat:
    <<: *gpus
    image: {IMAGE}
    command: >
      --model ${{MODEL:-lab/target}} --tensor-parallel-size 2
      --speculative-config '{{"method": "dflash", "model": "lab/drafter", "num_speculative_tokens": ${{K:-7}}}}'
    environment:
      ARCH: 8.10
      FLAG: no
      PRICE: $$5
      PASSED_ON:
    ports: ["8000:8000"]
    privileged: true
    volumes:
      - {{type: bind, source: ./hf, target: /root/.cache/huggingface}}
  code_model:
    image: lmsysorg/sglang:v1.0.1
    entrypoint: [bash, -c, 'python3 -m sglang.launch_server --model-path "$$MODEL" "$$@"', --]
    command: [--context-length, 4096]
    environment: [MODEL=lab/coder]
    gpus: all
  ui:
    image: ghcr.io/lab/vllm-router:1
    command: --port 80
"""


def test_each_service_with_an_engine_becomes_a_resource():
    done = imported(FILE)
    chat, code = done.manifests
    assert (chat["metadata"], code["metadata"]) == ({"name": "chat"}, {"name": "code-model"})
    assert chat["spec"] == {
        "target": {"uri": "hf://lab/target"},
        "drafter": {"uri": "hf://lab/drafter"},
        "servedModelNames": ["lab/target"],
        "replicas": 2,
        "speculation": {"method": "dflash", "numSpeculativeTokens": 7},
        "engine": {
            "name": "vllm",
            "image": IMAGE,
            "extraArgs": ["--dtype=auto"],
            "env": variables(ARCH="8.10", FLAG="no", PRICE="$5"),
            "resources": {"limits": {"cpu": "7.5", "memory": "64Gi"}},
        },
        "gpu": {"count": 2, "product": ""},
    }
    assert (code["spec"]["target"], code["spec"]["engine"]["maxModelLen"]) == ({"uri": "hf://lab/coder"}, 4096)
    for left_out in ("PASSED_ON", "ports", "privileged", "/root/.cache/huggingface", "Service ui", "ReadWriteMany"):
        assert left_out in done.err


def test_one_service_can_be_picked_and_named():
    assert imported(FILE, "--only=code_model", "--name=coder").manifest["metadata"] == {"name": "coder"}
    assert "which are chat, code_model" in imported(FILE, "--only=ui").error
    assert "pick one (chat, code_model) with --only" in imported(FILE, "--name=coder").error


@pytest.mark.parametrize(
    "text",
    [
        f"llm:\n  image: {IMAGE}\n  command: a/b",
        f"image: {IMAGE}\ncommand: a/b",
        f"image: {IMAGE}\nentrypoint: vllm\xa0serve\ncommand: a/b",
        f'{{"services": {{"llm": {{"image": "{IMAGE}", "command": ["a/b"], "entrypoint": null}}}}}}',
        "services:\n  llm:\n    build: .\n    command: --model a/b --gpu-memory-utilization 0.9",
        f"services:\n  llm:\n    image: {IMAGE}\n    command: |\n      --model a/b \\\n      --port 1\n",
    ],
)
def test_a_service_is_found_in_any_of_its_forms(text):
    assert imported(text).spec["target"] == {"uri": "hf://a/b"}


def test_a_service_extends_another():
    services = {
        "base": {"image": IMAGE, "environment": ["A=1", "B=1"]},
        "llm": {"extends": {"service": "base"}, "command": "a/b", "environment": {"B": 2}},
    }
    assert imported({"services": services}).engine["env"] == variables(A="1", B="2")
    services["base"]["extends"] = "llm"
    assert "includes itself" in imported({"services": services}).error


def test_a_wrong_type_is_named():
    assert "service llm is not valid: volumes: write a list" in imported("services: {llm: {volumes: x}}").error
