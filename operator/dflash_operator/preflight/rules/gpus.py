"""GPU fit"""

from dflash_operator.models.limits import in_units
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.memory import Estimate, estimate, memory_mib
from dflash_operator.preflight.rule import Found, rule, some

_USUAL_REQUEST = 4096
_NOTABLE_CUT = 1 / 3


@rule("TooFewGpus", "error")
def too_few_gpus(facts: Facts) -> Found:
    """The model is split over more GPUs than the pod has."""
    needed = facts.parallel_size * facts.settings.pipeline_stages
    if (count := facts.setup.gpu_count) and needed > count:
        yield (
            f"The model is split over {needed} GPUs, but gpu.count is {count}.",
            f"Set gpu.count to {needed}, or lower engine.tensorParallelSize.",
        )


@rule("GpusTimeSliced", "warning")
def gpus_time_sliced(facts: Facts) -> Found:
    """The model is split over GPUs that are time-sliced, so two of them may be one card."""
    products = (facts.setup.gpu_product or "", *facts.setup.other_gpu_products)
    shared = next((product for product in products if product.endswith("-SHARED")), None)
    if shared and facts.parallel_size > 1:
        yield (
            f"{shared} is time-sliced: the {facts.parallel_size} GPUs that the model is split over may"
            " be one card, and other pods share their memory.",
            f"Set {_product_field(facts)} to GPUs that are not shared.",
        )


@rule("HeadsNotDivisible", "error")
def heads_not_divisible(facts: Facts) -> Found:
    """The attention heads of a model cannot be shared out evenly over the GPUs."""
    size = facts.parallel_size
    if uneven := _uneven_heads(facts, size):
        fitting = max(n for n in range(1, min(size, 64)) if not _uneven_heads(facts, n))
        yield (
            f"A tensor parallel size of {size} does not divide {' or '.join(uneven)}.",
            f"Set engine.tensorParallelSize, or gpu.count, to {fitting}.",
        )


def _uneven_heads(facts: Facts, size: int) -> list[str]:
    uneven = []
    for role, model in facts.models():
        heads, kv_heads = model.body.heads, model.body.kv_heads
        if heads and heads % size:
            uneven.append(f"the {role}'s {heads} attention heads")
        elif kv_heads and kv_heads % size and size % kv_heads:
            uneven.append(f"the {role}'s {kv_heads} key-value heads")
    if facts.target.linear_key_heads % size:
        uneven.append(f"the target's {facts.target.linear_key_heads} linear attention heads")
    return uneven


@rule("WeightsDoNotFit", "error")
def weights_do_not_fit(facts: Facts) -> Found:
    """The weights alone are more than the GPUs' memory."""
    if (fit := estimate(facts)) and fit.weights >= fit.ceiling and not facts.settings.shrinks_weights:
        larger = "drop that GPU from the list" if facts.setup.other_gpu_products else "choose a larger gpu.product"
        yield (
            f"The weights take {in_units(fit.weights)}, and the engine may use at most {in_units(fit.ceiling)}"
            f" {_where(facts, fit)}.",
            f"Raise gpu.count and engine.tensorParallelSize, {larger}, or use a quantized target.",
        )


@rule("ContextMayNotFit", "warning")
def context_may_not_fit(facts: Facts) -> Found:
    """By the estimate, one request of the longest length does not fit. vLLM then refuses to start."""
    if (fit := _usable_estimate(facts)) and facts.context and fit.longest_request < facts.context:
        shorter = fit.longest_request * 3 // 4 // 1024 * 1024
        yield (
            f"After the weights, {in_units(fit.free)} is left: enough for one request of about"
            f" {fit.longest_request:,} tokens, but requests may have {facts.context:,}.",
            (f"Set engine.maxModelLen to {shorter}" if shorter else "Use a quantized target") + ", or add GPUs.",
        )


@rule("SequencesMayNotFit", "warning")
def sequences_may_not_fit(facts: Facts) -> Found:
    """By the estimate, the recurrent state of `maxNumSeqs` requests does not fit, however short they are."""
    fit, sequences = _usable_estimate(facts), facts.setup.max_num_seqs
    if fit and sequences and fit.state_a_request and fit.requests(0) < sequences:
        yield (
            f"engine.maxNumSeqs is {sequences}, but at most about {fit.requests(0)} requests fit: each holds"
            f" {in_units(fit.state_a_request)} of recurrent state.",
            _for_more_requests(facts),
        )


