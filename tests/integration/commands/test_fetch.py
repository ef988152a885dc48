import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request

import pytest

from dflash_operator.api.reports import JobMessage
from dflash_operator.cli import fetch_progress
from dflash_operator.cli.main import main
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.layout import model_folder
from dflash_operator.models.limits import MIB
from testbed.standins.repos import write_drafter, write_target
from tests.unit.models.support import contents, hub_in_use

BIG = "extra.bin"


@pytest.fixture
def hub(monkeypatch):
    with hub_in_use(monkeypatch) as hub:
        yield hub


@pytest.fixture
def target(tmp_path):
    folder = write_target(tmp_path / "target")
    (folder / BIG).write_bytes(os.urandom(MIB) * 9)
    return folder


@pytest.fixture
def commit(hub, target):
    return hub.publish("lab/target", target)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def job(tmp_path):
    def job(*arguments):
        log = tmp_path / "termination-log"
        status = main(["fetch", f"--claims-dir={tmp_path}", f"--termination-log={log}", *arguments])
        return status, JobMessage.model_validate_json(log.read_bytes())

    return job


def command(store, *arguments):
    return [sys.executable, "-m", "dflash_operator", "fetch", f"--store={store}", "--target=lab/target", *arguments]


@contextlib.contextmanager
def held_halfway(hub, store, *arguments):
    """A fetch in its own process, which has been sent 4 MiB of the big file and waits for more."""
    reached, released = threading.Event(), threading.Event()

    def hold(path, offset, chunk):
        if path == BIG and offset == 4 * MIB:
            reached.set()
            released.wait(60)
        return chunk

    hub.tamper = hold
    with subprocess.Popen(command(store, *arguments), stderr=subprocess.DEVNULL) as process:
        try:
            assert reached.wait(60)
            yield process, released
        finally:
            process.kill()
            released.set()
            hub.tamper = None


def eventually(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never came to be")


def test_the_job_makes_the_folders_that_the_engine_is_given(job, hub, store, commit, target, tmp_path, capsys):
    drafter = hub.publish("lab/drafter", write_drafter(tmp_path / "drafter"))
    status, message = job(
        *(f"--store={store}", "--target=hf://lab/target", f"--target-commit={commit}", "--drafter=hf://lab/drafter"),
        *(f"--drafter-commit={drafter}", '--config-overrides={"block_size":4}', "--prune", "--user=a/b", "-o", "json"),
    )
    assert (status, message.fetch.verified) == (0, True)
    assert json.loads(capsys.readouterr().out) == {
        "verified": True,
        "target": str(store / model_folder(commit)),
        "drafter": str(store / model_folder(drafter, {"block_size": 4})),
    }
    assert contents(store / model_folder(commit)) == contents(target)


def test_a_source_without_hashes_is_said_to_be_so(job, hub, store, commit, capsys):
    hub.no_hashes = True
    assert job(f"--store={store}", "--target=lab/target")[1].fetch.verified is False
    assert "gave no hashes" in capsys.readouterr().out


def test_a_target_on_a_claim_is_verified_and_not_copied(job, store, target):
    arguments = ("--target=pvc://target", f"--target-commit={FolderSource(target).commit}")
    assert job(*arguments)[0] == job(*arguments, f"--store={store}")[0] == 0
    assert not list(store.rglob(BIG))
    write_target(target, num_hidden_layers=9)
    status, message = job(*arguments)
    assert (status, message.fault.reason) == (3, "SourceChanged")


@pytest.mark.parametrize("arguments", [[], ["--target=lab/target"], ["--target=pvc://a", '--config-overrides={"a":1}']])
def test_wrong_usage(job, arguments):
    status, message = job(*arguments)
    assert (status, message.fault.reason) == (2, "WrongUsage")


@pytest.mark.parametrize("argument", ["--keep=../x", "--target-commit=../x", "--config-overrides=[]"])
def test_an_argument_cannot_name_a_path_outside_the_store(argument, store):
    with pytest.raises(SystemExit, match="2"):
        main(["fetch", f"--store={store}", "--target=lab/target", argument])


def test_after_a_kill_nothing_looks_complete_and_the_next_fetch_goes_on(job, hub, store, commit, target):
    partial = store / "v1" / "partial" / commit / BIG
    with held_halfway(hub, store):
        eventually(lambda: partial.exists() and partial.stat().st_size >= 3 * MIB)
    assert not (store / model_folder(commit)).exists()
    left, starts = partial.stat().st_size, []
    hub.tamper = lambda path, offset, chunk: (path == BIG and starts.append(offset)) or chunk
    assert job(f"--store={store}", "--target=lab/target")[0] == 0
    assert min(starts) == left
    assert contents(store / model_folder(commit)) == contents(target)


def test_progress_is_served_and_sigterm_ends_it(hub, store, commit, target):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def progress():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/progress", timeout=10) as reply:
            return json.load(reply)

    with held_halfway(hub, store, f"--progress-port={port}") as (process, released):
        eventually(lambda: progress()["fetchedBytes"] >= 4 * MIB)
        assert progress()["fetchedBytes"] < progress()["totalBytes"] == sum(map(len, contents(target).values()))
        process.terminate()
        released.set()
        assert process.wait(60) == 128 + signal.SIGTERM


def test_progress_is_logged_and_a_taken_port_is_only_a_warning(job, hub, store, commit, monkeypatch, caplog):
    monkeypatch.setattr(fetch_progress, "LOG_SECONDS", 0.01)
    hub.tamper = lambda path, offset, chunk: eventually(lambda: " of 9.1 MiB" in caplog.text) or chunk
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert job(f"--store={store}", "--target=lab/target", f"--progress-port={taken.getsockname()[1]}")[0] == 0
    assert "cannot serve progress" in caplog.text


def test_a_disk_that_fills_up_halfway_is_no_space(store, commit):
    done = subprocess.run(
        command(store, "-o", "json"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB)),
        capture_output=True,
        timeout=60,
    )
    assert (done.returncode, json.loads(done.stdout)["fault"]["reason"]) == (3, "NoSpace")
    assert not (store / model_folder(commit)).exists()


@pytest.mark.parametrize(
    "damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"cut")], ids=["missing", "truncated"]
)
def test_verifying_needs_no_hub_and_names_a_damaged_file_which_a_fetch_repairs(hub, commit, target, store, job, damage):
    arguments, file = (f"--store={store}", "--target=lab/target", f"--target-commit={commit}"), model_folder(commit)
    assert job(*arguments, "--verify-only")[1].fault.reason == "StoreDamaged"
    job(*arguments)
    hub.fail_with = 503
    assert job(*arguments, "--verify-only")[0] == 0

    (store / file / BIG).chmod(0o644)
    damage(store / file / BIG)
    status, message = job(*arguments, "--verify-only")
    assert (status, message.fault.reason, BIG in message.fault.message) == (3, "StoreDamaged", True)

    hub.fail_with = None
    assert job(*arguments)[0] == job(*arguments, "--verify-only")[0] == 0
    assert (store / file / BIG).read_bytes() == (target / BIG).read_bytes()
