"""The values of a drafter's config that cannot be read from its tensors."""

from dataclasses import dataclass

USUAL_BLOCK_SIZE = 16
USUAL_ROPE_THETA = 1_000_000
USUAL_WINDOW = 2048


@dataclass(frozen=True)
class Settings:
    layer_ids: tuple[int, ...]
    mask_token: int
    block_size: int = USUAL_BLOCK_SIZE
    rope_theta: float = USUAL_ROPE_THETA
    rotary_share: float = 1.0
    norm_epsilon: float = 1e-6
    sliding_layers: frozenset[int] = frozenset()
    window: int = USUAL_WINDOW
    causal: bool | None = None
    """Whether a position sees only the earlier ones of its block. None: in sliding layers, and only there."""

    def is_causal(self, layer: int) -> bool:
        return layer in self.sliding_layers if self.causal is None else self.causal


def usual_layer_ids(captures: int, target_layers: int) -> tuple[int, ...]:
    """Return the layer ids that z-lab's trainer would choose. In a shallow target, spread them over all layers."""
    if captures == 1:
        return (target_layers // 2,)
    first, last = (1, target_layers - 3) if captures <= target_layers - 3 else (0, target_layers - 1)
    return tuple(round(first + index * (last - first) / (captures - 1)) for index in range(captures))
