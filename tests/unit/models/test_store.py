import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from dflash_operator.api.uri import ClaimFolder, HubRepo
from dflash_operator.models.faults import FaultError
from dflash_operator.models.fetching import Retention, Wanted, fetch
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.layout import model_folder
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.store import Store
from testbed.standins.repos import write_drafter
from tests.unit.models.support import contents

REPO = HubRepo("lab/drafter")
WEIGHTS = "model.safetensors"
OVERRIDES = {"block_size": 4, "dflash_config": {"mask_token_id": None}}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def get(root, tmp_path):
    def get(commit=None, overrides=None, *, address=REPO, user="me", keep=(), prune=False, progress=None):
        wanted, retention = Wanted(address, commit, overrides), Retention(user, frozenset(keep), prune)
        return fetch(Store(root), [wanted], retention, progress or TransferProgress(), claims_dir=tmp_path)[0]

    return get


@pytest.fixture
def commit(hub, drafter):
    (drafter / "notes").mkdir()
    (drafter / "notes" / "a b#c?.txt").write_text("an odd name")
    (drafter / "empty").touch()
    return hub.publish(REPO.repo_id, drafter)


@pytest.fixture
def publish_another(hub, tmp_path):
    return lambda number: hub.publish(REPO.repo_id, write_drafter(tmp_path / str(number), step=number))


def published(root):
    return {path.relative_to(root) for part in ("repos", "views") for path in (root / "v1" / part).iterdir()}


def reason_of(call, *arguments, **keywords):
    with pytest.raises(FaultError) as caught:
        call(*arguments, **keywords)
    return caught.value.fault.reason


def cut_weights_at(limit):
    return lambda path, offset, chunk: chunk[: max(0, limit - offset)] if path == WEIGHTS else chunk


def test_a_whole_repo_is_fetched_by_commit(get, root, commit, drafter):
    progress = TransferProgress()
    fetched = get(progress=progress)
    assert (fetched.folder, fetched.verified) == (root / model_folder(commit), True)
    assert contents(fetched.folder) == contents(drafter)
    assert progress.fetched_bytes == progress.total_bytes == sum(map(len, contents(drafter).values()))


@pytest.mark.parametrize(
    ("quirks", "verified"),
    [
        (["sparse_listing"], True),
        (["no_tree", "ignore_range"], True),
        (["no_hashes"], False),
        (["sparse_listing", "no_hashes", "no_lengths"], False),
    ],
    ids=str,
)
def test_from_a_mirror(get, hub, commit, drafter, quirks, verified):
    vars(hub).update(dict.fromkeys(quirks, True))
    cold, warm = get(), get(commit)
    assert (contents(cold.folder), cold.verified, warm) == (contents(drafter), verified, cold)


def test_a_warm_start_needs_no_hub(get, hub, commit):
    cold = get(commit, OVERRIDES)
    hub.requests.clear()
    assert (get(commit, OVERRIDES), hub.requests) == (cold, [])


def test_a_view_has_the_merged_config_and_survives_a_move(get, root, commit, drafter, tmp_path):
    get(commit, OVERRIDES)
    moved = root.rename(tmp_path / "mounted-elsewhere")
    view = moved / model_folder(commit, OVERRIDES)
    config = json.loads((view / "config.json").read_text())
    assert (config["block_size"], config["dflash_config"]) == (4, {"target_layer_ids": [1, 3, 5]})
    assert (view / WEIGHTS).read_bytes() == (drafter / WEIGHTS).read_bytes()
    assert contents(moved / model_folder(commit)) == contents(drafter)


def test_overrides_stand_in_for_a_missing_config(get, hub, drafter):
    (drafter / "config.json").unlink()
    view = get(hub.publish(REPO.repo_id, drafter), {"block_size": 4}).folder
    assert json.loads((view / "config.json").read_text()) == {"block_size": 4}


def test_another_user_can_read_it_whatever_the_umask(get, root, commit):
    earlier = os.umask(0o077)
    try:
        view = get(commit, OVERRIDES).folder
    finally:
        os.umask(earlier)
    repo = root / model_folder(commit)
    for path in (root, root / "v1", repo.parent, view.parent, repo, view, *repo.rglob("*"), *view.iterdir()):
        needed = 0o005 if path.is_dir() else 0o004
        assert path.stat().st_mode & needed == needed, path


@pytest.mark.parametrize("ignore_range", [False, True])
def test_a_broken_download_publishes_nothing_and_is_resumed(get, hub, root, commit, drafter, ignore_range):
    hub.tamper = cut_weights_at(10_000)
    assert reason_of(get) == "HubUnavailable"
    assert not published(root)
    starts = []
    hub.tamper = lambda path, offset, chunk: (path == WEIGHTS and starts.append(offset)) or chunk
    hub.ignore_range = ignore_range
    assert contents(get().folder) == contents(drafter)
    assert starts == [0 if ignore_range else 10_000]


def test_a_connection_that_keeps_breaking_but_moves_on_gets_there(get, hub, commit, drafter):
    hub.tamper = lambda path, offset, chunk: chunk[:1000]
    assert contents(get().folder) == contents(drafter)


