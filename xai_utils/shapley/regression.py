"""KernelSHAP's regression, as one matrix that turns a game's odd part into Shapley values."""

import torch
from torch import Tensor

JITTER = 1e-12  # keeps a design that settles too few units solvable


def regression_matrix(signs: Tensor, weights: Tensor) -> Tensor:
    """(1 + pairs, d), for the full mask and then `signs`: odd values @ this is the estimate.

    It is weighted least squares, under the condition that the values sum to v(all) − v(none).
    """
    d = signs.shape[1]
    mean = signs.mean(1, keepdim=True)
    centred = signs - mean
    weighted = weights[:, None] * centred
    gram = weighted.T @ centred
    # Centred masks say nothing about the sum of the values. Fill that direction in.
    filler = (1 / d + JITTER * torch.eye(d, dtype=signs.dtype)) * (gram.trace() + 1) / d
    of_pairs = 2 * torch.linalg.solve(gram + filler, weighted.T).T
    of_full_mask = 2 / d - mean.T @ of_pairs
    return torch.cat([of_full_mask, of_pairs])
