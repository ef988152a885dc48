"""The forward pass on configs that the drafter was not trained with, where every detail changes the count.

Its own config is tried in test_engine_contract.py, whose engine is running anyway.
"""

import json

import pytest

from testbed.real_engine.acceptance import counted_acceptance, serving, with_config
from testbed.real_engine.models import ensure_models
from testbed.standins.repos import changed
from tests.e2e.recover.prediction import HALF_FAMILIAR_PROMPTS, REPLY_TOKENS, predicted_acceptance

SLIDING = {"layer_types": ["sliding_attention"] * 2, "use_sliding_window": True}
CHANGES = {
    "sliding, with the last layer": SLIDING
    | {"sliding_window": 48, "dflash_config": {"target_layer_ids": [1, 14, 29]}},
    "sliding but not causal": SLIDING | {"sliding_window": 40, "is_causal": False, "block_size": 12},
    "another rotation": {"rope_theta": 30_000, "block_size": 5},
}


@pytest.mark.lengthy
@pytest.mark.parametrize("changes", CHANGES.values(), ids=CHANGES)
def test_the_forward_pass_predicts_what_vllm_accepts(changes):
    models = ensure_models()
    config = changed(json.loads((models.drafter / "config.json").read_text()), changes)
    with with_config(models.drafter, config) as drafter:
        predicted = predicted_acceptance(models.target, drafter)
        with serving(models.target, drafter, config["block_size"] - 1) as engine:
            counted = counted_acceptance(engine, HALF_FAMILIAR_PROMPTS, REPLY_TOKENS)
    print(counted, predicted)
    assert counted.length > 1.1
    assert predicted.per_position == pytest.approx(counted.per_position, abs=0.005)
