"""vLLM's arguments, metrics and abilities by version."""

import json
import re

from dflash_operator.engines.activity import Selector
from dflash_operator.engines.base import CounterNames, Launch, around, without_flags
from dflash_operator.engines.parsers import REASONING_FLAG, TOOL_CALL_FLAG, ModelFamily, ParserCatalog
from dflash_operator.engines.profile import Ability, EngineProfile, EngineSettings, Flags
from dflash_operator.engines.queries import Queries, Series
from dflash_operator.methods.registry import first_releases, support_of

# vLLM's own defaults on an A6000.
_BATCHED_TOKENS = 2048
_SEQUENCES = 256

_NEEDS_SPECULATION = "--per-request-spec-decode-metrics"
AUTO_TOOL_CHOICE = "--enable-auto-tool-choice"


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
            Selector("decode_seconds", "vllm:inter_token_latency_seconds_sum"),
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
            REASONING_FLAG: launch.reasoning_parser,
            TOOL_CALL_FLAG: launch.tool_call_parser,
        }
        extra = launch.extra_args if launch.method != "none" else without_flags([_NEEDS_SPECULATION], launch.extra_args)
        if launch.tool_call_parser and not Flags(extra).has(AUTO_TOOL_CHOICE):
            # Without it, vLLM ignores the parser and refuses requests with tools.
            extra = [AUTO_TOOL_CHOICE, *extra]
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
    support = support_of(launch.method, "vllm")
    options = support.default_options | launch.free_options | support.options_for(launch.num_speculative_tokens)
    tokens = {"num_speculative_tokens": launch.num_speculative_tokens}
    schedule = {"num_speculative_tokens_per_batch_size": _ranges(launch)} if launch.schedule else {}
    return json.dumps({"method": support.name, **model, **options, **tokens, **schedule})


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
        parses_tool_calls=flags.has(TOOL_CALL_FLAG) and flags.has(AUTO_TOOL_CHOICE),
        parses_reasoning=flags.has(REASONING_FLAG),
    )


# It sets the reasoning parser of gpt-oss by itself.
_REASONING_PARSERS = ParserCatalog(
    needed_by={
        ModelFamily.QWEN3_5: "qwen3",
        ModelFamily.QWEN3: "qwen3",
        ModelFamily.DEEPSEEK_R1: "deepseek_r1",
        ModelFamily.GEMMA4: "gemma4",
        ModelFamily.GLM4_5: "glm45",
        ModelFamily.GLM4_7: "glm45",
        ModelFamily.KIMI_K2_THINKING: "kimi_k2",
        ModelFamily.MINIMAX_M2: "minimax_m2",
    },
    plugin_flag="--reasoning-parser-plugin",
)
_TOOL_CALL_PARSERS = ParserCatalog(
    needed_by={
        ModelFamily.QWEN3_5: "qwen3_coder",
        ModelFamily.QWEN3_CODER: "qwen3_coder",
        ModelFamily.QWEN_INSTRUCT: "hermes",
        ModelFamily.QWEN3: "hermes",
        ModelFamily.GEMMA4: "gemma4",
        ModelFamily.GLM4_5: "glm45",
        ModelFamily.GLM4_7: "glm47",
        ModelFamily.GPT_OSS: "openai",
        ModelFamily.KIMI_K2: "kimi_k2",
        ModelFamily.KIMI_K2_THINKING: "kimi_k2",
        ModelFamily.LLAMA3: "llama3_json",
        ModelFamily.MINIMAX_M2: "minimax_m2",
    },
    plugin_flag="--tool-parser-plugin",
)

PROFILE = EngineProfile(
    title="vLLM",
    oldest_known=(0, 20, 0),
    newest_known=(0, 35, 0),
    usual_memory_share=0.92,
    since={**first_releases("vllm"), Ability.TOKENS_BY_CONCURRENCY: (0, 24, 0), Ability.PREFIXED_TENSORS: None},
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
    reasoning_parsers=_REASONING_PARSERS,
    tool_call_parsers=_TOOL_CALL_PARSERS,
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
