"""Which masks to spend a budget on, so that they say the most about Shapley values."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from xai_utils.shapley import sampling
from xai_utils.shapley.balance import balanced
from xai_utils.shapley.regression import regression_matrix


@dataclass(frozen=True)
class Design:
    """Pairs of complementary masks. The first pair is the full mask and the empty one."""

    signs: Tensor  # (pairs, d): +1 keeps a unit in the first mask of a pair
    regression: Tensor  # (pairs, d): odd values @ regression is KernelSHAP's estimate
    unsampled: Tensor  # (pairs,): the share of the pairs of that size that are left out

    @property
    def is_complete(self) -> bool:
        pairs, d = self.signs.shape
        return pairs == all_pairs(d)


def all_pairs(d: int) -> int:
    """How many pairs of complementary masks d units have."""
    return 2 ** (d - 1)


def make_design(d: int, pairs: int) -> Design:
    """So many distinct pairs, and their regression. The same arguments give the same design."""
    drawn, weights, chance = choose_masks(d, pairs - 1)
    signs = torch.tensor(drawn, dtype=torch.float64)
    return Design(
        signs=torch.cat([signs.new_ones(1, d), signs]),
        regression=regression_matrix(signs, torch.tensor(weights)),
        unsampled=1 - torch.tensor(np.append(1, chance)),
    )


def choose_masks(d: int, pairs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Signs (pairs, d) other than the full mask, their weights, and their chance to be drawn.

    Sizes k are drawn in proportion to (k(d − k))^−½, and one with few masks is listed whole.
    """
    if not pairs:
        return np.zeros((0, d)), np.zeros(0), np.zeros(0)
    rng = np.random.default_rng(0)
    mass = sampling.kernel_mass(d)
    available = sampling.available_pairs(d)
    preference = np.sqrt(mass * sampling.pair_share(d))
    wanted = sampling.share_out(pairs, preference, available)
    counts = sampling.whole_numbers(wanted)

    signs = sampling.draw(d, counts, rng)
    weights = np.repeat(mass / wanted, counts)
    chance = np.repeat(wanted / available, counts)
    order = rng.permutation(pairs)
    signs = signs[order]
    if pairs < all_pairs(d) - 1:
        signs = balanced(signs, weights[order], rng)
    return signs, weights[order], chance[order]
