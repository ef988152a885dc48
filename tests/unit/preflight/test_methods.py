"""Each sound drafter is taken for what it is. The faults are in method_faults.py."""

from pathlib import Path
from typing import get_args

import pytest

from dflash_operator.api.engine import Ability
from dflash_operator.api.speculation import METHODS_WITH_A_DRAFTER, Method
from dflash_operator.engines.registry import ENGINES
from dflash_operator.methods.base import DrafterKind
from dflash_operator.methods.registry import METHODS
from tests.unit.preflight.method_faults import NOVEL, PLAIN, SGLANG, TWO_STAGES, bundled, on, with_mtp
from tests.unit.preflight.pairs import Pair

RELAYED = {"max_num_seqs": 8, "environment": {"SGLANG_ENABLE_PP_SPEC": "1"}}
SOUND = {
    "DSpark": ("dspark", 8, lambda p: p.dspark()),
    "DSpark on SGLang": ("dspark", 8, lambda p: p.dspark().served(**SGLANG)),
    "DSpark with no Markov head": ("dspark", 8, lambda p: p.dspark(rank=0)),
    "DSpark with a confidence head": (
        "dspark",
        8,
        lambda p: p.dspark().tensors(add={"confidence_head.proj.bias": (1,)}),
    ),
    "DSpark that keeps its anchor": ("dspark", 7, lambda p: p.dspark().says(sample_from_anchor=False)),
    "speculators' DSpark": ("dspark", 7, lambda p: p.dspark(speculators=True, draft_vocab_size=32)),
    "speculators' DSpark on SGLang": ("dspark", 7, lambda p: p.dspark(speculators=True).served(**SGLANG)),
    "DSpark in the target": ("dspark", 5, bundled),
    "P-EAGLE": ("eagle3", 3, lambda p: p.drafter("eagle3").says(architectures=["PEagleDraftModel"]).served(**on(33))),
    "two MTP layers": ("mtp", 4, lambda p: with_mtp(p, 2).served(method="mtp", num_speculative_tokens=4)),
    "another vocabulary": (
        "draft_model",
        4,
        lambda p: p.draft_model(vocab_size=120).served(extra_options={"use_heterogeneous_vocab": True}, **on(33)),
    ),
    "EAGLE": ("eagle", 3, lambda p: p.eagle()),
    "EAGLE for SGLang": ("eagle", 3, lambda p: p.eagle(architectures=["LlamaForCausalLMEagle"]).served(**SGLANG)),
    "EAGLE as a pickle": ("eagle", 3, lambda p: p.eagle().pickled()),
    "EAGLE3 with a plain name": ("eagle3", 3, lambda p: p.drafter("eagle3").says(**PLAIN)),
    "EAGLE3 as a pickle": ("eagle3", 3, lambda p: p.drafter("eagle3", draft_vocab_size=32).says(**PLAIN).pickled()),
    "EAGLE3 renamed for SGLang": (
        "eagle3",
        3,
        lambda p: (
            p.drafter("eagle3")
            .says(**PLAIN)
            .served(config_overrides={"architectures": ["LlamaForCausalLMEagle3"]}, **SGLANG)
        ),
    ),
    "Gemma's assistant": ("mtp", 3, lambda p: p.assistant()),
    "Gemma's assistant, asked for": ("mtp", 3, lambda p: p.assistant().served(method="mtp", **SGLANG)),
    "a head cut out of its target": (
        "mtp",
        3,
        lambda p: p.draft_model().tensors(drop=("model.layers",), add={"mtp.fc.weight": (1,)}),
    ),
    "a draft model": ("draft_model", 4, lambda p: p.draft_model(hidden_size=8).card("drafter", "lab/Small-Base")),
    "a draft model with an MTP layer": ("draft_model", 4, lambda p: p.draft_model().tensors(add={"mtp.fc.w": (1,)})),
    "a draft model as a pickle": ("draft_model", 4, lambda p: p.draft_model().pickled().served(**SGLANG)),
    "a DFlash drafter of another design": ("dflash", 7, lambda p: p.says(architectures=["DFlashLagunaForCausalLM"])),
    "suffix": ("suffix", 8, lambda p: p.served(method="suffix")),
    "suffix in a patched image": (
        "suffix",
        8,
        lambda p: p.served(method="suffix", abilities={Ability.SUFFIX}, **on(30)),
    ),
    "a name in a patched image": (
        "eagle",
        3,
        lambda p: p.eagle(architectures=["Qwen3ForCausalLM"]).served(abilities={Ability.OTHER_DRAFTERS}),
    ),
    "stages": ("dflash", 7, lambda p: p.served(**TWO_STAGES)),
    "stages with no speculation": ("none", None, lambda p: p.alone().served(**TWO_STAGES, **SGLANG)),
    "stages with a relay": (
        "mtp",
        3,
        lambda p: p.target(hybrid=True).served(method="mtp", **TWO_STAGES, **RELAYED, **SGLANG),
    ),
    "stages in a patched image": (
        "dflash",
        7,
        lambda p: p.served(abilities={Ability.PIPELINED_SPECULATION}, **TWO_STAGES, **SGLANG),
    ),
}


