"""What earlier releases stored opens whole, and asks for no change."""

import json
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dflash_operator.api import names
from dflash_operator.api.site import Site
from dflash_operator.cli.main import main
from dflash_operator.controller.cache import Cache
from dflash_operator.controller.observe.world import world_of
from dflash_operator.controller.snapshot import Details, Key
from dflash_operator.guard.watch import Reading
from dflash_operator.kube import kinds
from dflash_operator.manifests.engine import pod_template
from dflash_operator.rollout.model.revision import State
from dflash_operator.rollout.planner import plan
from dflash_operator.rollout.policy.fallbacks import fallback_chain
from tests.unit.models.support import contents, hub_in_use

RELEASED = Path(__file__).parents[1] / "released"
RESOURCES = sorted(RELEASED.glob("*/*.json"))
OTHER_DEFAULTS = {"engineImages": {"vllm": "vllm/vllm-openai:v9.9.9"}, "gpuCount": 1, "enginePort": 9999}


def opened(path, **changed_settings):
    """Return the snapshot and the world, once the guard has its baseline."""
    cache, by_name = Cache(lambda key: None), {kind.name: kind for kind in kinds.WATCHED}
    for body in json.loads(path.read_text()):
        cache.watched(by_name[body["kind"]], body)
    snapshot = cache.snapshot(Key(body["metadata"]["namespace"], path.stem))
    site = Site.model_validate(json.loads(path.with_name("settings").read_text()) | changed_settings)

    def world(readings):
        return world_of(snapshot.resource, snapshot, Details(), cache.nodes, readings, site, datetime.now(UTC))

    return snapshot, world({order.key: Reading(has_baseline=True) for order in plan(world({})).watches})


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


each_resource = pytest.mark.parametrize("path", RESOURCES, ids=lambda path: f"{path.parent.name}/{path.stem}")


def test_there_is_something_to_open():
    assert len(RESOURCES) >= 3


@each_resource
def test_no_field_is_lost_and_no_revision_gets_another_id(path):
    snapshot, world = opened(path)
    assert holds(world.spec.to_json(), snapshot.resource["spec"])
    assert holds(world.resource.status.to_json(), snapshot.resource["status"])
    for revision in world.revisions:
        stored = snapshot.children[kinds.REVISION][f"{path.stem}-{revision.id}"]
        assert revision.record.id == revision.id
        assert holds(revision.record.to_json(), stored["data"]["record"])
        assert holds(revision.state.to_json(), json.loads(stored["metadata"]["annotations"][names.STATE_ANNOTATION]))


@each_resource
@pytest.mark.parametrize("settings", [{}, OTHER_DEFAULTS], ids=["the same defaults", "other defaults"])
def test_nothing_is_restarted_or_tried_again(path, settings):
    _, world = opened(path, **settings)
    decided, before = plan(world), world.resource.status
    assert (decided.actions, decided.corrections) == ((), ())
    assert (decided.status.phase, decided.status.serving_revision) == (before.phase, before.serving_revision)
    assert [entry.outcome for entry in decided.status.history] == [entry.outcome for entry in before.history]


def test_a_fallback_for_a_released_revision_asks_nothing_new_of_its_node():
    _, world = opened(RELEASED / "0.1.0" / "rolled-back.json")
    serving = world.revision(world.resource.status.serving_revision)
    (*_, last) = fallback_chain(world, serving, serving.state)
    before, after = serving.pod_template["spec"], pod_template(world.resource, last.record)["spec"]
    assert last.record.setup.method == "none"
    assert last.record.min_driver is None
    for field in ("resources", "volumeMounts", "env"):
        assert after["containers"][0][field] == before["containers"][0][field]


@pytest.mark.parametrize("archive", sorted(RELEASED.glob("*/store.tar.gz")), ids=lambda path: path.parent.name)
def test_the_store_serves_its_models_without_the_hub(archive, tmp_path, monkeypatch):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    _, world = opened(archive.with_name("rolled-back.json"))
    record = world.revision(world.resource.status.serving_revision).record
    models = [tmp_path / record.target_folder, tmp_path / record.drafter_folder]
    before = list(map(contents, models))
    with hub_in_use(monkeypatch) as hub:
        hub.fail_with = 503
        sources = [f"--{role}={source.uri}" for role, source in record.setup.sources.items()]
        commits = [f"--target-commit={record.target.commit}", f"--drafter-commit={record.drafter.commit}"]
        assert main(["fetch", f"--store={tmp_path}", *sources, *commits, "--prune"]) == 0
    assert all(before)
    assert list(map(contents, models)) == before


def test_renamed_fields_keep_their_stored_keys():
    stored = {
        "parking": {"reason": "FailedMount", "message": "no such volume", "request": "abc"},
        "retreat": "Fallbacks",
        "shelving": {"until": "2030-01-01T00:00:00Z", "message": "no room"},
        "legacy": {"rejections": ["abc"], "bestLengths": {"def": 4.0}},
    }
    state = State.model_validate(stored)
    assert all((state.hold, state.chain_start, state.room_hold, state.tombstones.rejections))
    assert holds(state.replace(good=True).to_json(), stored)
