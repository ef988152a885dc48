"""An estimate of what fits on the GPUs. It is computed from sizes, and leaves out activations and CUDA graphs."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dflash_operator.api.speculation import METHODS_WITH_A_DRAFTER
from dflash_operator.models.caches import Cache, Caches, KvCache, RecurrentState
from dflash_operator.models.drafter import DrafterModel
from dflash_operator.models.limits import MIB
from dflash_operator.models.safetensors import Tensor
from dflash_operator.models.target import Target
from dflash_operator.preflight.facts import Facts

_ENDLESS = 2**31
_FLOAT_WIDTHS = {"F32": 4, "F16": 2, "BF16": 2}
_KV_SCHEMES = ("quantization_config.kv_cache_scheme", "quantization_config.kv_cache_quant_algo")

# By the nvidia.com/gpu.product label, for cards whose label does not end in their size.
_MEMORY_MIB = {
    "NVIDIA-RTX-A6000": 49140,
    "NVIDIA-RTX-6000-Ada-Generation": 49140,
    "NVIDIA-RTX-A5000": 24564,
    "NVIDIA-GeForce-RTX-3090": 24576,
    "NVIDIA-GeForce-RTX-4090": 24564,
    "NVIDIA-A10": 23028,
    "NVIDIA-A10G": 23028,
    "NVIDIA-A40": 46068,
    "NVIDIA-L4": 23034,
    "NVIDIA-L40": 46068,
    "NVIDIA-L40S": 46068,
    "NVIDIA-H100-PCIe": 81559,
    "NVIDIA-H200": 143771,
    "Tesla-T4": 15360,
}


def memory_mib(product: str) -> int | None:
    """Return a GPU's memory from its label. Use the last size in it, since a MIG slice names its card first."""
    sizes = re.findall(r"(?<![0-9])([0-9]{1,4})gb", product.lower())
    return int(sizes[-1]) * 1024 if sizes else _MEMORY_MIB.get(product.removesuffix("-SHARED"))


def smallest_first(products: Iterable[str]) -> list[str]:
    """Sort GPUs by their memory. Those whose memory is not known come last."""
    return sorted(set(products), key=lambda product: (memory_mib(product) or math.inf, product))


@dataclass(frozen=True)
class Estimate:
    """Estimated memory use in bytes, over all the GPUs that the model is split over."""

    gpus: int
    usable: int
    ceiling: int
    """The most that the engine could use: its memory share if one is set, or else all the memory."""
    weights: int
    kv_a_token: int
    state_a_request: int
    windows: tuple[tuple[int, int], ...] = ()
    """For each layer that keeps only the last tokens, how many, and the bytes of one. Not in `kv_a_token`."""

    @property
    def free(self) -> int:
        return max(0, self.usable - self.weights)

    def in_windows(self, tokens: int) -> int:
        return sum(min(tokens, window) * size for window, size in self.windows)

    def request_bytes(self, tokens: int) -> int:
        return self.state_a_request + tokens * self.kv_a_token + self.in_windows(tokens)

    def requests(self, tokens: int) -> int:
        return self.free // max(1, self.request_bytes(tokens))

    @property
    def longest_request(self) -> int:
        return bisect_right(range(1, _ENDLESS + 1), self.free, key=self.request_bytes)


def estimate(facts: Facts, tokens: int | None = None) -> Estimate | None:
    """Estimate the memory use, if the GPU is known. `tokens` overrides the number of speculative tokens."""
    setup = facts.setup
    memory = setup.gpu_memory_mib or memory_mib(setup.gpu_product or "")
    if not memory or setup.gpu_count == 0 or any(repo.tensors is None for _, repo in facts.repos()):
        return None
    gpus, width = facts.parallel_size * facts.settings.pipeline_stages, 4 if facts.dtype == "float32" else 2
    total, share = gpus * memory * MIB, facts.settings.memory_share
    caches, kv_width = (
        [*_caches_of(facts.target).of_all_layers(), *_caches_for_drafting(facts)],
        _kv_width(facts, width),
    )
    kv = [(each.window, _kv_bytes(each, facts.parallel_size, kv_width)) for each in caches if isinstance(each, KvCache)]
    drafted = facts.tokens if tokens is None else tokens
    return Estimate(
        gpus=gpus,
        usable=int(total * (share or facts.profile.memory_share(setup.release))),
        ceiling=int(total * (share or 1)),
        # Floats are cast to the engine's dtype, and quantized weights are not.
        weights=sum(each.size * width // _FLOAT_WIDTHS.get(each.dtype, width) for each in _loaded_tensors(facts)),
        kv_a_token=sum(size for window, size in kv if not window),
        state_a_request=sum(_state_bytes(each, drafted, width) for each in caches if isinstance(each, RecurrentState)),
        windows=tuple((window, size) for window, size in kv if window),
    )


def _drafts_with_its_own_head(facts: Facts) -> bool:
    return facts.drafter is None and facts.method in METHODS_WITH_A_DRAFTER


def _loaded_tensors(facts: Facts) -> Iterator[Tensor]:
    yield from facts.target.loaded_tensors(with_mtp=_drafts_with_its_own_head(facts))
    if facts.draft_model:
        yield from facts.draft_model.loaded_tensors(with_mtp=False)
    elif facts.drafter:
        yield from (facts.drafter.repo.tensors or {}).values()


def _caches_for_drafting(facts: Facts) -> Iterable[Cache]:
    drafter = facts.drafter
    if drafter is None:
        return _mtp_caches(facts.target) if _drafts_with_its_own_head(facts) else ()
    if facts.draft_model:
        return _caches_of(facts.draft_model).of_all_layers()
    if facts.method == "mtp":
        # Gemma 4's assistant declares no MTP layers, since it reads the target's cache.
        return _mtp_caches(Target(drafter.repo))
    return [_caches_of(drafter).of_an_added_layer()] * (drafter.body.layers or 0)


def _mtp_caches(model: Target) -> list[KvCache]:
    return [_caches_of(model).of_an_added_layer()] * model.mtp_layers


def _caches_of(model: Target | DrafterModel) -> Caches:
    return Caches(model.config, model.body)


def _kv_width(facts: Facts, width: int) -> float:
    """Return the bytes of one cached value. A quantized target may ask for an 8-bit cache itself."""
    dtype = facts.settings.kv_dtype
    if dtype == "auto":
        return 1 if facts.target.config.key(*_KV_SCHEMES) else width
    return 0.5 if re.search("fp4|int4|[34]bit|k3v4", dtype) else 1 if "8" in dtype else width


def _kv_bytes(cache: KvCache, parallel_size: int, width: float) -> int:
    """Return one token's bytes. With more GPUs than heads, each GPU holds a copy of one head."""
    return math.ceil(max(cache.heads, parallel_size) * cache.values_a_head * width)


def _state_bytes(state: RecurrentState, tokens: int, width: int) -> int:
    """Return one request's bytes. A recurrent layer cannot undo a token, so it keeps a state for each drafted one."""
    convolution = state.channels * max(0, state.taps - 1 + tokens) * width
    return (1 + tokens) * (state.values * (4 if state.is_float32 else width) + convolution)