@pytest.mark.parametrize(("method", "tokens", "change"), SOUND.values(), ids=SOUND)
def test_a_sound_setup_gets_its_method_and_no_complaint(tmp_path, method, tokens, change):
    pair = change(Pair(tmp_path))
    report = pair.judge()
    assert (report.method, report.num_speculative_tokens, pair.complaints()) == (method, tokens, [])


def test_an_unknown_architecture_is_not_guessed_from_its_weights_or_its_keys(tmp_path):
    report = Pair(tmp_path).says(**NOVEL).judge()
    assert (report.ok, report.method, report.num_speculative_tokens) == (False, "unknown", None)
    assert "none" in report.usable_fallbacks


def test_a_language_model_is_no_drafter_for_another_method(tmp_path):
    complaints = Pair(tmp_path).draft_model().served(method="dflash").complaints()
    assert {each.code for each in complaints} == {"NotADrafter", "MethodMismatch"}
    assert all("method draft_model" in each.fix for each in complaints)


def test_mtp_ignores_the_drafter_of_a_target_with_its_own_layer(tmp_path):
    report = Pair(tmp_path).target(hybrid=True).remove("drafter/config.json").served(method="mtp").judge()
    assert (report.ok, report.drafter) == (True, None)


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p,
        lambda p: p.target(hybrid=True),
        lambda p: p.target(hybrid=True).tensors("target", drop=("mtp.fc",)),
        lambda p: p.target(hybrid=True).remove("target/model.safetensors").put("target/pytorch_model.bin", b"PK\x03"),
        lambda p: p.remove("target/config.json"),
    ],
)
def test_mtp_ignores_the_drafter_exactly_if_the_targets_layer_is_not_missing(tmp_path, change):
    """The planner goes by that finding to tell whether the spec's drafter is part of the revision."""
    report = change(Pair(tmp_path)).served(method="mtp").judge()
    assert (report.drafter is None) == ("MtpMissing" not in [each.code for each in report.findings])


def test_sglang_takes_a_shorter_drafter_once_it_is_told_to(tmp_path):
    told = {"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN": "1"}
    assert Pair(tmp_path).says(max_position_embeddings=64).served(environment=told, **SGLANG).judge().ok


def test_the_api_the_manual_and_the_methods_files_agree():
    manual = (Path(__file__).parents[3] / "docs" / "engines.md").read_text()
    assert set(METHODS) == set(get_args(Method))
    assert {design.kind for method in METHODS.values() for design in method.designs} == set(DrafterKind)
    for name, method in METHODS.items():
        assert {design.kind.method for design in method.designs} <= {name}
        assert (name in METHODS_WITH_A_DRAFTER) == (name != "none" and not method.drafts_from_text)
        # A method that an engine lacks needs an ability, by which preflight refuses it.
        assert name == "none" or set(method.engines) == set(ENGINES) or method.ability
        assert f"| `{name}` |" in manual
