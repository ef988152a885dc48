import json
import shlex

import pytest
import yaml

from tests.unit.importing.support import DFLASH, IMAGE, imported

SGLANG = "python3 -m sglang.launch_server --model-path lab/target"
DRAFTER = {"uri": "hf://lab/drafter"}


def test_a_whole_command_line():
    done = imported(
        f"vllm serve lab/Target-8B --revision v2 -tp 2 --max-model-len 32K --max-num-seqs 8 --port 9000 -sc '{DFLASH}'"
        " --served-model-name chat old-chat --gpu_memory_utilization 0.9 --reasoning-parser qwen3"
        " --enable-auto-tool-choice --tool-call-parser hermes"
    )
    assert done.manifest == {
        "apiVersion": "serving.dflash.dev/v1alpha1",
        "kind": "DFlashDeployment",
        "metadata": {"name": "target-8b"},
        "spec": {
            "target": {"uri": "hf://lab/Target-8B", "revision": "v2"},
            "drafter": DRAFTER,
            "servedModelNames": ["chat", "old-chat"],
            "speculation": {"method": "dflash", "numSpeculativeTokens": 15},
            "engine": {
                "name": "vllm",
                "maxModelLen": 32768,
                "maxNumSeqs": 8,
                "reasoningParser": "qwen3",
                "toolCallParser": "hermes",
                "extraArgs": ["--gpu_memory_utilization=0.9", "--dtype=auto"],
            },
            "gpu": {"count": 2, "product": ""},
        },
    }
    assert "--port: clients use the new Service" in done.err
    assert "up to 8 requests and 2168 tokens" in done.err
    assert yaml.safe_load(done.out + done.err) == done.manifest


@pytest.mark.parametrize(
    "line",
    [
        "vllm serve --model lab/target --max-model-len=8k --enforce-eager",
        "vllm serve --max-model-len 8000 lab/target --enforce-eager",
        "vllm serve --max-model 8000 --enforce-eager lab/target",
        "python -u -m vllm.entrypoints.openai.api_server --model=lab/target --max_model_len 8000 --enforce-eager",
        "$ nohup /opt/bin/vllm serve lab/target --max-model-len 1 --max-model-len 8000 --enforce-eager >log 2>&1 &",
        'bash -lc \'exec uv run vllm serve "$0" "$@"\' lab/target --max-model-len 8000 --enforce-eager',
        "```sh\r\nvllm serve lab/target \\  \r\n\t--max-model-len\xa08000 \\\r\n  --enforce-eager\r\n```\r\n",
        "\ufeffvllm serve lab/target --max-model-len 8000 --enforce-eager # it's slow".encode("utf-16-le"),
    ],
)
def test_every_spelling_gives_the_same_manifest(line):
    assert imported(line).manifest == imported("vllm serve lab/target --max-model-len 8000 --enforce-eager").manifest


@pytest.mark.parametrize(
    ("line", "length"),
    [
        ("vllm serve lab/target --max-model-len 1M", 2**20),
        ("vllm serve lab/target --max-model-len 25.6k", 25_600),
        ("sglang serve --model-path lab/target --context-length 1M", 10**6),
        ("sglang serve --model-path lab/target --context-length 32Ki", 2**15),
    ],
)
def test_a_count_has_the_units_of_its_engine(line, length):
    assert imported(line).engine["maxModelLen"] == length


@pytest.mark.parametrize(
    ("arguments", "speculation", "drafter"),
    [
        ("", {"method": "none"}, None),
        (
            "--speculative-config.method dflash --speculative-config.model=lab/drafter -sc.revision 1234e56a",
            {"method": "dflash"},
            DRAFTER | {"revision": "1234e56a"},
        ),
        (
            "--spec-method eagle3 --spec-model lab/drafter --spec-tokens 2",
            {"method": "eagle3", "numSpeculativeTokens": 2},
            DRAFTER,
        ),
        (
            "--speculative-model lab/EAGLE3-8B --num-speculative-tokens 5 -spec-draft-tp 1 --use-v2-block-manager",
            {"method": "eagle3", "numSpeculativeTokens": 5, "extraOptions": {"draft_tensor_parallel_size": 1}},
            {"uri": "hf://lab/EAGLE3-8B"},
        ),
        (
            "--speculative-model '[ngram]' --ngram-prompt-lookup-max 3",
            {"method": "ngram", "extraOptions": {"prompt_lookup_min": 3, "prompt_lookup_max": 3}},
            None,
        ),
        (
            "--spec-method ngram",
            {"method": "ngram", "extraOptions": {"prompt_lookup_min": 5, "prompt_lookup_max": 5}},
            None,
        ),
        ("--spec-method qwen3_next_mtp --spec-tokens 1", {"method": "mtp", "numSpeculativeTokens": 1}, None),
        (
            """-sc '{"method": "mtp", "num_speculative_tokens_per_batch_size": [[1, 4, 3], [5, 64, 0]]}'""",
            {"method": "mtp", "tokensByConcurrency": [{"upTo": 4, "tokens": 3}, {"tokens": 0}]},
            None,
        ),
        (
            """-sc '{"method": "mtp", "num_speculative_tokens_per_batch_size": [[1, 4, 3], [9, 64, 0]]}'""",
            {"method": "mtp", "extraOptions": {"num_speculative_tokens_per_batch_size": [[1, 4, 3], [9, 64, 0]]}},
            None,
        ),
    ],
)
def test_vllms_ways_of_speculating(arguments, speculation, drafter):
    spec = imported(f"vllm serve lab/target {arguments}").spec
    assert (spec["speculation"], spec.get("drafter")) == (speculation, drafter)
    assert spec["engine"]["extraArgs"] == ["--dtype=auto"]


