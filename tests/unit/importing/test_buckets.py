"""An engine that reads its model from a bucket, or from a folder that an earlier step fills from one."""

import json

import pytest

from tests.unit.importing.support import deployment, from_secret, imported, mounting, variables

STREAMED = ("s3://models/qwen", "--load-format=runai_streamer", '--model-loader-extra-config={"concurrency": 16}')
KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def test_a_streamed_model_keeps_its_name_and_its_secret_which_the_engine_loses():
    config = json.dumps({"method": "dflash", "model": "s3://models/drafter/", "num_speculative_tokens": 15})
    env = [*(from_secret(key, "s3", key) for key in KEYS), *variables(RUNAI_STREAMER_MEMORY_LIMIT="5368709120")]
    done = imported(deployment(*STREAMED, f"--speculative-config={config}", env=env))
    assert done.spec["target"] == {"uri": "s3://models/qwen", "secretRef": {"name": "s3"}}
    assert done.spec["drafter"] == {"uri": "s3://models/drafter/", "secretRef": {"name": "s3"}}
    assert done.spec["servedModelNames"] == ["s3://models/qwen"]
    assert (done.engine.get("env"), done.engine["extraArgs"]) == (None, ["--dtype=auto"])
    assert "--load-format" in done.err


def test_plain_variables_go_to_a_new_secret_and_only_the_settings_are_printed():
    keys = "AWS_ACCESS_KEY_ID=reader-1 AWS_SECRET_ACCESS_KEY=correct/horse"
    command = f"{keys} RUNAI_STREAMER_S3_ENDPOINT=http://127.0.0.1:9000 vllm serve s3://models/qwen"
    done = imported(f"{command} --load-format runai_streamer")
    assert done.spec["target"]["secretRef"] == {"name": "qwen-bucket"}
    assert "--from-literal=AWS_ENDPOINT_URL=http://127.0.0.1:9000" in done.err.replace("\n", " ")
    assert "reader-1" not in done.out + done.err
    assert "horse" not in done.out + done.err


@pytest.mark.parametrize("setting", ["AWS_ENDPOINT=http://127.0.0.1:9000", "S3_USER_VIRTUAL_BUCKET=true"])
def test_each_setting_that_a_fetch_reads_moves_to_the_secret(setting):
    done = imported(f"{setting} vllm serve s3://models/qwen")
    assert f"--from-literal={setting}" in done.err
    assert "env" not in done.engine


def test_a_service_accounts_role_needs_no_secret():
    done = imported(deployment(*STREAMED, pod={"serviceAccountName": "reader"}))
    assert (done.spec["target"], done.pod["serviceAccountName"]) == ({"uri": "s3://models/qwen"}, "reader")


def test_the_sharded_format_stays():
    done = imported("vllm serve s3://models/qwen --load-format runai_streamer_sharded")
    assert "--load-format=runai_streamer_sharded" in done.engine["extraArgs"]


@pytest.mark.parametrize(
    ("step", "uri"),
    [
        ("aws s3 sync s3://models/qwen /m --no-progress", "s3://models/qwen"),
        ("aws s3 cp --recursive s3://models/qwen/ /m/", "s3://models/qwen/"),
        ("oras pull localhost:5000/qwen:v1 -o /m", "oci://localhost:5000/qwen:v1"),
        ("aws s3 sync s3://models/qwen /m --exclude original", "pvc://m-weights/target"),
    ],
)
def test_a_folder_leads_back_to_its_bucket_or_registry(step, uri):
    assert imported(f"{step} && vllm serve /m").spec["target"] == {"uri": uri}


def test_kserves_storage_initializer_names_the_bucket():
    fields = mounting(models=("/mnt/models", {"emptyDir": {}}))
    fields["pod"]["initContainers"] = [{"name": "storage-initializer", "args": ["s3://models/qwen", "/mnt/models"]}]
    assert imported(deployment("/mnt/models", **fields)).spec["target"] == {"uri": "s3://models/qwen"}


@pytest.mark.parametrize("arguments", [(), ("--target=s3://key:hunter2@models/qwen",)])
def test_a_login_in_an_address_is_not_printed(arguments):
    done = imported("vllm serve s3://key:hunter2@models/qwen", *arguments)
    assert "hunter2" not in done.out + done.err
