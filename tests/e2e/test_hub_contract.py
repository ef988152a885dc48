"""The stand-in hub answers as huggingface.co does, for a real model's small files. No weights are downloaded."""

import json
import os
import subprocess
import sys

import pytest
from huggingface_hub import HfApi, errors, get_hf_file_metadata, get_session, hf_hub_url

from testbed.standins.hub import Hub

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_FILES = ("config.json", "generation_config.json", "tokenizer_config.json")
WEIGHTS = "model.safetensors"

# Runs check, and then prints how many bytes came over HTTP.
COUNTING_CHECK = """
import sys
from huggingface_hub import get_session
from dflash_operator.cli.main import main
responses = []
get_session().event_hooks["response"].append(responses.append)
status = main(sys.argv[1:])
print(sum(response.num_bytes_downloaded for response in responses), file=sys.stderr)
sys.exit(status)
"""


@pytest.fixture(scope="module")
def real():
    return HfApi()


@pytest.fixture(scope="module")
def standin(real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repo")
    for name in SMALL_FILES:
        (folder / name).write_bytes(get(real, name).content)
    (folder / WEIGHTS).write_bytes(get(real, WEIGHTS, Range="bytes=0-1023").content)
    with Hub() as hub:
        hub.publish(REPO, folder)
        yield HfApi(endpoint=hub.url, token=False)


def url_of(api, name, revision=None):
    return hf_hub_url(REPO, name, revision=revision, endpoint=api.endpoint)


def get(api, name, **headers):
    with get_session().stream("GET", url_of(api, name), headers=headers, timeout=300) as response:
        if "Range" in headers and response.status_code == 200:
            pytest.skip("this endpoint ignores Range, and would send all the weights")
        response.raise_for_status().read()
    return response


def listing(api):
    return {entry.path: entry for entry in api.list_repo_tree(REPO, revision=api.model_info(REPO).sha)}


def test_both_list_and_describe_small_files_alike(real, standin):
    def described(api):
        entries, commit = listing(api), api.model_info(REPO, revision="main").sha
        for name in SMALL_FILES:
            entry, head = entries[name], get_hf_file_metadata(url_of(api, name), endpoint=api.endpoint)
            # The operator asks by commit. On a mirror, a branch's files can name another commit than its listing.
            pinned = get_hf_file_metadata(url_of(api, name, commit), endpoint=api.endpoint)
            yield entry.size, entry.blob_id, entry.lfs, head.size, head.etag, pinned.commit_hash == commit

    assert list(described(standin)) == list(described(real))


def test_both_give_the_sha256_of_weights_and_a_part_of_them(real, standin):
    for api in (real, standin):
        entry, head = listing(api)[WEIGHTS], get_hf_file_metadata(url_of(api, WEIGHTS), endpoint=api.endpoint)
        assert (len(entry.lfs.sha256), entry.lfs.sha256, entry.lfs.size) == (64, head.etag, head.size)
        assert entry.blob_id != entry.lfs.sha256
        part = get(api, WEIGHTS, Range="bytes=8-9")
        assert (part.status_code, part.headers["content-range"], part.content) == (
            206,
            f"bytes 8-9/{entry.size}",
            b'{"',
        )


def test_both_answer_404_for_a_missing_revision_or_file(real, standin):
    for api in (real, standin):
        with pytest.raises(errors.HfHubHTTPError) as revision:
            api.model_info(REPO, revision="no-such-branch")
        with pytest.raises(errors.HfHubHTTPError) as file:
            get_hf_file_metadata(url_of(api, "no-such-file"), endpoint=api.endpoint)
        assert revision.value.response.status_code == file.value.response.status_code == 404


def test_the_real_model_passes_check_without_its_weights_being_downloaded(real, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", COUNTING_CHECK, "check", f"--target={REPO}", "-o", "json"],
        env=os.environ | {"HF_HUB_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["target"]["commit"] == real.model_info(REPO).sha
    assert [finding for finding in report["findings"] if finding["severity"] != "info"] == []
    assert 0 < int(done.stderr.split()[-1]) < listing(real)[WEIGHTS].size / 50
    assert not list(tmp_path.iterdir())
