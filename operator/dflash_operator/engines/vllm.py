"""vLLM."""

import json
import re
from collections.abc import Sequence

from dflash_operator.engines.base import CounterNames, Launch

# vLLM's own defaults on an A6000.
_BATCHED_TOKENS = 2048
_SEQUENCES = 256

_NEEDS_SPECULATION = "--per-request-spec-decode-metrics"


class Vllm:
    health_path = "/health"
    api_key_variable = "VLLM_API_KEY"
    counters = CounterNames(
        drafts="vllm:spec_decode_num_drafts_total",
        draft_tokens="vllm:spec_decode_num_draft_tokens_total",
        accepted_tokens="vllm:spec_decode_num_accepted_tokens_total",
        accepted_by_position="vllm:spec_decode_num_accepted_tokens_per_pos_total",
        requests="vllm:request_success_total",
    )

    def command(self) -> list[str]:
        return ["vllm", "serve"]

    def arguments(self, launch: Launch) -> list[str]:
        """Of two values vLLM takes the later: the user's arguments beat our defaults, but not what we own."""
        sequences, batched_tokens = _batch_limits(launch)
        defaults = {
            "--dtype": "bfloat16",
            "--max-num-batched-tokens": batched_tokens,
            "--shutdown-timeout": launch.shutdown_seconds,
        }
        owned = {
            "--host": "0.0.0.0",
            "--port": launch.port,
            "--tensor-parallel-size": launch.tensor_parallel_size,
            "--max-model-len": launch.max_model_len,
            "--max-num-seqs": sequences,
            "--speculative-config": _speculative_config(launch),
        }
        extra = launch.extra_args if launch.method != "none" else _without(_NEEDS_SPECULATION, launch.extra_args)
        chosen = {_flag_of(argument) for argument in extra}
        return [
            launch.target_path,
            *(f"{flag}={value}" for flag, value in defaults.items() if flag not in chosen),
            *extra,
            *(f"{flag}={value}" for flag, value in owned.items() if value is not None),
            "--served-model-name",
            *launch.served_model_names,
        ]

    def environment(self) -> dict[str, str]:
        return {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}


def _batch_limits(launch: Launch) -> tuple[int, int]:
    """Each sequence takes 1 + k tokens of a batch, so the two limits are set together."""
    tokens_a_sequence = launch.num_speculative_tokens + 1
    sequences = launch.max_num_seqs or max(1, min(_SEQUENCES, _BATCHED_TOKENS // tokens_a_sequence))
    # vLLM holds back the drafts' slots from the budget; what is left is for prompts.
    return sequences, _BATCHED_TOKENS + sequences * launch.num_speculative_tokens


def _speculative_config(launch: Launch) -> str | None:
    if launch.method == "none":
        return None
    return json.dumps(
        {
            "method": launch.method,
            "model": launch.drafter_path,
            "num_speculative_tokens": launch.num_speculative_tokens,
        }
    )


def _flag_of(argument: str) -> str:
    return re.split("[=.]", argument)[0].replace("_", "-")


def _without(flag: str, arguments: Sequence[str]) -> list[str]:
    kept, dropping = [], False
    for argument in arguments:
        if argument.startswith("-"):
            dropping = _flag_of(argument) == flag
        if not dropping:
            kept.append(argument)
    return kept
