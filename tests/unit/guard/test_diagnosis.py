import pytest

from dflash_operator.api.reports import Acceptance
from dflash_operator.guard.diagnosis import Difference, Symptoms, differences, explain

FOUNDING = Acceptance(rate=0.011, length=1.12, per_position=[0.079, 0.039, 0, 0])
MIDDLING = Acceptance(rate=0.1, length=2.4)


def test_the_founding_guess_is_explained():
    right = {"dflash_config.target_layer_ids": "[1,16,31,46,61]", "dflash_config.mask_token_id": "248070", "same": "1"}
    guess = {"dflash_config.target_layer_ids": "[1,17,33,49,63]", "dflash_config.mask_token_id": "248063", "same": "1"}
    assert explain(
        Symptoms(FOUNDING, "LowAcceptanceRate", last_good="abc", config_changes=differences(right, guess))
    ) == (
        "Accepted by position: 8% 4% 0% 0%. Changed since the last good revision abc:"
        " config.json dflash_config.mask_token_id is 248063 (was 248070);"
        " config.json dflash_config.target_layer_ids is [1,17,33,49,63] (was [1,16,31,46,61])."
        " Likely causes: (1) mask_token_id is not the one that the drafter was trained with;"
        " (2) target_layer_ids are not the layers that it was trained on."
    )


@pytest.mark.parametrize(
    ("symptoms", "first_cause"),
    [
        (Symptoms(FOUNDING, "LowAcceptanceLength"), "config.json does not match the weights"),
        (Symptoms(FOUNDING, "LowAcceptanceLength", has_drafter=False), "this way of speculating"),
        (Symptoms(MIDDLING, "LowAcceptanceLength"), "speculation works"),
        (Symptoms(MIDDLING, "NoSpeedup"), "each step costs more"),
        (Symptoms(FOUNDING, "", spec_changes=[Difference("engine.image", "a", "b")]), "the engine's version"),
        (Symptoms(FOUNDING, "", once_passed=True, passes_trial_prompts=True), "live traffic is unlike"),
        (Symptoms(FOUNDING, "", once_passed=True), "the engine has gone wrong while running"),
    ],
)
def test_the_likeliest_cause_comes_first(symptoms, first_cause):
    assert f"(1) {first_cause}" in explain(symptoms)