@rule("SpeculationCutsRequests", "warning")
def speculation_cuts_requests(facts: Facts) -> Found:
    """By the estimate, speculation takes so much memory that at least a third fewer requests can run at once."""
    fit = _usable_estimate(facts) if facts.tokens else None
    if not (fit and (plain := estimate(facts.falling_back_to("none")))):
        return
    length = _usual_length(facts)
    requests, without = fit.requests(length), plain.requests(length)
    allowed = facts.settings.sequences or facts.setup.max_num_seqs or without
    if without and requests <= min(without, allowed) * (1 - _NOTABLE_CUT):
        mtp = _estimate_with_mtp(facts)
        with_mtp = f"{mtp.requests(length):,} with mtp and " if mtp else ""
        accept = f" If {requests:,} are enough, set engine.maxNumSeqs to that." if requests else ""
        yield (
            f"With {facts.method} at {facts.tokens} tokens, at most about {requests:,} requests of {length:,} tokens"
            f" fit at once, against {with_mtp}{without:,} with no speculation. Further requests wait.",
            _for_more_requests(facts) + accept,
        )


def _estimate_with_mtp(facts: Facts) -> Estimate | None:
    is_an_alternative = facts.method != "mtp" and facts.target.mtp_layers and facts.target.mtp_tensors()
    return estimate(facts.falling_back_to("mtp")) if is_an_alternative else None


@rule("MemoryEstimate", "info")
def memory_estimate(facts: Facts) -> Found:
    """How many requests fit at once, from the weights, the KV cache and the recurrent state. Computed, not measured."""
    if fit := _usable_estimate(facts):
        tokens = _usual_length(facts)
        sizes = {"of recurrent state": fit.state_a_request, "for its attention windows": fit.in_windows(tokens)}
        more = " and ".join(f"{in_units(size)} {what}" for what, size in sizes.items() if size)
        state = f", and a request {more}" if more else ""
        yield (
            f"At most about {fit.requests(tokens):,} requests of {tokens:,} tokens fit at once. Of"
            f" {in_units(fit.usable)} {_where(facts, fit)}, the weights leave {in_units(fit.free)}; a token takes"
            f" {in_units(fit.kv_a_token)} of KV cache{state}.",
            _for_more_requests(facts),
        )


@rule("MemoryUnchecked", "info")
def memory_unchecked(facts: Facts) -> Found:
    """GPU fit was not estimated, because the GPU's memory is unknown or arguments change the weights' size."""
    setup = facts.setup
    if setup.gpu_count == 0:
        return
    if not setup.gpu_memory_mib and not memory_mib(setup.gpu_product or ""):
        why = f"the memory of {setup.gpu_product} is not known" if setup.gpu_product else "no GPU is named"
        yield f"GPU fit was not estimated: {why}.", "Pass --gpu-count, and --gpu-product or --gpu-memory."
    elif facts.settings.shrinks_weights:
        yield "GPU fit was not estimated: the arguments change the weights' size.", "None needed if the engine starts."
    elif not setup.gpu_memory_mib and (unknown := [each for each in setup.other_gpu_products if not memory_mib(each)]):
        yield (
            f"GPU fit was estimated for {setup.gpu_product}, but the memory of {some(unknown)} is not known.",
            "If that is less, check again with --gpu-memory.",
        )


def _usable_estimate(facts: Facts) -> Estimate | None:
    fit = estimate(facts)
    if not (fit and fit.request_bytes(1) and facts.target.repo.config) or facts.settings.shrinks_weights:
        return None
    return fit if fit.weights < fit.ceiling else None


def _usual_length(facts: Facts) -> int:
    return min(_USUAL_REQUEST, facts.context or _USUAL_REQUEST)


def _where(facts: Facts, fit: Estimate) -> str:
    which = " (the smallest of gpu.products)" if facts.setup.other_gpu_products else ""
    return f"on {fit.gpus} x {facts.setup.gpu_product or 'GPU'}{which}"


def _product_field(facts: Facts) -> str:
    return "gpu.products" if facts.setup.other_gpu_products else "gpu.product"


def _for_more_requests(facts: Facts) -> str:
    fewer = facts.tokens // 2
    if fewer and (fit := estimate(facts, fewer)) and fit.state_a_request:
        return (
            f"For more, lower speculation.numSpeculativeTokens: at {fewer}, the state takes"
            f" {in_units(fit.state_a_request)} a request. Or add GPUs."
        )
    return "For more, add GPUs or use a quantized target."
