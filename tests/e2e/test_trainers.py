"""From a trainer's output to serving: drafters that the real libraries saved, checked, fetched and run on real vLLM."""

import json
import os

import pytest

from dflash_operator.cli.main import main
from dflash_operator.engines.base import Launch
from dflash_operator.engines.vllm import Vllm
from testbed.real_engine.install import CPU_ARGUMENTS, GREEDY_DEFAULT, MAX_MODEL_LEN, MAX_NUM_SEQS, ensure_vllm
from testbed.real_engine.models import ensure_models
from testbed.real_engine.running import running_engine
from testbed.standins.repos import write_target
from testbed.trainers.install import run_with_trainers

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def models():
    return ensure_models()


@pytest.fixture(scope="module")
def speculators(models, tmp_path_factory):
    out = tmp_path_factory.mktemp("speculators")
    run_with_trainers("testbed.trainers.speculators_checkpoints", models.target, models.drafter, out, log=out / "log")
    return out


@pytest.fixture(scope="module")
def specforge(models, tmp_path_factory):
    out = tmp_path_factory.mktemp("specforge")
    run_with_trainers("testbed.trainers.specforge_checkpoints", models.drafter, out, log=out / "log")
    return out


@pytest.fixture
def dflashctl(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments), "-o", "json"])
        return status, json.loads(capsys.readouterr().out)

    return run


def codes(report, *severities):
    return {finding["code"] for finding in report["findings"] if finding["severity"] in severities}


@pytest.fixture
def roll_out(models, dflashctl, tmp_path):
    """The operator's steps for a drafter on a claim: check, fetch, start, trial. Gives the trial's report."""

    def run(claim, path):
        pair = [
            f"--target={models.target}",
            f"--drafter=pvc://{claim.name}/{path}",
            f"--claims-dir={claim.parent}",
        ]
        status, checked = dflashctl("check", *pair)
        assert (status, codes(checked, "error")) == (0, set())
        _, fetched = dflashctl("fetch", *pair, f"--store={tmp_path / 'store'}")
        launch = Launch(
            target_path=fetched["target"],
            served_model_names=("model",),
            port=8000,
            tensor_parallel_size=1,
            shutdown_seconds=0,
            method=checked["method"],
            drafter_path=fetched["drafter"],
            num_speculative_tokens=checked["numSpeculativeTokens"],
            max_model_len=MAX_MODEL_LEN,
            max_num_seqs=MAX_NUM_SEQS,
            extra_args=(*CPU_ARGUMENTS, GREEDY_DEFAULT),
            host="127.0.0.1",
        )
        (tmp_path / "prompts").write_text("\n".join(models.prompts))
        vllm = ensure_vllm()
        command = [vllm.executable, "serve", *Vllm().arguments(launch)]
        with running_engine(command, os.environ | vllm.environment | Vllm().environment(), tmp_path / "log") as engine:
            url = f"http://127.0.0.1:{engine.port}"
            return dflashctl("trial", url, f"--prompts={tmp_path / 'prompts'}", "--expect-speculation")[1]

    return run


def test_check_knows_every_tensor_of_a_dspark_drafter(speculators, models, dflashctl):
    status, report = dflashctl("check", f"--target={models.target}", f"--drafter={speculators / 'dspark'}")
    assert (status, report["method"]) == (0, "dspark")
    assert not codes(report, "warning", "info") & {"DrafterUnknown", "TensorUnknown"}


def test_check_passes_an_untrained_checkpoint_that_fits(speculators, models, dflashctl):
    status, report = dflashctl("check", f"--target={models.target}", f"--drafter={speculators / 'untrained'}")
    assert (status, codes(report, "error", "warning")) == (0, set())
    assert (report["method"], report["numSpeculativeTokens"]) == ("dflash", 15)


def test_check_refuses_it_for_another_target_or_an_engine_that_is_too_old(speculators, models, dflashctl, tmp_path):
    drafter = f"--drafter={speculators / 'untrained'}"
    status, report = dflashctl("check", f"--target={write_target(tmp_path)}", drafter)
    assert (status, codes(report, "error")) == (1, {"WidthMismatch", "VocabularyMismatch", "LayerIdOutOfRange"})
    status, report = dflashctl("check", f"--target={models.target}", drafter, "--engine-version=0.24.0")
    assert (status, "SlidingLayersUnsupported" in codes(report, "error")) == (1, True)


def test_check_names_the_checkpoint_inside_a_run(speculators, models, dflashctl):
    status, report = dflashctl("check", f"--target={models.target}", f"--drafter={speculators / 'run'}")
    assert (status, report["findings"][0]["fix"]) == (1, "Name the folder that holds one: 0/.")


def test_vllm_serves_the_best_checkpoint_of_a_speculators_run(speculators, roll_out):
    trial = roll_out(speculators, "run/checkpoint_best")
    assert (trial["passed"], trial["acceptance"]["length"] > 4) == (True, True), trial["message"]


def test_check_refuses_a_specforge_checkpoint_and_passes_its_export(specforge, models, dflashctl):
    target = f"--target={models.target}"
    status, report = dflashctl("check", target, f"--drafter={specforge / 'run/tiny-latest'}")
    assert (status, "specforge export" in report["findings"][0]["fix"]) == (1, True)
    status, report = dflashctl("check", target, f"--drafter={specforge / 'exported'}")
    assert (status, codes(report, "error", "warning"), report["numSpeculativeTokens"]) == (0, set(), 7)
