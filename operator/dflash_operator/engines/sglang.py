"""SGLang, as far as checking goes: the operator does not run it."""

import re

from dflash_operator.engines.base import Launch
from dflash_operator.engines.profile import Ability, EngineProfile, Flags, Settings
from dflash_operator.engines.queries import Queries, Series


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

QUERIES = Queries(
    drafts=Series("sglang:realtime_spec_verify_calls_total"),
    accepted_tokens=Series("sglang:realtime_tokens_total", ('mode="decode"',)),
    accepted_includes_bonus=True,
    draft_tokens=None,
    accepted_by_position=None,
    generated_tokens=Series("sglang:generation_tokens_total"),
    # Under priority scheduling, the total stands beside its parts.
    running_requests=Series("sglang:num_running_reqs", ('priority=""',)),
    waiting_requests=Series("sglang:num_queue_reqs", ('priority=""',)),
    kv_cache_share=Series("sglang:token_usage"),
    time_to_first_token=Series("sglang:time_to_first_token_seconds_bucket"),
    time_per_output_token=Series("sglang:request_time_per_output_token_seconds_bucket"),
)
