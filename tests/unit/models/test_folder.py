import os
import shutil

import pytest

from dflash_operator.api.uri import ClaimFolder, HubRepo
from dflash_operator.models import source
from dflash_operator.models.addresses import open_source, parse_address
from dflash_operator.models.faults import FaultError
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.source import RepoFile, index_files


def reason_of(call, *arguments, **keywords):
    with pytest.raises(FaultError) as caught:
        call(*arguments, **keywords)
    return caught.value.fault.reason


def test_a_fingerprint_never_changes_between_releases(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(bytes(range(251)) * 9000)
    assert FolderSource(tmp_path).commit == "bf4c7d5da74f2240bbd7433d404cdcc27dc6483d"


def test_a_fingerprint_survives_a_copy_and_what_tools_leave_around(drafter, tmp_path):
    copy = shutil.copytree(drafter, tmp_path / "copy", copy_function=shutil.copyfile)
    for litter in (".git/HEAD", ".cache/huggingface/x", "._model.safetensors", "__pycache__/x.pyc", "lost+found/1"):
        (copy / litter).parent.mkdir(parents=True, exist_ok=True)
        (copy / litter).write_text("litter")
    os.mkfifo(copy / "pipe.safetensors")
    assert FolderSource(copy).commit == FolderSource(drafter).commit


def test_retrained_weights_of_the_same_size_change_the_fingerprint(tmp_path):
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(bytes(4 * 2**20))
    before = FolderSource(tmp_path).commit
    weights.write_bytes(bytes(2**20) + b"\1" * 2**17 + bytes(3 * 2**20 - 2**17))
    assert reason_of(open_source, tmp_path, before) == "SourceChanged"


def test_a_hub_cache_folder_stands_for_the_snapshot_that_main_names(drafter, tmp_path):
    cache = tmp_path / "models--lab--drafter"
    blobs = shutil.copytree(drafter, cache / "blobs")
    for commit in ("a" * 40, "b" * 40):
        (cache / "snapshots" / commit).mkdir(parents=True)
    assert reason_of(open_source, cache) == "RevisionNotFound"
    for blob in blobs.iterdir():
        (cache / "snapshots" / ("b" * 40) / blob.name).symlink_to(f"../../blobs/{blob.name}")
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text("b" * 40 + "\n")
    found = open_source(cache)
    assert (found.commit, found.repo_id) == (FolderSource(drafter).commit, "lab/drafter")


def test_a_link_out_of_a_claim_is_not_followed(drafter, tmp_path):
    (tmp_path / "secret").write_text("not of the model")
    (drafter / "outside").symlink_to(tmp_path / "secret")
    (drafter / "inside").symlink_to("config.json")
    (drafter / "loop").symlink_to("loop")
    (drafter / "up").symlink_to(tmp_path)
    found = open_source(ClaimFolder("drafter", ""), claims_dir=tmp_path)
    assert sorted(found.broken_links) == ["loop", "outside", "up"]
    assert "inside" in found.files
    assert reason_of(open_source, ClaimFolder("drafter", "up"), claims_dir=tmp_path) == "FolderNotFound"


def test_what_is_no_folder(drafter):
    assert reason_of(open_source, drafter / "missing") == "FolderNotFound"
    assert reason_of(open_source, drafter / "config.json") == "FolderNotFound"
    assert reason_of(open_source, ClaimFolder("claim", "x")) == "ClaimNotMounted"


def test_a_folder_wins_over_a_repo_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_address("lab/model") == HubRepo("lab/model")
    (tmp_path / "lab" / "model").mkdir(parents=True)
    assert parse_address("lab/model").samefile(tmp_path / "lab" / "model")
    assert parse_address("hf://lab/model") == HubRepo("lab/model")
    assert reason_of(parse_address, "gs://bucket/model") == "BadAddress"


@pytest.mark.parametrize("path", ["../x", "a/../../x", "/etc/x", "", ".", "a//b", "a\\b", "a\0", "\udcff", "x" * 256])
def test_a_listed_name_cannot_leave_its_folder(path):
    assert reason_of(index_files, "repo", [RepoFile(path, 1)]) == "UnsafeListing"


def test_a_name_cannot_be_both_file_and_folder():
    assert reason_of(index_files, "repo", [RepoFile("a", 1), RepoFile("a/b", 1)]) == "UnsafeListing"


def test_a_listing_is_not_read_past_the_limit(monkeypatch):
    monkeypatch.setattr(source, "MAX_FILES", 10)
    listing = (RepoFile(str(number), 1) for number in range(100))
    assert reason_of(index_files, "repo", listing) == "TooManyFiles"
    assert len(list(listing)) == 89
