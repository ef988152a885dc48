import pytest

from dflash_operator.cli.main import main
from dflash_operator.models import compile_cache
from dflash_operator.models.layout import compile_cache_folder


@pytest.fixture
def fetch(tmp_path, target):
    def fetch(user, *keys, prune=True):
        options = [f"--user={user}", *(f"--compile-cache={key}" for key in keys), *["--prune"] * prune]
        assert main(["fetch", f"--store={tmp_path / 'store'}", f"--target={target}", *options]) == 0
        return tmp_path / "store" / compile_cache_folder(user)

    return fetch


def compiled(folder, *keys, size=10):
    for key in keys:
        (folder / key / "vllm").mkdir(parents=True)
        (folder / key / "vllm" / "graph").write_bytes(b"0" * size)
    return folder


def keys_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_fetch_keeps_the_named_caches_and_those_of_other_users(fetch):
    mine, theirs = compiled(fetch("ml/a", "old"), "old", "new"), compiled(fetch("ml/b", "old"), "old")
    assert mine.stat().st_mode & 0o777 == 0o775
    fetch("ml/a", "new", prune=False)
    assert keys_in(mine) == ["new", "old"]
    fetch("ml/a", "new")
    assert (keys_in(mine), keys_in(theirs)) == (["new"], ["old"])


def test_the_caches_of_a_user_without_a_record_go(fetch, tmp_path):
    theirs = compiled(fetch("ml/b", "key"), "key")
    (tmp_path / "store" / "v1" / "users" / "ml%2Fb.keep").unlink()
    fetch("ml/a", "key")
    assert not theirs.exists()


def test_past_the_limit_the_folder_is_emptied_but_stays_for_the_pods_that_mount_it(fetch, monkeypatch):
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 10_000)
    folder = compiled(fetch("ml/a", "key"), "key", size=20_000)
    assert keys_in(fetch("ml/a", "key")) == []
    assert folder.is_dir()
