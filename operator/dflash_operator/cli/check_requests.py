"""What is to be checked, from flags or from a spec."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, replace

from dflash_operator.api.host_access import host_access_of
from dflash_operator.api.spec import Spec
from dflash_operator.cli.argument_types import whole_number
from dflash_operator.engines.profile import Ability, Release, parse_release, release_of_image
from dflash_operator.engines.registry import DEFAULT_ENGINE, PROFILES, other_engine_of
from dflash_operator.models.addresses import Address, parse_address
from dflash_operator.models.faults import InputError
from dflash_operator.preflight.facts import METHODS
from dflash_operator.preflight.memory import smallest_first
from dflash_operator.preflight.setup import PreflightSetup

DEFAULT_GPU_PRODUCT = "NVIDIA-RTX-A6000"
DEFAULT_GPU_COUNT = 2

# A spec has its own field for each, and it would be unclear which counts.
_MODEL_FLAGS = ("target", "drafter", "config_overrides", "method", "num_speculative_tokens")
_ENGINE_FLAGS = ("engine", "engine_arg", "engine_ability", "tensor_parallel_size", "max_model_len", "max_num_seqs")
_PARSER_FLAGS = ("reasoning_parser", "tool_call_parser")

_count, _positive = whole_number(0), whole_number(1)


@dataclass(frozen=True)
class CheckRequest:
    name: str | None
    target: Address
    drafter: Address | None
    setup: PreflightSetup
    fallback_drafter: Address | None = None


def add_setup_arguments(parser: argparse.ArgumentParser) -> None:
    serving = parser.add_argument_group("how they are to be served")
    serving.add_argument("--method", choices=METHODS, help="default: the drafter's, or none")
    serving.add_argument("--num-speculative-tokens", type=_positive, metavar="K", help="default: from the block size")
    serving.add_argument("--engine", choices=tuple(PROFILES), help=f"default: {DEFAULT_ENGINE}")
    serving.add_argument("--engine-arg", action="append", metavar="ARG", help="as in --engine-arg=--dtype=float16")
    serving.add_argument(
        "--engine-ability",
        action="append",
        choices=[each.value for each in Ability],
        metavar="NAME",
        help="a feature that a patched image adds to its engine version, such as MixedLayers",
    )
    serving.add_argument("--tensor-parallel-size", type=_positive, metavar="N", help="default: the GPU count")
    serving.add_argument("--max-model-len", type=_positive, metavar="TOKENS", help="default: the target's context")
    serving.add_argument("--max-num-seqs", type=_positive, metavar="N", help="the most requests in one batch")
    serving.add_argument("--reasoning-parser", metavar="NAME", help="as engine.reasoningParser")
    serving.add_argument("--tool-call-parser", metavar="NAME", help="as engine.toolCallParser")
    site = parser.add_argument_group("cluster defaults", "Used for the fields that a manifest leaves out.")
    site.add_argument("--engine-version", metavar="VERSION", help="default: the newest that is known")
    site.add_argument("--engine-image", metavar="IMAGE", help="its tag gives the version")
    site.add_argument(
        "--gpu-product",
        metavar="LABEL",
        help=f"several as A,B; for a manifest, {DEFAULT_GPU_PRODUCT} by default",
    )
    site.add_argument("--gpu-count", type=_count, metavar="N", help=f"for a manifest, {DEFAULT_GPU_COUNT} by default")
    site.add_argument("--gpu-memory", type=_positive, metavar="MIB", help="per GPU, if its label does not give it")


def from_flags(options: argparse.Namespace) -> CheckRequest:
    if options.config_overrides and not options.drafter:
        raise InputError("WrongUsage", "--config-overrides needs --drafter")
    engine = options.engine or DEFAULT_ENGINE
    setup = PreflightSetup(
        engine=engine,
        release=_release_of_site(options, engine),
        method=options.method,
        num_speculative_tokens=options.num_speculative_tokens,
        config_overrides=options.config_overrides,
        gpu_count=options.gpu_count,
        gpu_memory_mib=options.gpu_memory,
        tensor_parallel_size=options.tensor_parallel_size,
        max_model_len=options.max_model_len,
        max_num_seqs=options.max_num_seqs,
        extra_args=tuple(options.engine_arg or ()),
        abilities=frozenset(map(Ability, options.engine_ability or ())),
        image=options.engine_image,
        reasoning_parser=getattr(options, "reasoning_parser", None),
        tool_call_parser=getattr(options, "tool_call_parser", None),
    )
    setup = _on_gpus(setup, [options.gpu_product or ""])
    drafter = parse_address(options.drafter) if options.drafter else None
    return CheckRequest(None, parse_address(options.target), drafter, setup)


def from_spec(
    options: argparse.Namespace, spec: Spec, name: str | None = None, *, allow_host_path: bool = True
) -> CheckRequest:
    in_a_spec = (*_MODEL_FLAGS, *_ENGINE_FLAGS, *_PARSER_FLAGS)
    if given := [flag for flag in in_a_spec if getattr(options, flag, None) is not None]:
        raise InputError("WrongUsage", f"remove --{given[0].replace('_', '-')}: a manifest has a field for it")
    engine, gpu, fallback = spec.engine, spec.gpu, spec.speculation.drafting_fallback
    release = _release_of_site(options, engine.name or DEFAULT_ENGINE)
    if engine.version:
        release = parse_release(engine.version)
    elif engine.image:
        release = release_of_image(engine.image) or parse_release(options.engine_version or "")
    setup = PreflightSetup(
        engine=engine.name or DEFAULT_ENGINE,
        release=release,
        method=spec.speculation.method,
        num_speculative_tokens=spec.speculation.num_speculative_tokens,
        config_overrides=spec.drafter.config_overrides if spec.drafter else None,
        gpu_count=next(n for n in (gpu.count, options.gpu_count, DEFAULT_GPU_COUNT) if n is not None),
        gpu_memory_mib=options.gpu_memory,
        tensor_parallel_size=engine.tensor_parallel_size,
        max_model_len=engine.max_model_len,
        max_num_seqs=engine.max_num_seqs,
        extra_args=tuple(engine.extra_args or ()),
        environment={variable.name: variable.value for variable in engine.env or ()},
        extra_options=spec.speculation.extra_options or {},
        schedule=tuple(spec.speculation.tokens_by_concurrency or ()),
        abilities=frozenset(map(Ability, engine.abilities or ())),
        served_model_names=tuple(spec.served_model_names or [spec.target.location.name]),
        image=engine.image or _image_of_site(options, engine.name or DEFAULT_ENGINE),
        host_access=() if allow_host_path else tuple(host_access_of(spec.storage, spec.pod_template)),
        reasoning_parser=engine.reasoning_parser,
        tool_call_parser=engine.tool_call_parser,
        fallback_method=fallback.method if fallback else PreflightSetup.fallback_method,
    )
    of_the_site = DEFAULT_GPU_PRODUCT if options.gpu_product is None else options.gpu_product
    setup = _on_gpus(setup, gpu.products_or(of_the_site))
    drafter, spare = (each.location if each else None for each in (spec.drafter, spec.speculation.fallback_drafter))
    return CheckRequest(name, spec.target.location, drafter, setup, spare)


def _on_gpus(setup: PreflightSetup, products: Iterable[str]) -> PreflightSetup:
    """Set the GPUs that a pod may run on. The flag separates several with commas, which no label contains."""
    labels = filter(None, (label.strip() for each in products for label in each.split(",")))
    smallest, *others = smallest_first(labels) or [""]
    return replace(setup, gpu_product=smallest or None, other_gpu_products=tuple(others))


def _release_of_site(options: argparse.Namespace, engine: str) -> Release | None:
    if options.engine_version:
        return parse_release(options.engine_version)
    if image := _image_of_site(options, engine):
        return release_of_image(image)
    return PROFILES[engine].newest_known


def _image_of_site(options: argparse.Namespace, engine: str) -> str | None:
    """Return the site's image if it is this engine's. One file may hold resources of several engines."""
    image: str | None = options.engine_image
    return None if not image or other_engine_of(image, engine) else image
