"""vLLM's arguments, metrics and abilities by version."""

import json
import re

from dflash_operator.engines.activity import Selector
from dflash_operator.engines.base import CounterNames, Launch, around, without_flags
from dflash_operator.engines.profile import Ability, EngineProfile, EngineSettings, Flags
from dflash_operator.engines.queries import Queries, Series

# vLLM's own defaults on an A6000.
_BATCHED_TOKENS = 2048
_SEQUENCES = 256

_NEEDS_SPECULATION = "--per-request-spec-decode-metrics"


class Vllm:
    health_path = ready_path = "/health"
    api_key_variable = "VLLM_API_KEY"
    counters = CounterNames(
        drafts="vllm:spec_decode_num_drafts_total",
        draft_tokens="vllm:spec_decode_num_draft_tokens_total",
        accepted_tokens="vllm:spec_decode_num_accepted_tokens_total",
        accepted_by_position="vllm:spec_decode_num_accepted_tokens_per_pos_total",
        requests="vllm:request_success_total",
        activity=(
            Selector("running", "vllm:num_requests_running"),
            Selector("waiting", "vllm:num_requests_waiting"),
            Selector("generated", "vllm:generation_tokens_total"),
            Selector("started", "vllm:time_to_first_token_seconds_count"),
            Selector("one_token_replies", "vllm:request_generation_tokens_bucket", "le", ("1.0", "1")),
            Selector("few_token_replies", "vllm:request_generation_tokens_bucket", "le", ("5.0", "5")),
            # A prompt's tokens are counted only once all of it has been read. Until then, only the cache grows.
            Selector("work", "vllm:prompt_tokens_total"),
            Selector("work", "vllm:kv_cache_usage_perc"),
            Selector("steps", "vllm:iteration_tokens_total_count"),
        ),
        engine_label="engine",
    )

    def command(self, *, with_api_key: bool = False) -> list[str]:
        return ["vllm", "serve"]

    def arguments(self, launch: Launch) -> list[str]:
        sequences, batched_tokens = _batch_limits(launch)
        defaults = {
            "--dtype": "bfloat16",
            "--max-num-batched-tokens": batched_tokens,
            "--shutdown-timeout": launch.shutdown_seconds,
        }
        owned = {
            "--host": launch.host,
            "--port": launch.port,
            "--tensor-parallel-size": launch.tensor_parallel_size,
            "--max-model-len": launch.max_model_len,
            "--max-num-seqs": sequences,
            "--speculative-config": _speculative_config(launch),
        }
        extra = launch.extra_args if launch.method != "none" else without_flags([_NEEDS_SPECULATION], launch.extra_args)
        return [launch.target_path, *around(extra, defaults, owned), "--served-model-name", *launch.served_model_names]

    def environment(self) -> dict[str, str]:
        return {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}