@pytest.mark.parametrize(
    ("arguments", "method", "tokens", "options"),
    [
        ("DFLASH --speculative-draft-model-path lab/drafter --speculative-num-draft-tokens 16", "dflash", 15, None),
        ("DFLASH --speculative-draft-model lab/drafter --speculative-dflash-block-size 8", "dflash", 7, None),
        ("DFLASH --speculative-draft-model lab/drafter --speculative-adaptive", "dflash", None, {"adaptive": True}),
        ("NEXTN --speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4", "mtp", 3, None),
        ("EAGLE --speculative-num-steps 2 --speculative-eagle-topk 1 --speculative-num-draft-tokens 9", "mtp", 2, None),
        ("NGRAM", "ngram", 11, {"ngram_max_bfs_breadth": 10}),
    ],
)
def test_sglangs_count_includes_the_targets_token(arguments, method, tokens, options):
    spec = imported(f"{SGLANG} --speculative-algorithm {arguments}").spec
    chosen = spec["speculation"]
    assert (chosen["method"], chosen.get("numSpeculativeTokens"), chosen.get("extraOptions")) == (
        method,
        tokens,
        options,
    )
    assert spec.get("drafter") == (DRAFTER if method == "dflash" else None)
    assert spec["engine"] == {"name": "sglang", "extraArgs": ["--dtype=auto"]}


def test_a_tree_of_drafts_becomes_a_chain_and_says_so():
    done = imported(
        f"{SGLANG} --speculative-algorithm EAGLE3 --speculative-draft-model-path lab/drafter"
        " --speculative-num-steps 5 --speculative-eagle-topk 8 --speculative-num-draft-tokens 32"
    )
    assert done.spec["speculation"] == {"method": "eagle3", "numSpeculativeTokens": 5}
    assert "a chain, not a tree" in done.err


TOKENS = "numSpeculativeTokens"
SGLANG_DRAFT = f"{SGLANG} --speculative-draft-model-path lab/d --speculative-algorithm"


@pytest.mark.parametrize(
    ("line", "speculation", "drafter"),
    [
        ("vllm serve lab/target --spec-method mtp --spec-model lab/d", {"method": "mtp"}, "hf://lab/d"),
        ("vllm serve lab/target --spec-method mtp --spec-model lab/target", {"method": "mtp"}, None),
        ("vllm serve lab/target --spec-method draft_model --spec-model lab/d", {"method": "draft_model"}, "hf://lab/d"),
        ("vllm serve lab/target --spec-model lab/d-DSpark", {"method": "dspark"}, "hf://lab/d-DSpark"),
        ("vllm serve lab/target --spec-method dspark", {"method": "dspark"}, None),
        ("vllm serve lab/target --spec-method suffix", {"method": "suffix"}, None),
        (f"{SGLANG_DRAFT} STANDALONE --speculative-num-steps 2", {"method": "draft_model", TOKENS: 2}, "hf://lab/d"),
        (f"{SGLANG_DRAFT} DSPARK --speculative-dspark-block-size 5", {"method": "dspark", TOKENS: 5}, "hf://lab/d"),
        (f"{SGLANG_DRAFT} NEXTN --speculative-num-steps 2", {"method": "mtp", TOKENS: 2}, "hf://lab/d"),
        # Only the drafter's files can tell these, so preflight does.
        ("vllm serve lab/target --spec-model lab/d --spec-tokens 2", {TOKENS: 2}, "hf://lab/d"),
        (f"{SGLANG_DRAFT} EAGLE --speculative-num-steps 2", {TOKENS: 2}, "hf://lab/d"),
    ],
)
def test_each_method_is_carried_over_with_its_drafter(line, speculation, drafter):
    spec = imported(line).spec
    assert (spec["speculation"], spec.get("drafter", {}).get("uri")) == (speculation, drafter)


