"""SGLang's arguments, metrics and abilities by version."""

import json
import re

from dflash_operator.engines.activity import Selector
from dflash_operator.engines.base import CounterNames, Launch, around
from dflash_operator.engines.parsers import REASONING_FLAG, TOOL_CALL_FLAG, ModelFamily, ParserCatalog
from dflash_operator.engines.profile import Ability, EngineProfile, EngineSettings, Flags
from dflash_operator.engines.queries import Queries, Series
from dflash_operator.methods.registry import first_releases, support_of

_KEY_VARIABLE = "SGLANG_API_KEY"
# SGLang takes its key only as an argument. Added inside the process, it is in no pod spec and no list of processes.
# As for any installed command, the working folder is left off the path, where it could hide the package.
_SERVE_WITH_KEY = (
    "import os, sys; sys.path[:] = filter(None, sys.path); from sglang.cli.main import main;"
    f" sys.argv.append('--api-key=' + os.environ['{_KEY_VARIABLE}']); main()"
)


class Sglang:
    """The SGLang engine. It needs no shutdown argument: on SIGTERM it finishes its requests within the grace period."""

    health_path = "/health"
    ready_path = "/ready"
    api_key_variable = _KEY_VARIABLE
    # Its spec_accept_length and spec_accept_rate are gauges of the last few passes, which stay when traffic ends.
    counters = CounterNames(
        drafts="sglang:realtime_spec_verify_calls_total",
        draft_tokens="sglang:spec_num_draft_tokens",
        accepted_tokens="sglang:realtime_tokens_total",
        accepted_by_position=None,
        requests="sglang:num_requests_total",
        counts_passes=True,
        accepted_where=(("mode", "decode"),),
        shown_from_the_start="sglang:max_total_num_tokens",
        activity=(
            Selector("running", "sglang:num_running_reqs", "priority"),
            Selector("waiting", "sglang:num_queue_reqs", "priority"),
            Selector("generated", "sglang:realtime_tokens_total", "mode", ("decode",)),
            Selector("started", "sglang:time_to_first_token_seconds_count"),
            Selector("work", "sglang:realtime_tokens_total", "mode", ("prefill_compute", "prefill_cache")),
            Selector("decode_seconds", "sglang:inter_token_latency_seconds_sum"),
            # A reply that is not streamed is timed only from its first flush, which is after 50 tokens or more.
            Selector("timed_tokens", "sglang:inter_token_latency_seconds_count"),
        ),
    )

    def command(self, *, with_api_key: bool = False) -> list[str]:
        return ["python3", "-c", _SERVE_WITH_KEY, "serve"] if with_api_key else ["sglang", "serve"]

    def arguments(self, launch: Launch) -> list[str]:
        owned = {
            "--host": launch.host,
            "--port": launch.port,
            "--tp-size": launch.tensor_parallel_size,
            "--context-length": launch.max_model_len,
            "--max-running-requests": launch.max_num_seqs,
            REASONING_FLAG: launch.reasoning_parser,
            TOOL_CALL_FLAG: launch.tool_call_parser,
            # It lists one name, and answers to any.
            "--served-model-name": next(iter(launch.served_model_names), None),
        }
        return [
            f"--model-path={launch.target_path}",
            *around(launch.extra_args, {"--dtype": "bfloat16"}, owned),
            "--enable-metrics",
            *_speculative_arguments(launch),
        ]

    def environment(self) -> dict[str, str]:
        # Otherwise each probe of /health would generate, and show in the counters that the guard reads.
        return {"HF_HUB_OFFLINE": "1", "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": "0"}


def _speculative_arguments(launch: Launch) -> list[str]:
    """Return the arguments that draft a chain of k tokens, as on vLLM. SGLang's count includes the target's token."""
    if launch.method == "none":
        return []
    tokens, support = launch.num_speculative_tokens, support_of(launch.method, "sglang")
    options = {
        **support.default_options,
        **{key.replace("-", "_"): value for key, value in launch.free_options.items()},
        "algorithm": support.name,
        "draft_model_path": launch.drafter_path,
        **support.options_for(tokens),
        "num_draft_tokens": tokens + 1,
    }
    return [_as_argument(key, value) for key, value in options.items() if value is not None and value is not False]