def _batch_limits(launch: Launch) -> tuple[int, int]:
    """Return the most sequences and tokens in a batch. They are linked: each sequence takes 1 + k tokens."""
    drafted = max(launch.num_speculative_tokens, launch.batch_for_tokens)
    sequences = launch.max_num_seqs or max(1, min(_SEQUENCES, _BATCHED_TOKENS // (drafted + 1)))
    # vLLM holds back the drafts' slots from the budget; what is left is for prompts.
    return sequences, _BATCHED_TOKENS + sequences * drafted


def _speculative_config(launch: Launch) -> str | None:
    if launch.method == "none":
        return None
    model = {"model": launch.drafter_path} if launch.drafter_path else {}
    # Left to itself, ngram drafts only after five tokens have repeated, which in a short reply is never.
    lookup = {"prompt_lookup_min": 2, "prompt_lookup_max": 4} if launch.method == "ngram" else {}
    tokens = {"num_speculative_tokens": launch.num_speculative_tokens}
    schedule = {"num_speculative_tokens_per_batch_size": _ranges(launch)} if launch.schedule else {}
    return json.dumps({"method": launch.method, **model, **lookup, **launch.free_options, **tokens, **schedule})


def _ranges(launch: Launch) -> list[tuple[int, int, int]]:
    """Write the schedule as inclusive ranges of batch sizes, each with its tokens."""
    ranges, start = [], 1
    for entry in launch.schedule:
        end = entry.up_to or max(start, _batch_limits(launch)[0])
        ranges.append((start, end, entry.tokens))
        start = end + 1
    return ranges


def _settings(launch: Launch) -> EngineSettings:
    flags = Flags(Vllm().arguments(launch))
    batched_tokens = flags.number("--max-num-batched-tokens")
    return EngineSettings(
        dtype=flags.dtype(),
        kv_dtype=flags.text("--kv-cache-dtype", "auto"),
        memory_share=flags.number("--gpu-memory-utilization"),
        batched_tokens=None if batched_tokens is None else int(batched_tokens),
        sequences=_batch_limits(launch)[0],
        pipeline_stages=int(flags.number("--pipeline-parallel-size", "-pp") or 1),
        shrinks_weights=flags.has("--quantization", "-q", "--cpu-offload-gb", "--enable-expert-parallel", "-ep"),
        brings_tokenizer=flags.has("--tokenizer", "--skip-tokenizer-init"),
        brings_chat_template=flags.has("--chat-template"),
        changes_target_config=flags.has("--hf-overrides"),
        data_parallel_size=int(flags.number("--data-parallel-size", "-dp") or 1),
        parses_tool_calls=flags.has("--tool-call-parser") and flags.has("--enable-auto-tool-choice"),
    )


PROFILE = EngineProfile(
    title="vLLM",
    oldest_known=(0, 20, 0),
    newest_known=(0, 35, 0),
    usual_memory_share=0.92,
    since={
        Ability.DFLASH: (0, 20, 0),
        Ability.EXACT_LAYER_IDS: (0, 22, 0),
        Ability.TOKENS_BY_CONCURRENCY: (0, 24, 0),
        Ability.SLIDING_LAYERS: (0, 25, 0),
        Ability.MIXED_LAYERS: (0, 26, 0),
        Ability.DFLASH2: (0, 28, 0),
        Ability.DRAFTS_OUTSIDE_THE_BATCH: (0, 28, 0),
        Ability.SPECULATORS_DFLASH2: (0, 29, 0),
        Ability.REQUESTS_PAST_THE_DRAFTER: (0, 30, 0),
        Ability.QUANTIZED_DRAFTERS: (0, 30, 0),
        Ability.DFLASH2_IN_FLOAT16: None,
        Ability.PREFIXED_TENSORS: None,
    },
    fakes_acceptance=re.compile(r"synthetic[-_]acceptance|rejection[-_]sample[-_]method\W+synthetic"),
    settings=_settings,
    foreign_flags={
        "--mem-fraction-static": "--gpu-memory-utilization",
        "--chunked-prefill-size": "--max-num-batched-tokens",
        "--disable-radix-cache": "--no-enable-prefix-caching",
        "--disable-cuda-graph": "--enforce-eager",
        "--json-model-override-args": "--hf-overrides",
        "--tokenizer-path": "--tokenizer",
        "--pp-size": "--pipeline-parallel-size",
        "--enable-metrics": None,
    },
    newer_runner_variable="VLLM_USE_V2_MODEL_RUNNER",
    # Synthetic is refused as faked. Early versions call the exact methods strict and probabilistic.
    relaxes_acceptance=re.compile(
        r"rejection[-_]sample[-_]method\W+(?!(standard|block|strict|probabilistic|synthetic)\b)\w"
    ),
    free_flags=("--override-generation-config", "--generation-config", _NEEDS_SPECULATION),
    uses_all_memory_since=(0, 34, 0),
    counts_every_ngram_step_since=(0, 34, 0),
    official_image="vllm/vllm-openai",
    compile_cache_variables={"VLLM_CACHE_ROOT": "vllm", "TRITON_CACHE_DIR": "triton"},
    listens_on_both_families=True,
)

QUERIES = Queries(
    drafts=Series("vllm:spec_decode_num_drafts_total"),
    accepted_tokens=Series("vllm:spec_decode_num_accepted_tokens_total"),
    accepted_includes_bonus=False,
    draft_tokens=Series("vllm:spec_decode_num_draft_tokens_total"),
    accepted_by_position=Series("vllm:spec_decode_num_accepted_tokens_per_pos_total"),
    generated_tokens=Series("vllm:generation_tokens_total"),
    running_requests=Series("vllm:num_requests_running"),
    waiting_requests=Series("vllm:num_requests_waiting"),
    kv_cache_share=Series("vllm:kv_cache_usage_perc"),
    time_to_first_token=Series("vllm:time_to_first_token_seconds_bucket"),
    time_per_output_token=Series("vllm:request_time_per_output_token_seconds_bucket"),
)