@pytest.mark.parametrize(
    ("line", "method"),
    [
        ("vllm serve lab/target --spec-method medusa --spec-model lab/heads", "medusa"),
        (f"{SGLANG} --speculative-algorithm UNO", "uno"),
    ],
)
def test_a_method_that_the_operator_lacks_is_listed_and_the_target_still_serves(line, method):
    done = imported(line)
    assert (done.spec["speculation"], done.spec.get("drafter")) == ({"method": "none"}, None)
    assert f"lacks the method {method}," in done.err


@pytest.mark.parametrize(
    ("line", "count", "parallel_size"),
    [
        ("vllm serve lab/target", 1, None),
        ("vllm serve lab/target -tp 2 -pp 2 --data-parallel-size 2", 8, 2),
        (f"{SGLANG} --tp 4 --dp 2", 8, 4),
        (f"{SGLANG} --tp 4 --dp 4 --enable-dp-attention", 4, None),
        (f"docker run --gpus '\"device=0,2\"' {IMAGE} lab/target", 2, 1),
        (f"docker run --gpus=all {IMAGE} lab/target -tp 4", 4, None),
        ("docker run vllm/vllm-openai-cpu:v0.35.0 lab/target", 0, None),
    ],
)
def test_the_sites_number_of_gpus_never_applies(line, count, parallel_size):
    done = imported(line)
    assert (done.spec["gpu"]["count"], done.engine.get("tensorParallelSize")) == (count, parallel_size)


def test_docker_run():
    done = imported(
        "export LEVEL=debug\n"
        "sudo docker run -it --rm --name My_LLM -e LEVEL -eA=1 --env=B=x=y -m 32g --cpus 8 -p8000:8000"
        " --ulimit memlock=-1"
        f" -v ~/hf:/root/.cache/huggingface -v /srv/t:/templates:ro --env-file .env {IMAGE} --model lab/target"
        " --chat-template /templates/chat.jinja"
    )
    assert done.manifest["metadata"] == {"name": "my-llm"}
    assert done.engine == {
        "name": "vllm",
        "image": IMAGE,
        "extraArgs": ["--chat-template=/templates/chat.jinja", "--dtype=auto"],
        "env": [{"name": "LEVEL", "value": "debug"}, {"name": "A", "value": "1"}, {"name": "B", "value": "x=y"}],
        "resources": {"limits": {"memory": "32Gi", "cpu": "8"}},
    }
    for left_out in ("--rm", "-p", "--ulimit", "--env-file", "/root/.cache/huggingface", "/templates was skipped"):
        assert left_out in done.err


@pytest.mark.parametrize("model", ["/data/qwen", "./qwen", "gs://bucket/qwen", "lab/qwen-GGUF:Q4_K_M"])
def test_a_model_that_the_operator_cannot_reach_keeps_its_name_for_clients(model):
    done = imported(f"vllm serve {model} --revision v2", "--name=chat")
    assert (done.spec["target"], done.spec["servedModelNames"]) == ({"uri": "pvc://chat-weights/target"}, [model])
    assert "--target hf://ORG/REPO" in done.err
    assert "The target's revision" in done.err
    spec = imported(f"vllm serve {model}", "--target=hf://lab/target").spec
    assert (spec["target"], spec["servedModelNames"]) == ({"uri": "hf://lab/target"}, [model])


def test_a_folder_leads_back_to_its_repo():
    commit = "0123456789" * 4
    snapshot = f"/cache/hub/models--lab--my-target/snapshots/{commit}"
    assert imported(f"vllm serve {snapshot}/").spec["target"] == {"uri": f"hf://lab/my-target@{commit}"}
    script = "hf download lab/target --local-dir /m --revision v2 && vllm serve /m"
    assert imported(script).spec["target"] == {"uri": "hf://lab/target@v2"}


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ("--ssl-certfile /c.pem", "end TLS at a gateway"),
        ("--nnodes 2", "must fit in one pod"),
        ("--disable-log-stats", "the guard reads"),
        ("--speculative-disable-by-batch-size 4", "--speculative-disable-by-batch-size: the operator owns"),
        ("--config serve.yaml", "serve.yaml (--config) were not read"),
        ("--max-model-len -1", "Set engine.maxModelLen"),
        ("--max-num-seqs 0", "maxNumSeqs was skipped"),
        ("--seed $SEED", "give --env SEED=VALUE"),
        ("--seed $(date +%s)", "import runs nothing"),
        ("$MORE", "give --env MORE=VALUE"),
        ("\n --seed 1", "line 2 of the script were skipped"),
        ("; pip install x", "pip on line 1"),
    ],
)
def test_what_cannot_be_carried_over_is_listed(arguments, note):
    done = imported(f"vllm serve lab/target {arguments}")
    assert done.engine == {"name": "vllm", "extraArgs": ["--dtype=auto"]}
    assert note in done.err


