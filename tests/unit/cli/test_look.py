import json
import os

import pytest

from dflash_operator.api.reports import JobMessage
from dflash_operator.cli.main import main
from dflash_operator.models import looking
from testbed.standins.repos import write_checkpoint, write_json, write_target
from tests.unit.models.support import hub_in_use
from tests.unit.preflight.pairs import Pair


@pytest.fixture
def hub(monkeypatch):
    with hub_in_use(monkeypatch) as hub:
        yield hub


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "drafter", 1)


@pytest.fixture(params=["hub", "claim"])
def address(request, hub, folder):
    """Gives the address at which the folder, as it is now, can be seen."""

    def published():
        hub.publish("lab/drafter", folder)
        return "lab/drafter" if request.param == "hub" else "pvc://drafter"

    return published


@pytest.fixture
def job(tmp_path):
    def job(*arguments):
        log = tmp_path / "termination-log"
        status = main([*arguments, f"--claims-dir={tmp_path}", f"--termination-log={log}"])
        return status, JobMessage.model_validate_json(log.read_bytes())

    return job


def test_only_files_that_an_engine_loads_are_content(job, address, folder):
    first = job("look", address())[1].look
    for name in ("README.md", "optimizer.pt", "training_args.bin", "val_metrics.json", "step-5/model.safetensors"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("news")
    status, message = job("look", address())
    assert (status, message.look.content) == (0, first.content)
    assert message.look.commit != first.commit

    contents = {first.content}
    for change in (
        lambda: write_checkpoint(folder, 2),
        lambda: write_json(folder / "config.json", {"block_size": 4}),
        lambda: (folder / "mask_embedding.pt").write_text("a tensor"),
    ):
        change()
        contents.add(job("look", address())[1].look.content)
    assert len(contents) == 4


def test_preflight_and_a_look_agree_on_the_content(job, address, tmp_path):
    checked = job("check", f"--target={write_target(tmp_path / 'target')}", f"--drafter={address()}")[1].check.drafter
    seen = job("look", address())[1].look
    assert (seen.commit, seen.content) == (checked.commit, checked.content)


def test_without_hashes_every_commit_is_new_content(job, hub, folder):
    hub.no_hashes, contents = True, set()
    for step in (1, 2):
        hub.publish("lab/drafter", write_checkpoint(folder, step))
        contents.add(job("look", "lab/drafter")[1].look.content)
    assert len(contents) == 2


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda pair: pair.put("drafter/model.safetensors", lambda data: data[:-9]), "model.safetensors is cut short"),
        (lambda pair: pair.put("drafter/model.safetensors", b""), "model.safetensors is empty"),
        (lambda pair: pair.put("drafter/model.safetensors", lambda data: bytes(len(data))), "it has no header"),
        (lambda pair: pair.put("drafter/config.json", lambda data: data[:40]), "config.json is"),
        (lambda pair: pair.remove("drafter/config.json"), "config.json is missing"),
        (lambda pair: pair.remove("drafter/model.safetensors").put("drafter/optimizer.pt", b"x"), "it has no weights"),
        (lambda pair: pair.sharded("drafter").remove("drafter/model-00003-of-00003.safetensors"), "00003.safetensors"),
        (
            lambda pair: pair.sharded("drafter").remove(
                "drafter/model.safetensors.index.json", "drafter/model-00002-of-00003.safetensors"
            ),
            "model-00002-of-00003.safetensors is missing",
        ),
    ],
)
def test_a_half_written_checkpoint_is_told_from_a_whole_one(job, address, tmp_path, damage, told):
    damage(Pair(tmp_path))
    status, message = job("look", address())
    assert status == 1
    assert told in message.look.unfinished


def test_a_link_to_the_best_checkpoint_is_followed(job, tmp_path):
    contents = []
    for step in "01":
        write_checkpoint(tmp_path / "run" / step, step)
        (tmp_path / "run" / "checkpoint_best").unlink(missing_ok=True)
        (tmp_path / "run" / "checkpoint_best").symlink_to(step)
        assert job("look", "pvc://run/checkpoint_best") == job("look", f"pvc://run/{step}")
        contents.append(job("look", "pvc://run/checkpoint_best")[1].look.content)
    assert contents[0] != contents[1]


def test_overrides_may_stand_in_for_the_config(job, address, folder):
    (folder / "config.json").unlink()
    assert job("look", address(), "--no-config")[0] == 0


def test_new_content_must_hold_still(job, address, folder, monkeypatch):
    monkeypatch.setattr(looking.time, "sleep", lambda _: (write_checkpoint(folder, 2), address()))
    assert job("look", address(), "--settle=60")[1].look.unfinished == "it is still being written"
    monkeypatch.setattr(looking.time, "sleep", lambda _: None)
    assert job("look", address(), "--settle=60")[0] == 0


def test_a_write_between_a_fingerprints_samples_is_noticed(job, folder, monkeypatch):
    monkeypatch.setattr(looking.time, "sleep", lambda _: os.utime(folder / "model.safetensors", (1, 1)))
    assert job("look", "pvc://drafter", "--settle=60")[0] == 1


def test_known_content_costs_two_requests_and_no_wait(job, hub, folder, monkeypatch):
    hub.publish("lab/drafter", folder)
    content = job("look", "lab/drafter")[1].look.content
    hub.requests.clear()
    monkeypatch.setattr(looking.time, "sleep", pytest.fail)
    assert job("look", "lab/drafter", "--settle=60", f"--known={content}")[0] == 0
    assert len(hub.requests) == 2


def test_a_source_that_cannot_be_read_is_a_fault(job, hub):
    hub.fail_with = 503
    assert [(s, m.fault.reason) for s, m in (job("look", "lab/drafter"), job("look", "pvc://gone"))] == [
        (3, "HubUnavailable"),
        (2, "FolderNotFound"),
    ]


def test_by_hand(folder, capsys):
    assert main(["look", str(folder), "-o", "json"]) == 0
    assert json.loads(capsys.readouterr().out).keys() == {"commit", "content"}
    with pytest.raises(SystemExit, match="2"):
        main(["look", str(folder), "--settle=-1"])
