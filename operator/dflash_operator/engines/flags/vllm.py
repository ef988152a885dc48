"""How vLLM reads its arguments, and what its kernels need."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from dflash_operator.api.model import Json
from dflash_operator.engines.flags.grammar import Grammar, Word, numbered
from dflash_operator.engines.flags.kernels import HOPPER, NEVER, SM100, SM120, Kernels, Limit, from_capability, selected
from dflash_operator.engines.parsers import REASONING_FLAG, TOOL_CALL_FLAG
from dflash_operator.engines.vllm import AUTO_TOOL_CHOICE

_OPTION = "--speculative-config."
_COUNT_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_DOTTED = re.compile(r"(--?[A-Za-z][-\w]*)[.]([^\s=]*?)([+]?)(?:=(.*))?", re.DOTALL)


def _prepare(arguments: Sequence[str]) -> list[Word]:
    """Gather each flag's --flag.key=value into one JSON value, which goes last, and respell the other flags."""
    rest, words = deque(numbered(arguments)), []
    gathered: dict[str, tuple[int, Json]] = {}
    while rest:
        position, text = rest.popleft()
        found = _DOTTED.fullmatch(text := _respelt(text))
        if found and (found[4] is not None or (rest and not rest[0].text.startswith("--"))):
            value = rest.popleft().text if found[4] is None else found[4]
            _, document = gathered.setdefault(found[1], (position, {}))
            _put(document, found[2].split("."), value.split(",") if found[3] else _dotted_value(value))
        else:
            words.append(Word(position, found[1] if found else text))
    return words + [Word(position, f"{flag}={json.dumps(value)}") for flag, (position, value) in gathered.items()]


def _respelt(text: str) -> str:
    if text.startswith("-O"):
        return "--optimization-level" + (f"={text[2:].removeprefix('=')}" if text[2:] else "")
    return re.sub(r"^--[-\w]*", lambda name: name[0].replace("_", "-"), text)


def _put(document: Json, path: list[str], value: Any) -> None:
    # No config is nearly this deep, and json.dumps has a limit.
    *parents, last = path[:32]
    for key in parents:
        if not isinstance(document.get(key), dict):
            document[key] = {}
        document = document[key]
    document[last] = value


def _dotted_value(text: str) -> Any:
    if count := re.fullmatch(r"([0-9]{1,30}(?:[.][0-9]+)?)([kKmMgGtT])", text):
        return int(float(count[1]) * _COUNT_UNITS[count[2]])
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _open_choices(values: Json, is_quantized: bool) -> Iterator[str]:
    if values.get("--tool-parser-plugin") or not values.get(AUTO_TOOL_CHOICE):
        yield TOOL_CALL_FLAG
    if values.get("--reasoning-parser-plugin") or str(values.get(REASONING_FLAG)).lower() in ("", "none"):
        yield REASONING_FLAG
    # vLLM goes by the checkpoint, and some formats take any name, such as auto_round. Two methods became plugins.
    if is_quantized or values.get("--quantization") in ("bitsandbytes", "gguf"):
        yield "--quantization"


def _kernels(values: Json) -> Iterator[Kernels]:
    target = selected(
        values,
        backend=("--attention-backend", "--attention-config.backend"),
        backend_version=("--attention-config.flash_attn_version",),
        kv_dtype=("--kv-cache-dtype",),
        quantization=("--quantization",),
    )
    # With a backend for each kind of layer, which one runs depends on the model.
    yield target | selected(values, backend=("--attention-config.backend_per_kind",))
    # A drafter inherits the KV cache's dtype. Unless it is given a backend, it picks one that fits.
    drafter = selected(
        values, backend=(f"{_OPTION}attention_backend",), kv_dtype=(f"{_OPTION}kv_cache_dtype", "--kv-cache-dtype")
    )
    if values.get(f"{_OPTION}kv_cache_dtype") == "auto":
        drafter.pop("kv_dtype", None)
    if "backend" in drafter:
        yield drafter


_E4M3 = ("fp8", "fp8_e4m3")
_FP8 = (*_E4M3, "fp8_e5m2")
_NVFP4 = ("nvfp4", "nvfp4_4over6")
_PER_TOKEN_HEAD = ("int4_per_token_head", "int8_per_token_head", "fp8_per_token_head")
_TURBOQUANT = ("turboquant_k8v4", "turboquant_4bit_nc", "turboquant_k3v4_nc", "turboquant_3bit_nc")
_FLASH, _FLASHINFER, _TRITON, _FLEX = ("FLASH_ATTN",), ("FLASHINFER",), ("TRITON_ATTN",), ("FLEX_ATTENTION",)
_ANY_BACKEND = "Remove the backend, so that vLLM picks one that fits."
_OTHER_BACKEND = "Write FLASHINFER as the backend, or leave the KV cache's dtype at auto."
_PLAIN_CACHE = "Leave the KV cache's dtype at auto."
_OTHER_FORMAT = "Use a target in another format, such as AWQ."
_HALF = "Add --dtype=float16 to engine.extraArgs."
_BY_CHECKPOINT = "Remove --quantization: vLLM then picks a faster kernel, which takes bfloat16."