@pytest.mark.parametrize(
    ("arguments", "note"),
    [("--tokenizer lab/other", "runs offline"), ("--chat-template=./chat.jinja", "The pod has no ./chat.jinja")],
)
def test_an_argument_that_needs_files_is_kept_with_a_warning(arguments, note):
    done = imported(f"vllm serve lab/target {arguments} --dtype half")
    assert done.engine["extraArgs"] == [arguments.replace(" ", "="), "--dtype=half"]
    assert note in done.err


def test_values_stay_whole_and_with_their_flags():
    arguments = ["--disable-access-log-for-endpoints", "/metrics,/ping", "--x", "a --b", "--seed", "-1", "-q", "fp8"]
    done = imported(shlex.join(["vllm", "serve", "a/b", *arguments, "--sizes", "1", "2", "--dtype=half"]))
    joined = ["--disable-access-log-for-endpoints=/metrics,/ping", "--x=a --b", "--seed=-1"]
    assert done.engine["extraArgs"] == [*joined, "-q", "fp8", "--sizes", "1", "2", "--dtype=half"]
    assert "The pod has no" not in done.err


def test_a_bare_name_in_a_mounted_working_folder_is_no_repo():
    line = f"docker run --name chat -v /srv:/models -w /models {IMAGE}"
    assert imported(f"{line} qwen").spec["target"] == {"uri": "pvc://chat-weights/target"}
    assert imported(f"{line} lab/qwen").spec["target"] == {"uri": "hf://lab/qwen"}


def test_a_tool_parser_without_automatic_choice_stays_an_argument():
    assert "--tool-call-parser=hermes" in imported("vllm serve a/b --tool-call-parser hermes").engine["extraArgs"]
    assert imported(f"{SGLANG} --tool-call-parser qwen").engine["toolCallParser"] == "qwen"


def test_a_small_batch_caps_the_requests_as_it_does_in_the_engine():
    assert imported("vllm serve lab/target --max-num-batched-tokens 128").engine["maxNumSeqs"] == 128


def test_text_that_kubectl_would_read_as_a_number_or_a_boolean_is_quoted():
    out = imported("A=y B=089 vllm serve lab/target --revision 1234e56").out
    assert all(text in out for text in ("value: 'y'", "value: '089'", "revision: '1234e56'"))


def test_json_is_one_manifest_or_a_list():
    one, two = "vllm serve a/b", "vllm serve a/b & vllm serve c/b --port 8001"
    assert json.loads(imported(one, "-o", "json").out) == imported(one).manifest
    listed = json.loads(imported(two, "-o", "json").out)
    assert (listed["kind"], [each["metadata"]["name"] for each in listed["items"]]) == ("List", ["b", "b-2"])


def test_control_codes_reach_no_terminal():
    done = imported("docker run -v 'a:/\x1b[2J' --x\x1b[2J=1 vllm/vllm-openai a/b --y '\x1b[2J'")
    assert "--y=\x1b[2J" in done.engine["extraArgs"]
    assert "\x1b" not in done.out + done.err


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", (), "starts no engine"),
        ("echo vllm serve a/b\npkill -f vllm serve", (), "starts no engine"),
        (b"\xff\xd8\xff\xe0\x80", (), "save it as UTF-8"),
        ("vllm serve --port 1", (), "names no model"),
        ("vllm serve $MODEL", (), "give --env MODEL=VALUE"),
        ("\nvllm serve a/b --x 'y", (), "the ' on line 2"),
        ("vllm serve a/b \u2013port 1", (), "line 1 has a curly quote or a long dash"),
        ('vllm serve a/b -sc {"method":"mtp"}', (), "put it in single quotes"),
        ("vllm serve a/b -tp two", (), "--tensor-parallel-size is not a number"),
        ("vllm serve a/b --spec-method dflash", (), "names no drafter"),
        ("vllm serve a/b", ("--drafter=a/c",), "no drafter for --drafter"),
        ("vllm serve a/b", ("--target=/data",), "--target is not a model's address"),
        ("vllm serve a/b", ("--name=My_Model",), "--name takes"),
        ("vllm serve a/b", ("--env=HOME",), "write --env NAME=VALUE"),
        ("A=x\n" + "A=$A$A\n" * 40 + "vllm serve a/b", (), "over the limit"),
        ("\n" * 300_000 + " " * 300_000, (), "over the limit"),
        ("vllm serve " + "$(" * 2000, (), "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_cause(text, arguments, message):
    assert message in imported(text, *arguments).error