def _as_argument(option: str, value: object) -> str:
    flag = f"--speculative-{option.replace('_', '-')}"
    return flag if value is True else f"{flag}={value if isinstance(value, str) else json.dumps(value)}"


def _settings(launch: Launch) -> EngineSettings:
    flags = Flags(Sglang().arguments(launch))
    return EngineSettings(
        dtype=flags.dtype(),
        kv_dtype=flags.text("--kv-cache-dtype", "auto"),
        memory_share=flags.number("--mem-fraction-static"),
        pipeline_stages=int(flags.number("--pp-size", "--pipeline-parallel-size") or 1),
        shrinks_weights=flags.has("--quantization", "--cpu-offload-gb"),
        brings_tokenizer=flags.has("--tokenizer-path", "--skip-tokenizer-init"),
        brings_chat_template=flags.has("--chat-template"),
        changes_target_config=flags.has("--json-model-override-args"),
        parses_tool_calls=flags.has(TOOL_CALL_FLAG),
        parses_reasoning=flags.has(REASONING_FLAG),
    )


_REASONING_PARSERS = ParserCatalog(
    needed_by={
        ModelFamily.QWEN3_5: "qwen3",
        ModelFamily.QWEN3: "qwen3",
        ModelFamily.DEEPSEEK_R1: "deepseek-r1",
        ModelFamily.GEMMA4: "gemma4",
        ModelFamily.GLM4_5: "glm45",
        ModelFamily.GLM4_7: "glm45",
        ModelFamily.GPT_OSS: "gpt-oss",
        ModelFamily.KIMI_K2_THINKING: "kimi_k2",
        ModelFamily.MINIMAX_M2: "minimax",
    },
)
_TOOL_CALL_PARSERS = ParserCatalog(
    needed_by={
        ModelFamily.QWEN3_5: "qwen3_coder",
        ModelFamily.QWEN3_CODER: "qwen3_coder",
        ModelFamily.QWEN_INSTRUCT: "qwen",
        ModelFamily.QWEN3: "qwen",
        ModelFamily.GEMMA4: "gemma4",
        ModelFamily.GLM4_5: "glm",
        ModelFamily.GLM4_7: "glm47",
        ModelFamily.GPT_OSS: "gpt-oss",
        ModelFamily.KIMI_K2: "kimi_k2",
        ModelFamily.KIMI_K2_THINKING: "kimi_k2",
        ModelFamily.LLAMA3: "llama3",
        ModelFamily.MINIMAX_M2: "minimax-m2",
    },
)

PROFILE = EngineProfile(
    title="SGLang",
    oldest_known=(1, 0, 0),
    newest_known=(1, 0, 1),
    usual_memory_share=0.79,  # about: it derives its own from the GPU and the batch sizes
    since={
        **first_releases("sglang"),
        Ability.DRAFT_COUNTERS: (1, 0, 0),
        Ability.LAST_LAYER_OF_QWEN3_5: None,
        Ability.TOKENS_BY_CONCURRENCY: None,
    },
    fakes_acceptance=re.compile(r"SGLANG_SIMULATE_ACC_LEN|accept[-_]threshold[-_](single|acc)(?!\W+1([.]0*)?$)"),
    settings=_settings,
    foreign_flags={
        "--gpu-memory-utilization": "--mem-fraction-static",
        "--max-num-batched-tokens": "--chunked-prefill-size",
        "--no-enable-prefix-caching": "--disable-radix-cache",
        "--enforce-eager": "--disable-decode-cuda-graph",
        "--hf-overrides": "--json-model-override-args",
        "--enable-prefix-caching": None,
        "--enable-auto-tool-choice": None,
        "--shutdown-timeout": None,
    },
    shorter_drafter_variable="SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN",
    pipeline_flag="--pp-size",
    reserved_in_names=":",
    free_flags=("--preferred-sampling-params", "--sampling-defaults"),
    official_image="lmsysorg/sglang",
    compile_cache_variables={"SGLANG_CACHE_DIR": "sglang"},
    reasoning_parsers=_REASONING_PARSERS,
    tool_call_parsers=_TOOL_CALL_PARSERS,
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
