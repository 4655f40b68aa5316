"""KernelSHAP's regression, as one matrix that turns a game's odd part into Shapley values.

It is weighted least squares, under the condition that the values sum to v(all) − v(none).
"""

import torch
from torch import Tensor

from xai_utils._support.progress import progress

JITTER = 1e-12  # keeps a design that settles too few units solvable
BLOCK = 1024  # pairs at a time


def regression_matrix(signs: Tensor, weights: Tensor, ridge: float = JITTER) -> Tensor:
    """(1 + pairs, d), for the full mask and then `signs`: odd values @ this is the estimate.

    The large products are taken in the precision of `signs`.

    Args:
        signs: (pairs, d).
        weights: (pairs,).
        ridge: As a share of the Gram matrix's mean eigenvalue. What it shrinks is scaled back, so
            an additive game is still right on average over all orders of the units.
    """
    pairs, d = signs.shape
    if not pairs:
        return torch.full((1, d), 2 / d, dtype=torch.float64)
    mean = signs.sum(1, keepdim=True).double() / d
    centred = signs - mean.to(signs)
    weights = weights.to(signs)[:, None]
    blocks = [slice(start, start + BLOCK) for start in range(0, pairs, BLOCK)]

    gram = signs.new_zeros(d, d)
    for rows in progress(blocks, "comparing units"):
        gram.addmm_(centred[rows].T, weights[rows] * centred[rows])
    inverse = _inverse(gram.double(), ridge).to(signs)

    matrix = torch.empty(1 + pairs, d, dtype=torch.float64)
    of_pairs = matrix[1:]
    for rows in progress(blocks, "weighing masks"):
        of_pairs[rows] = (2 * weights[rows] * centred[rows]) @ inverse
    matrix[0] = 2 / d - mean[:, 0] @ of_pairs
    return matrix


def _inverse(gram: Tensor, ridge: float) -> Tensor:
    d = len(gram)
    eigenvalue = gram.trace() / (d - 1)
    # Centred masks say nothing about the sum of the values. The 1 / d fills that direction in.
    filled = gram + eigenvalue / d
    filled.diagonal().add_(eigenvalue * ridge)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(filled))
    shrinkage = (inverse * gram).sum() / (d - 1)
    return inverse / shrinkage
