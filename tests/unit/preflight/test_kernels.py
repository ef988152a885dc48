import pytest

from dflash_operator.preflight.gpu_models import compute_capability
from tests.unit.preflight.pairs import Pair

SGLANG = {"engine": "sglang", "release": (1, 0, 1)}
T4, AMPERE, ADA, HOPPER, B200 = "Tesla-T4", "NVIDIA-RTX-A6000", "NVIDIA-L40S", "NVIDIA-H200", "NVIDIA-B200"
RTX_PRO = "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"
GPUS = (T4, AMPERE, ADA, HOPPER, B200, RTX_PRO)
FLASH_FP8 = "--attention-backend=FLASH_ATTN --kv-cache-dtype=fp8"


def findings(pair, arguments, **setup):
    pair.served(extra_args=tuple(arguments.split()), **setup)
    return [each for each in pair.complaints() if each.code.startswith(("Kernel", "Argument"))]


def runs_on(pair, arguments, **setup):
    return [gpu for gpu in GPUS if not findings(pair, arguments, gpu_product=gpu, **setup)]


@pytest.mark.parametrize(
    ("arguments", "setup", "gpus"),
    [
        ("", {}, GPUS[1:]),
        ("--dtype=half", {}, GPUS),
        ("--dtype=auto", {}, GPUS),
        ("--kv-cache-dtype=fp8", {}, GPUS[1:]),
        (FLASH_FP8, {}, (HOPPER, B200)),
        (FLASH_FP8, {"release": (0, 26, 0)}, (HOPPER,)),
        ("-ac.backend flash_attn --kv_cache_dtype fp8_e4m3", {}, (HOPPER, B200)),
        ('--attention-config={"backend":"FLASH_ATTN","flash_attn_version":2} --kv-cache-dtype=fp8', {}, ()),
        (f"{FLASH_FP8} -ac.backend_per_kind.full_attention=FLASHINFER", {}, GPUS[1:]),
        (f"{FLASH_FP8} --attention-backend=FLASHINFER", {}, GPUS[1:]),
        ("--attention-backend=FLASH_ATTN --kv-cache-dtype=fp8_e5m2", {}, ()),
        ("--attention-backend=TRITON_ATTN --kv-cache-dtype=fp8", {}, GPUS[2:]),
        ("--attention-backend=TRITON_ATTN --kv-cache-dtype=int8_per_token_head", {}, GPUS[1:]),
        ("--attention-backend=CUTLASS_MLA", {}, (B200,)),
        ("--kv-cache-dtype=nvfp4", {"release": (0, 31, 0)}, (B200,)),
        ("--kv-cache-dtype=nvfp4", {}, GPUS[1:]),
        ("--quantization=awq", {"release": (0, 23, 0)}, ()),
        ("--kv-cache-dtype=fp8", {"extra_options": {"attention_backend": "FLASH_ATTN"}}, (HOPPER, B200)),
        (
            "--kv-cache-dtype=fp8",
            {"extra_options": {"attention_backend": "FLASH_ATTN", "kv_cache_dtype": "auto"}},
            GPUS[1:],
        ),
        ("", SGLANG, GPUS),
        ("--attention-backend=fa3", SGLANG, (AMPERE, ADA, HOPPER)),
        ("--attention-backend=fa3 --kv-cache-dtype=fp8_e4m3", SGLANG, (HOPPER,)),
        ("--attention-backend=fa3 --kv-cache-dtype=fp8_e5m2", SGLANG, GPUS),
        ("--attention-backend=flashinfer --decode-attention-backend=trtllm_mha", SGLANG, GPUS[3:]),
        ("--kv-cache-dtype=nvfp4", SGLANG, (B200, RTX_PRO)),
        ("", SGLANG | {"extra_options": {"draft_attention_backend": "fa3"}}, (AMPERE, ADA, HOPPER)),
    ],
)
def test_the_gpus_that_run_a_setting(tmp_path, arguments, setup, gpus):
    assert runs_on(Pair(tmp_path), arguments, **setup) == list(gpus)


@pytest.mark.parametrize(
    ("target", "arguments", "setup", "gpus"),
    [
        ({"model_type": "gemma4"}, "--kv-cache-dtype=fp8", {}, GPUS[2:]),
        ({"quantization_config": {"quant_method": "fp8"}}, "--kv-cache-dtype=fp8_e5m2", {}, ()),
        ({"quantization_config": {"quant_method": "modelopt", "quant_algo": "FP8"}}, "", SGLANG, GPUS[2:]),
        ({"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}, "", {}, GPUS[1:]),
        ({"quantization_config": {"quant_method": "auto-round"}}, "--quantization=auto_round", {}, GPUS[1:]),
    ],
)
def test_the_target_counts_too(tmp_path, target, arguments, setup, gpus):
    assert runs_on(Pair(tmp_path).target(**target), arguments, **setup) == list(gpus)


def test_of_a_mixed_pool_the_gpus_that_cannot_run_it_are_named(tmp_path):
    [finding] = findings(Pair(tmp_path), FLASH_FP8, gpu_product=HOPPER, other_gpu_products=(ADA, "Unheard-Of"))
    assert (finding.code, finding.message) == (
        "KernelUnsupported",
        "vLLM 0.35.0 cannot run --attention-backend FLASH_ATTN with --kv-cache-dtype fp8 on NVIDIA-L40S (8.9): that"
        " needs compute capability 9.x or 10.x.",
    )


def test_an_unknown_gpu_is_refused_only_what_no_gpu_runs_and_a_cpu_nothing(tmp_path):
    never = "--attention-backend=FLASH_ATTN --kv-cache-dtype=fp8_e5m2"
    assert findings(Pair(tmp_path), FLASH_FP8, gpu_product="Unheard-Of") == []
    assert "on any GPU" in findings(Pair(tmp_path), never, gpu_product=None)[0].message
    assert findings(Pair(tmp_path), never, gpu_count=0) == []


def test_a_patched_image_draws_a_warning(tmp_path):
    [finding] = findings(Pair(tmp_path), FLASH_FP8, image="lab/vllm:v0.35.0")
    assert (finding.code, finding.severity) == ("KernelUnverified", "warning")


@pytest.mark.parametrize(
    ("product", "capability"),
    [
        ("NVIDIA-A100-SXM4-80GB-MIG-3g.40gb", 80),
        ("NVIDIA-A10G", 86),
        ("NVIDIA-RTX-A6000-SHARED", 86),
        ("NVIDIA GeForce RTX 3090 Ti", 86),
        ("NVIDIA-RTX-6000-Ada-Generation", 89),
        ("Quadro-RTX-6000", 75),
        ("NVIDIA-H100-80GB-HBM3", 90),
        ("NVIDIA-GB200", 100),
        ("NVIDIA-GeForce-RTX-5090", 120),
        ("AMD-Instinct-MI300X", None),
    ],
)
def test_a_label_gives_the_compute_capability(product, capability):
    assert compute_capability(product) == capability