# From the backends' supports_compute_capability and supports_kv_cache_dtype, the quantizations' get_min_capability and
# get_supported_act_dtypes, and the CUDA platform's check_if_supports_dtype. The first that applies is reported.
_LIMITS = (
    Limit({"dtype": ("bfloat16",)}, from_capability(80), _HALF),
    Limit({"backend": _FLASH}, from_capability(80), _ANY_BACKEND),
    Limit({"backend": _FLASHINFER}, from_capability(80), _ANY_BACKEND, since=(0, 24, 0)),
    Limit({"backend": ("FLASH_ATTN_MLA", "FLASH_ATTN_MLA_SPARSE")}, (HOPPER,), _ANY_BACKEND),
    Limit({"backend": ("FLASHMLA", "FLASHMLA_SPARSE")}, (HOPPER, SM100), _ANY_BACKEND),
    Limit(
        {"backend": ("CUTLASS_MLA", "FLASHINFER_MLA", "FLASHINFER_MLA_SPARSE", "FLASHINFER_TS", "TOKENSPEED_MLA")},
        (SM100,),
        _ANY_BACKEND,
    ),
    Limit({"backend": ("B12X", "FLASHINFER_MLA_SPARSE_SM120")}, (SM120,), _ANY_BACKEND),
    Limit({"backend": _FLASH, "kv_dtype": _E4M3}, (HOPPER,), _OTHER_BACKEND, before=(0, 27, 0)),
    Limit({"backend": _FLASH, "kv_dtype": _E4M3}, (HOPPER, SM100), _OTHER_BACKEND),
    Limit({"backend": _FLASH, "kv_dtype": _E4M3, "backend_version": ("2",)}, NEVER, _OTHER_BACKEND),
    Limit({"backend": _FLASH, "kv_dtype": ("fp8_e5m2",)}, NEVER, _OTHER_BACKEND),
    Limit({"backend": _FLEX, "kv_dtype": _FP8}, NEVER, _OTHER_BACKEND),
    Limit({"backend": _TRITON, "kv_dtype": _E4M3}, from_capability(89), _OTHER_BACKEND),
    Limit({"backend": _TRITON, "kv_dtype": _FP8}, from_capability(89), _OTHER_BACKEND, since=(0, 24, 0)),
    # Only the Triton backend has this one, and Gemma 4 is given that backend where FlashAttention 4 does not run.
    Limit({"kv_dtype": ("fp8_per_token_head",)}, from_capability(89), "Write int8_per_token_head."),
    Limit({"model_type": ("gemma4",), "backend": (None,), "kv_dtype": _E4M3}, from_capability(89), _PLAIN_CACHE),
    Limit({"backend": _FLASH + _FLASHINFER + _FLEX, "kv_dtype": _PER_TOKEN_HEAD + _TURBOQUANT}, NEVER, _ANY_BACKEND),
    Limit({"backend": _TRITON, "kv_dtype": _TURBOQUANT}, NEVER, _ANY_BACKEND),
    Limit({"backend": _FLASH + _TRITON + _FLEX, "kv_dtype": _NVFP4}, NEVER, _ANY_BACKEND),
    Limit({"kv_dtype": _NVFP4}, (SM100,), _PLAIN_CACHE, since=(0, 25, 0), before=(0, 32, 0)),
    Limit({"kv_dtype": ("nvfp4_4over6",)}, (SM100,), _PLAIN_CACHE),
    Limit({"checkpoint": ("fp8",), "kv_dtype": ("fp8_e5m2",)}, NEVER, "Write fp8_e4m3, or leave the dtype at auto."),
    Limit({"checkpoint": ("modelopt FP8",)}, from_capability(89), "Use vLLM 0.27.0 or later.", before=(0, 27, 0)),
    Limit({"checkpoint": ("modelopt FP8", "mxfp4", "fbgemm_fp8")}, from_capability(80), _OTHER_FORMAT),
    Limit({"checkpoint": ("fp_quant",)}, from_capability(100), _OTHER_FORMAT),
    Limit({"quantization": ("experts_int8", "mxfp4", "fbgemm_fp8")}, from_capability(80), "Remove --quantization."),
    Limit({"quantization": ("awq",), "dtype": ("bfloat16",)}, NEVER, _BY_CHECKPOINT, before=(0, 24, 0)),
    Limit({"quantization": ("gptq",), "dtype": ("bfloat16",)}, NEVER, _BY_CHECKPOINT, before=(0, 22, 0)),
)

GRAMMAR = Grammar(
    count_units=_COUNT_UNITS,
    option_prefix=_OPTION,
    repo_flags=("--tokenizer", "--hf-config-path", "--generation-config", "--lora-modules", "--default-mm-loras"),
    kernels=_kernels,
    limits=_LIMITS,
    plugin_variables=("VLLM_PLUGINS", "PYTHONPATH"),
    prepare=_prepare,
    corrections={
        "--optimization-level": {"choices": ("0", "1", "2", "3")},
        f"{_OPTION}tensor_parallel_size": {"refusal": "use draft_tensor_parallel_size"},
    },
    needs={AUTO_TOOL_CHOICE: TOOL_CALL_FLAG, "--enable-log-outputs": "--enable-log-requests"},
    open_choices=_open_choices,
    dashes_in_options_since=(0, 26, 0),
    retired_variables={"VLLM_ATTENTION_BACKEND": "--attention-backend"},
)
