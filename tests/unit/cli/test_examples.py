"""The examples pass preflight, against repos with the founding pair's shapes. test_admission.py applies them."""

import json
from pathlib import Path

import pytest
import yaml

from benchmarks import founding_pair
from dflash_operator.api.names import KIND
from dflash_operator.cli.main import main
from tests.unit.models.support import hub_in_use

EXAMPLES = Path(__file__).parents[3] / "examples"
GATED = "my-org/Qwen3.6-27B-DFlash"
# On two A6000s, speculation leaves room for few requests. The examples that set maxNumSeqs have allowed for that.
FEW_FIT = ("founding-pair", "gated", "minimal", "sglang-mtp", "shared-storage")
WARNINGS = {name: {"SpeculationCutsRequests"} for name in FEW_FIT}
WARNINGS["ddtree-untested"] = {"SpeculationCutsRequests", "ArgumentUnverified"}


def examples_of(kind):
    """The names of the examples that hold an object of this kind."""
    files = sorted(EXAMPLES.glob("*.yaml"))
    return [file.stem for file in files if any(each["kind"] == kind for each in yaml.safe_load_all(file.read_text()))]


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("founding")
    target, drafter = founding_pair.write_target(folder / "target"), founding_pair.write_drafter(folder / "drafter")
    with pytest.MonkeyPatch.context() as monkeypatch, hub_in_use(monkeypatch) as hub:
        for repo, files in {"Qwen/Qwen3.6-27B": target, "z-lab/Qwen3.6-27B-DFlash": drafter, GATED: drafter}.items():
            hub.publish(repo, files, hash_big_files=False)
        hub.require_token(GATED, "hf_granted", gated=True)
        yield hub


@pytest.mark.parametrize("name", examples_of(KIND))
def test_an_example_passes_with_only_the_expected_warnings(hub, name, monkeypatch, capsys):
    monkeypatch.setenv("HF_TOKEN", "hf_granted")
    site = ("--engine-image=vllm/vllm-openai:v0.35.0", "--gpu-product=NVIDIA-RTX-A6000", "--gpu-count=2")
    status = main(["check", "-f", str(EXAMPLES / f"{name}.yaml"), *site, "-o", "json"])
    report = json.loads(capsys.readouterr().out)
    warnings = {finding["code"] for finding in report["findings"] if finding["severity"] != "info"}
    assert warnings == WARNINGS.get(name, set())
    assert "ParserMissing" not in [finding["code"] for finding in report["findings"]]
    assert (status, report["method"], report["numSpeculativeTokens"]) == (
        (0, "mtp", 3) if "mtp" in name else (0, "dflash", 15)
    )


def test_the_gated_example_needs_its_token(hub, capsys):
    assert main(["check", "-f", str(EXAMPLES / "gated.yaml")]) == 3
    assert "gated" in capsys.readouterr().err
