"""vLLM's command line."""

import json
from typing import Any

from dflash_operator.api.model import Json
from dflash_operator.api.speculation import UNKNOWN_METHOD
from dflash_operator.engines.dialects.base import Dialect, Drafting
from dflash_operator.engines.dialects.options import GivenOptions, OptionError
from dflash_operator.engines.flags.vllm import GRAMMAR
from dflash_operator.engines.vllm import AUTO_TOOL_CHOICE

_CONFIG = "--speculative-config"
_SCHEDULE = "num_speculative_tokens_per_batch_size"
# Flags for one key of that config. Those after the third are from the time before it.
_KEY_FLAGS = {
    "--spec-method": "method",
    "--spec-model": "model",
    "--spec-tokens": "num_speculative_tokens",
    "--speculative-model": "model",
    "--num-speculative-tokens": "num_speculative_tokens",
    "--ngram-prompt-lookup-min": "prompt_lookup_min",
    "--ngram-prompt-lookup-max": "prompt_lookup_max",
    "--speculative-draft-tensor-parallel-size": "draft_tensor_parallel_size",
    "-spec-draft-tp": "draft_tensor_parallel_size",
    "--speculative-max-model-len": "max_model_len",
    "--speculative-model-quantization": "quantization",
}
_NGRAM_LOOKUP = 5
_GONE = "the versions of vLLM that the operator knows no longer have it"


def _take_drafting(options: GivenOptions, target: str) -> Drafting:
    if not (config := _take_config(options)):
        return Drafting()
    model, revision, tokens = (config.pop(key, None) for key in ("model", "revision", "num_speculative_tokens"))
    drafting = Drafting(
        method=str(config.pop("method", None) or _method_of(str(model).lower()) or UNKNOWN_METHOD),
        model=None if model is None else str(model),
        revision=None if revision is None else str(revision),
        tokens=None if tokens is None else options.number("num_speculative_tokens", str(tokens)),
        options=config,
    )
    if drafting.method == "ngram_gpu":
        drafting.method = "ngram"
        drafting.changes.append("ngram_gpu becomes ngram, which looks for matches on the CPU.")
    if drafting.method == "ngram":
        # Either bound defaults to the other. The operator's defaults differ, so both are written.
        bound = config.get("prompt_lookup_min") or config.get("prompt_lookup_max") or _NGRAM_LOOKUP
        drafting.options = {"prompt_lookup_min": bound, "prompt_lookup_max": bound} | config
    if drafting.method.endswith("mtp"):
        drafting.method = "mtp"
    if model in (target, "ngram", "[ngram]") and drafting.method != "draft_model":
        drafting.model = None
    if schedule := _schedule(config.get(_SCHEDULE), drafting.tokens):
        drafting.schedule = schedule
        del drafting.options[_SCHEDULE]
    return drafting


def _take_config(options: GivenOptions) -> Json:
    whole: Json = {}
    by_key: Json = {}
    for option in options.take(_CONFIG, "-sc"):
        value, keys = _parsed(" ".join(option.values)), option.name.split(".")[1:]
        for key in reversed(keys[1:]):
            value = {key: value}
        if keys:
            earlier = by_key.get(keys[0])
            by_key[keys[0]] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
        elif isinstance(value, dict):
            whole = value
        else:
            raise OptionError(f"{_CONFIG} is not a JSON object: in a shell, put it in single quotes")
    # vLLM gathers the keys into one more argument, which then wins.
    config = {key.replace("-", "_"): value for key, value in (by_key or whole).items() if value is not None}
    for flag, key in _KEY_FLAGS.items():
        if (text := options.take_text(flag)) is not None:
            config[key] = _parsed(text)
    return config


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _method_of(model: str) -> str | None:
    """Tell the method from the drafter's name, as vLLM does. Failing that, it reads the drafter, and so do we."""
    if model in ("ngram", "[ngram]"):
        return "ngram"
    return next((each.rstrip("-") for each in ("eagle-", "eagle3", "dflash", "dspark") if each in model), None)


def _schedule(ranges: Any, most_tokens: int | None) -> list[Json] | None:
    """Turn ranges of batch sizes into tokensByConcurrency, if that can say the same."""
    entries: list[Json] = []
    for each in ranges if isinstance(ranges, list) else ():
        match each:
            case [int(start), int(end), int(tokens)] if start == (entries[-1]["upTo"] + 1 if entries else 1) <= end:
                entries.append({"upTo": end, "tokens": min(tokens, most_tokens or tokens)})
            case _:
                return None
    return [*entries[:-1], {"tokens": entries[-1]["tokens"]}] if entries and entries[0]["tokens"] else None


def _own_batch_limits(product: str, memory_mib: int) -> tuple[int, int] | None:
    if memory_mib < 70 * 1024 or "a100" in product.lower():
        return None
    return 1024, 16384 if memory_mib >= 160 * 1024 else 8192


DIALECT = Dialect(
    launchers=(
        ("vllm", "serve"),
        ("-m", "vllm.entrypoints.openai.api_server"),
        ("-m", "vllm.entrypoints.cli.main", "serve"),
    ),
    telltale_flags=("--gpu-memory-utilization", "--max-model-len", "--max-num-seqs", _CONFIG),
    port=8000,
    count_units=GRAMMAR.count_units,
    model=("--model",),
    max_model_len=("--max-model-len",),
    max_num_seqs=("--max-num-seqs",),
    tensor_parallel_size=("--tensor-parallel-size", "-tp"),
    other_parallel_sizes=(("--pipeline-parallel-size", "-pp"), ("--data-parallel-size", "-dp")),
    take_drafting=_take_drafting,
    secret_flags={"--hf-token": "HF_TOKEN"},
    replaced_flags={
        "--disable-log-stats": "the guard reads the engine's statistics",
        **dict.fromkeys(("--tokenizer-revision", "--code-revision"), "all of the target's files are of one commit"),
        **dict.fromkeys(
            ("--use-v2-block-manager", "--num-lookahead-slots", "--spec-decoding-acceptance-method"), _GONE
        ),
    },
    unsupported_flags={
        **dict.fromkeys(("--uds", "--grpc"), "clients must use HTTP over TCP"),
        **dict.fromkeys(("--headless", "--master-addr", "--master-port", "-n", "-r"), "a model must fit in one pod"),
    },
    tool_choice_flag=AUTO_TOOL_CHOICE,
    batch_flag="--max-num-batched-tokens",
    own_batch_limits=_own_batch_limits,
)
