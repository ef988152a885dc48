"""How SGLang reads its arguments, and what its kernels need."""

from collections.abc import Iterator, Sequence

from dflash_operator.api.model import Json
from dflash_operator.engines.flags.grammar import Grammar, Word, numbered
from dflash_operator.engines.flags.kernels import HOPPER, SM100, SM120, Kernels, Limit, from_capability, selected

_OPTION = "--speculative-"
_FRACTION = {"bounds": {">": 0, "<=": 1}}
_FRACTION_OR_ZERO = {"bounds": {">=": 0, "<=": 1}}


def _prepare(arguments: Sequence[str]) -> list[Word]:
    """Take out --model-type, which `sglang serve` reads before its parser runs."""
    words = zip(["", *arguments], numbered(arguments), strict=False)
    return [word for last, word in words if "--model-type" not in (last, word.text.partition("=")[0])]


def _kernels(values: Json) -> Iterator[Kernels]:
    if (values.get("--attention-backend"), values.get("--kv-cache-dtype")) == ("fa3", "fp8_e5m2"):
        values = values | {"--attention-backend": "triton"}  # SGLang does this itself.
    for phase in ("--prefill-attention-backend", "--decode-attention-backend"):
        yield selected(
            values,
            backend=(phase, "--attention-backend"),
            kv_dtype=("--kv-cache-dtype",),
            quantization=("--quantization",),
        )
    # For a DFlash drafter, it replaces other backends that do not fit.
    if values.get(backend := f"{_OPTION}draft-attention-backend") in ("fa3", "triton"):
        yield selected(values, backend=(backend,), kv_dtype=(f"{_OPTION}draft-kv-cache-dtype",))


_ANY_BACKEND = "Remove the backend, so that SGLang picks one that fits."
_OTHER_BACKEND = "Write flashinfer as the backend, or leave the KV cache's dtype at auto."
_OTHER_CACHE = "Write fp8_e4m3, or leave the KV cache's dtype at auto."
_OTHER_FORMAT = "Use a target in another format, such as AWQ."

# From its attention registry, its hooks on arguments and the quantizations' get_min_capability. The two on fp8_e4m3
# are the limits of FlashAttention 3 and of Triton themselves. The first that applies is reported.
_LIMITS = (
    Limit({"backend": ("fa3",)}, (range(80, 100),), _ANY_BACKEND),
    Limit({"backend": ("trtllm_mha",)}, (HOPPER, SM100, SM120), _ANY_BACKEND),
    Limit({"backend": ("trtllm_mla",)}, from_capability(100), _ANY_BACKEND),
    Limit({"backend": ("cutedsl_mla",)}, (SM100,), _ANY_BACKEND),
    Limit({"backend": ("fa3",), "kv_dtype": ("fp8_e4m3",)}, (HOPPER,), _OTHER_BACKEND),
    Limit({"backend": ("triton",), "kv_dtype": ("fp8_e4m3",)}, from_capability(89), _OTHER_BACKEND),
    Limit({"kv_dtype": ("nvfp4",)}, (SM100, SM120), _OTHER_CACHE),
    Limit({"kv_dtype": ("mxfp8",)}, from_capability(90), _OTHER_CACHE),
    Limit({"checkpoint": ("modelopt FP8",)}, from_capability(89), _OTHER_FORMAT),
    Limit({"quantization": ("w8a8_fp8", "modelopt_fp8")}, from_capability(89), "Remove --quantization."),
    Limit({"quantization": ("w4afp8",)}, from_capability(90), _OTHER_FORMAT),
)

GRAMMAR = Grammar(
    count_units={"k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40},
    option_prefix=_OPTION,
    repo_flags=("--tokenizer-path", "--lora-paths", f"{_OPTION}token-map"),
    kernels=_kernels,
    limits=_LIMITS,
    plugin_variables=("SGLANG_PLUGINS", "PYTHONPATH"),
    prepare=_prepare,
    corrections={
        "--mem-fraction-static": _FRACTION,
        "--swa-full-tokens-ratio": _FRACTION,
        "--hicache-host-memory-fraction": _FRACTION,
        "--disaggregation-decode-host-receive-threshold": _FRACTION_OR_ZERO,
        "--json-model-override-args": {"type": "json"},
        "--model-loader-extra-config": {"type": "json"},
    },
)