def test_a_file_too_large_for_one_response_comes_in_parts(get, hub, commit, drafter, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.MAX_HTTP_DOWNLOAD_SIZE", 4000)
    sizes = []
    hub.tamper = lambda path, offset, chunk: sizes.append(len(chunk)) or chunk
    assert contents(get().folder) == contents(drafter)
    assert max(sizes) == 4000


def test_a_bad_start_that_an_earlier_run_left_is_thrown_away(get, root, commit, drafter):
    partial = Store(root).partial_folder(commit)
    partial.mkdir(parents=True)
    (partial / WEIGHTS).write_bytes(bytes(5000))
    (partial / "config.json").write_bytes(bytes(50_000))
    (partial / "stray").touch()
    progress = TransferProgress()
    assert contents(get(progress=progress).folder) == contents(drafter)
    assert progress.fetched_bytes == progress.total_bytes


@pytest.mark.parametrize("spoilt", [WEIGHTS, "config.json"])
def test_a_corrupt_download_is_not_published_and_harms_nothing(
    get, hub, root, commit, drafter, publish_another, spoilt
):
    good = get()
    publish_another(1)
    hub.tamper = lambda path, offset, chunk: chunk[::-1] if path == spoilt else chunk
    assert reason_of(get) == "HashMismatch"
    assert published(root) == {model_folder(commit)}
    assert contents(good.folder) == contents(drafter)


def test_weights_that_are_cut_short_are_noticed_even_with_no_size_or_hash(get, hub, root, commit):
    hub.sparse_listing = hub.no_hashes = hub.no_lengths = True
    hub.tamper = cut_weights_at(10_000)
    assert reason_of(get) == "HashMismatch"
    assert not published(root)


def test_a_listing_cannot_write_outside(get, hub, commit, tmp_path):
    files = hub.repos[REPO.repo_id].commits[commit]
    files["../../../../escaped"] = files["config.json"]
    assert reason_of(get) == "UnsafeListing"
    assert not list(tmp_path.rglob("escaped"))


def test_a_repo_that_lost_a_file_is_repaired_with_that_file_alone(get, hub, commit, drafter):
    (get().folder / "config.json").unlink()
    hub.bytes_sent = 0
    assert contents(get(commit).folder) == contents(drafter)
    assert hub.bytes_sent == (drafter / "config.json").stat().st_size


def test_a_commit_that_changes_one_file_downloads_that_file_alone(get, hub, commit, drafter):
    get()
    (drafter / "README.md").write_text("news")
    hub.publish(REPO.repo_id, drafter)
    hub.bytes_sent = 0
    assert contents(get(prune=True).folder) == contents(drafter)
    assert hub.bytes_sent == len("news")


def test_two_fetches_at_once_download_once(get, hub, commit, drafter):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(get, [commit, commit])
    assert first == second
    assert contents(first.folder) == contents(drafter)
    assert hub.bytes_sent == sum(map(len, contents(drafter).values()))


def test_space_is_checked_before_anything_is_downloaded(get, hub, root, commit, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert (reason_of(get), hub.bytes_sent, published(root)) == ("NoSpace", 0, set())


def test_pruning_keeps_what_is_named_and_the_repo_under_a_view(get, root, publish_another):
    kept, viewed, dropped, unfinished, new = map(publish_another, range(5))
    for commit, overrides in ((kept, None), (kept, OVERRIDES), (viewed, OVERRIDES), (dropped, OVERRIDES)):
        get(commit, overrides)
    Store(root).partial_folder(unfinished).mkdir()
    keep = {model_folder(kept), model_folder(viewed, OVERRIDES)}
    get(new, keep=keep, prune=True)
    assert published(root) == keep | {model_folder(viewed), model_folder(new)}
    assert not [path for path in root.rglob("*") if dropped in path.name or unfinished in path.name]


@pytest.mark.parametrize("other", ["team/other", "n" * 63 + "/" + "x" * 253])
def test_one_user_s_pruning_spares_another_s_models(get, root, publish_another, other):
    theirs, mine, newer = map(publish_another, range(3))
    get(theirs, user=other, prune=True)
    get(mine, prune=True)
    get(newer, prune=True)
    assert published(root) == {model_folder(theirs), model_folder(newer)}
    get(newer, user=other, prune=True)
    assert published(root) == {model_folder(newer)}


def test_a_drafter_on_a_claim_is_copied_in_and_outlives_its_source(get, drafter):
    address, fingerprint, before = ClaimFolder("drafter", ""), FolderSource(drafter).commit, contents(drafter)
    copy = get(fingerprint, address=address)
    write_drafter(drafter, step=2)
    assert get(fingerprint, address=address) == copy
    assert contents(copy.folder) == before


def test_a_drafter_that_changed_since_its_check_is_refused(get, root, drafter):
    fingerprint = FolderSource(drafter).commit
    write_drafter(drafter, step=2)
    assert reason_of(get, fingerprint, address=drafter) == "SourceChanged"
    assert not published(root)


def test_a_drafter_that_is_written_to_during_the_copy_is_refused(get, root, drafter):
    class Trainer(TransferProgress):
        def advance(self, size):
            os.utime(drafter / WEIGHTS, ns=(1, 1))

    assert reason_of(get, address=drafter, progress=Trainer()) == "SourceChanged"
    assert not published(root)


def test_a_store_that_is_no_folder(get, root, commit):
    root.touch()
    assert reason_of(get) == "StoreUnwritable"
