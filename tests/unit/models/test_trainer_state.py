import shutil

import pytest

from dflash_operator.api.uri import HubRepo
from dflash_operator.models.addresses import open_source
from dflash_operator.models.faults import FaultError
from dflash_operator.models.fetching import Retention, Wanted, fetch
from dflash_operator.models.folder import FolderSource
from dflash_operator.models.progress import TransferProgress
from dflash_operator.models.reading import read_repo
from dflash_operator.models.store import Manifest, Store, StoredFile
from dflash_operator.models.stored import verify
from dflash_operator.models.trainer_state import is_trainer_state
from tests.unit.models.support import contents

STATE = {
    "Transformers": "optimizer.pt optimizer.bin scheduler.pt scaler.pt rng_state.pth rng_state_7.pth"
    " rank0-of-8-optimizer.pt checkpoint-500/optimizer.pt",
    "Accelerate": "optimizer_1.bin scheduler.bin sampler.bin random_states_0.pkl",
    "speculators": "optimizer_state_dict.pt scheduler_state_dict.pt 3/optimizer_state_dict.pt",
    "SpecForge": "training_state.pt training_state_rank3.pt",
    "DeepSpeed": "global_step9/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt global_step9/mp_rank_00_model_states.pt",
    "FSDP": "optimizer_0/__0_0.distcp pytorch_model_fsdp_0/__1_0.distcp optimizer_0_rank1.bin",
}
LOADED = (
    "model.safetensors optimizer.safetensors pytorch_model.bin pytorch_model-00001-of-00002.bin pytorch_model_fsdp.bin"
    " mask_embedding.pt consolidated.00.pth model.pt mp_rank_00_model_states.pt optimizer.py scheduler_config.json"
    " optimizer/model.pt optimizer_tuned_model.bin resampler.bin tokenizer.model"
)


@pytest.mark.parametrize("trainer", STATE)
def test_what_trainers_resume_from(trainer):
    assert [path for path in STATE[trainer].split() if not is_trainer_state(path)] == []


def test_nothing_that_an_engine_may_load_is_a_trainer_s():
    assert list(filter(is_trainer_state, LOADED.split())) == []


@pytest.fixture
def checkpoint(tmp_path):
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    for name in ("config.json", "model.safetensors", "optimizer.pt"):
        (folder / name).write_text(name)
    return folder


def test_a_folder_keeps_the_fingerprint_that_the_first_release_gave_it(checkpoint):
    assert FolderSource(checkpoint).commit == "081b54b088edf8803ee0c2cbcadea8e87c6d01d6"


def test_a_copy_may_lack_the_trainer_s_state_and_nothing_else(checkpoint, tmp_path):
    source = FolderSource(checkpoint)
    copy = shutil.copytree(checkpoint, tmp_path / "copy", ignore=shutil.ignore_patterns("optimizer.pt"))
    source.require_faithful(copy)
    (copy / "config.json").write_text("CONFIG.JSON")
    with pytest.raises(FaultError, match="has changed"):
        source.require_faithful(copy)


@pytest.mark.parametrize("on_a_hub", [True, False])
def test_a_fetch_and_a_size_leave_the_state_out(hub, checkpoint, tmp_path, on_a_hub):
    hub.publish("lab/model", checkpoint)
    address, progress = HubRepo("lab/model") if on_a_hub else checkpoint, TransferProgress()
    repo = read_repo(open_source(address), with_tokenizer=False)
    (model,) = fetch(Store(tmp_path / "store"), [Wanted(address, repo.commit)], Retention("me"), progress)
    assert (sorted(contents(model.folder)), model.verified) == (["config.json", "model.safetensors"], True)
    assert repo.size == progress.total_bytes == progress.fetched_bytes == len("config.jsonmodel.safetensors")
    assert not any("optimizer" in path for path in hub.requests)


def test_a_store_that_holds_the_state_stays_whole(checkpoint, tmp_path):
    store, commit, before = Store(tmp_path / "store"), FolderSource(checkpoint).commit, contents(checkpoint)
    with store.locked():
        checkpoint.rename(store.partial_folder(commit))
        files = {path: StoredFile(size=len(content)) for path, content in before.items()}
        store.publish_repo(commit, Manifest(source=str(checkpoint), verified=True, files=files))
    (model,) = fetch(store, [Wanted(checkpoint, commit)], Retention("me", prune=True), TransferProgress())
    assert verify(store, Wanted(checkpoint, commit)) == model
    assert contents(model.folder) == before
