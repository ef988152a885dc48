"""Infers likely layer ids and mask tokens from the weights alone, before anything is drafted.

Each step of training adds a multiple of a linear layer's input to every row of its weight. So the rows come to lean
towards the inputs that they saw: those of `fc` towards the captured layers' outputs, and those of the first `q_proj`,
whose input is the mask's embedding at most positions, towards that.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from dflash_operator.recover.blocks import Stretch
from dflash_operator.recover.network import Network

_MOST_TOKENS = 2048
_ROWS_AT_ONCE = 8192


def likely_layer_ids(network: Network, stretches: Sequence[Stretch]) -> tuple[int, ...]:
    """Guess the layer ids by matching the correlations in each part of `fc` with those of each target layer."""
    depth, _, width = stretches[0].text.states.shape
    parts = torch.stack([_correlations(part.float()) for part in torch.split(network.weights["fc.weight"], width, 1)])
    share = _MOST_TOKENS // len(stretches)
    likeness = []
    for layer in range(depth):
        states = torch.cat([part.text.states[layer, : part.context_length][-share:] for part in stretches])
        # The first token's states are hundreds of times larger than the others'.
        states = functional.normalize(states.to(network.device).float(), dim=1)
        likeness.append(parts @ _correlations(states - states.mean(0)))
    return best_ascending(torch.stack(likeness, dim=1).nan_to_num())


def _correlations(rows: Tensor) -> Tensor:
    columns = functional.normalize(rows, dim=0)
    return functional.normalize((columns.T @ columns).fill_diagonal_(0).flatten(), dim=0)


def best_ascending(table: Tensor) -> tuple[int, ...]:
    """Pick one column in each row, in ascending order, so that the sum is highest."""
    rows: list[list[float]] = table.tolist()
    paths: list[tuple[float, tuple[int, ...]]] = [(value, (column,)) for column, value in enumerate(rows[0])]
    for row in rows[1:]:
        paths = [
            max((total + row[column], (*path, column)) for total, path in paths if path[-1] < column)
            for column in range(paths[0][1][-1] + 1, len(row))
        ]
    return max(paths)[1]


def likely_mask_tokens(network: Network) -> list[int]:
    """Rank the whole vocabulary by how likely each token is to be the mask."""
    queries = network.weights["layers.0.self_attn.q_proj.weight"].float().nan_to_num()
    leaning = torch.linalg.eigh(queries.T @ queries).eigenvectors[:, -1]
    spread, axes = torch.linalg.eigh(sum(rows.T @ rows for rows in _first_inputs(network)))
    # Embeddings have much in common. Whitened, one that was trained stands out; plain, one that never was.
    whitening = axes * spread.clamp(min=spread[-1].item() * 1e-6).rsqrt()
    plain = torch.cat([rows @ leaning for rows in _first_inputs(network)])
    whitened = torch.cat(
        [functional.normalize(rows @ whitening, dim=1) @ (leaning @ whitening) for rows in _first_inputs(network)]
    )
    by_turns = torch.stack([plain, whitened], dim=1).abs().argsort(dim=0, descending=True, stable=True)
    return list(dict.fromkeys(by_turns.flatten().tolist()))


def _first_inputs(network: Network) -> Iterator[Tensor]:
    scale = network.weights["layers.0.input_layernorm.weight"]
    for rows in torch.split(network.embeddings, _ROWS_AT_ONCE):
        yield functional.normalize((rows.float() * scale).nan_to_num(), dim=1)
