"""Kernels against the GPU"""

from collections.abc import Iterator

from dflash_operator.engines.flags.kernels import Aspect, Kernels, Limit, Selected
from dflash_operator.preflight.arguments import Arguments
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.gpu_models import compute_capability
from dflash_operator.preflight.rule import Found, if_certain, if_uncertain, rule, some


@rule("KernelUnsupported", "error")
def kernel_unsupported(facts: Facts) -> Found:
    """The engine cannot run this attention backend, KV cache dtype, dtype or quantization, or this combination of them,
    on one of the GPUs."""
    return if_certain(facts, _unsupported(facts))


@rule("KernelUnverified", "warning")
def kernel_unverified(facts: Facts) -> Found:
    """As for `KernelUnsupported`, but the image is of another version or may be patched."""
    return if_uncertain(facts, _unsupported(facts))


def _unsupported(facts: Facts) -> Found:
    if facts.setup.gpu_count == 0:
        return
    arguments = facts.arguments
    gpus = {name: compute_capability(name) for name in (facts.setup.gpu_product or "", *facts.setup.other_gpu_products)}
    of_the_target, release = _of_the_target(facts), facts.setup.release or facts.profile.newest_known
    found: dict[str, str] = {}
    for chosen in arguments.grammar.kernels(arguments.values):
        kernels = {**of_the_target, **chosen}
        limits = (limit for limit in arguments.grammar.limits if limit.applies(kernels, release))
        if broken := next((limit for limit in limits if not all(map(limit.allows, gpus.values()))), None):
            what = " with ".join(_described(arguments, kernels, broken))
            found[f"{facts.engine} cannot run {what}{_where(broken, gpus)}."] = broken.fix
    yield from found.items()


def _of_the_target(facts: Facts) -> dict[Aspect, Selected]:
    config, model_type = facts.target.config, facts.target.model_type
    of_the_target: dict[Aspect, Selected] = {"model_type": Selected(model_type, "a target whose model_type is")}
    method, algorithm = (config.raw(f"quantization_config.{key}") for key in ("quant_method", "quant_algo"))
    if method:
        name = f"{method} {algorithm}" if algorithm else str(method)
        of_the_target["checkpoint"] = Selected(name, "a target that is quantized as")
    return of_the_target | {"dtype": Selected(facts.settings.dtype, "--dtype")}


def _described(arguments: Arguments, kernels: Kernels, limit: Limit) -> Iterator[str]:
    return (f"{arguments.shown(kernels[each].by)} {kernels[each].value}" for each in limit.when if each in kernels)


def _where(limit: Limit, gpus: dict[str, int | None]) -> str:
    if not limit.runs_on:
        return ", on any GPU"
    unfit = [f"{name} ({value / 10})" for name, value in gpus.items() if value and not limit.allows(value)]
    return f" on {some(unfit)}: that needs compute capability {' or '.join(map(_spelt, limit.runs_on))}"


def _spelt(capabilities: range) -> str:
    first, last = capabilities[0], capabilities[-1]
    if len(capabilities) > 100:
        return f"{first / 10} or more"
    return " or ".join(f"{major}.x" for major in range(first // 10, last // 10 + 1))
