"""An estimate of what fits on the GPUs. It is computed from sizes, and leaves out activations and CUDA graphs."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from dflash_operator.models.body import LINEAR, SLIDING, Body
from dflash_operator.models.limits import MIB
from dflash_operator.models.repo import Repo
from dflash_operator.preflight.facts import Facts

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

    @property
    def free(self) -> int:
        return max(0, self.usable - self.weights)

    def requests(self, tokens: int) -> int:
        return self.free // max(1, self.state_a_request + tokens * self.kv_a_token)

    @property
    def longest_request(self) -> int:
        return max(0, self.free - self.state_a_request) // max(1, self.kv_a_token)


def estimate(facts: Facts, tokens: int | None = None) -> Estimate | None:
    """Estimate the memory use, if the GPU is known. `tokens` overrides the number of speculative tokens."""
    setup = facts.setup
    memory = setup.gpu_memory_mib or memory_mib(setup.gpu_product or "")
    if not memory or setup.gpu_count == 0 or any(repo.tensors is None for _, repo in facts.repos()):
        return None
    gpus, width = facts.parallel_size * facts.settings.pipeline_stages, 4 if facts.dtype == "float32" else 2
    total, share = gpus * memory * MIB, facts.settings.memory_share
    return Estimate(
        gpus=gpus,
        usable=int(total * (share or facts.profile.memory_share(setup.release))),
        ceiling=int(total * (share or 1)),
        weights=sum(_loaded_bytes(repo, width) for _, repo in facts.repos()),
        kv_a_token=_kv_values(facts) * (1 if "8" in facts.settings.kv_dtype else width),
        state_a_request=_state_bytes(facts, facts.tokens if tokens is None else tokens, width),
    )


def _loaded_bytes(repo: Repo, width: int) -> int:
    """Return the weights' size in memory. Floats are cast to the engine's dtype, and quantized weights are not."""
    widths = {"F32": 4, "F16": 2, "BF16": 2}
    return sum(t.size * width // widths.get(t.dtype, width) for t in (repo.tensors or {}).values())


def _kv_values(facts: Facts) -> int:
    """Count one token's KV cache values. The drafter's sliding layers count fully, as some engines keep them."""
    target = facts.target
    layers = sum(kind not in (LINEAR, SLIDING) for kind in target.layer_types)
    layers += target.mtp_layers if facts.method == "mtp" else 0
    if target.latent_kv_rank:
        values = layers * target.latent_kv_rank * facts.parallel_size  # each GPU holds all of it
    else:
        values = layers * _kv_values_a_layer(target.body, facts.parallel_size)
    if facts.drafter:
        values += (facts.drafter.body.layers or 0) * _kv_values_a_layer(facts.drafter.body, facts.parallel_size)
    return values


def _kv_values_a_layer(body: Body, parallel_size: int) -> int:
    """Count one layer's KV cache values. With more GPUs than heads, each GPU holds a copy of one head."""
    return 2 * max(body.kv_heads or 0, parallel_size) * (body.head_dim or 0)


def _state_bytes(facts: Facts, tokens: int, width: int) -> int:
    """Return one request's recurrent state. A linear layer cannot undo a token, so it keeps one per drafted token."""
    target = facts.target
    values = target.linear_value_heads * target.linear_value_dim
    recurrent = values * target.linear_key_dim * (4 if target.state_dtype == "float32" else width)
    channels = 2 * target.linear_key_heads * target.linear_key_dim + values
    convolution = channels * max(0, target.linear_taps - 1 + tokens) * width
    return target.layer_types.count(LINEAR) * (1 + tokens) * (recurrent + convolution)
