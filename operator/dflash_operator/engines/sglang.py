"""SGLang, as far as checking goes: the operator does not run it."""

import re

from dflash_operator.engines.base import Launch
from dflash_operator.engines.profile import Ability, EngineProfile, Flags, Settings


def _settings(launch: Launch) -> Settings:
    flags = Flags(launch.extra_args)
    return Settings(
        dtype=flags.dtype(),
        kv_dtype=flags.text("--kv-cache-dtype", "auto"),
        memory_share=flags.number("--mem-fraction-static"),
        pipeline_stages=int(flags.number("--pp-size", "--pipeline-parallel-size") or 1),
        shrinks_weights=flags.has("--quantization", "--cpu-offload-gb"),
        brings_tokenizer=flags.has("--tokenizer-path", "--skip-tokenizer-init"),
        brings_chat_template=flags.has("--chat-template"),
        changes_target_config=flags.has("--json-model-override-args"),
    )


PROFILE = EngineProfile(
    title="SGLang",
    oldest_known=(1, 0, 0),
    newest_known=(1, 0, 1),
    usual_memory_share=0.85,  # a guess: it derives its own from the GPU and the batch sizes
    since={Ability.SPECULATORS_DFLASH: None, Ability.SPECULATORS_DFLASH2: None, Ability.LAST_LAYER_OF_QWEN3_5: None},
    fakes_acceptance=re.compile("SGLANG_SIMULATE_ACC_LEN"),
    settings=_settings,
)
