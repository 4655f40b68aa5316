"""Which masks to spend a budget on, so that they say the most about Shapley values."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from xai_utils.shapley import sampling
from xai_utils.shapley.balance import balanced
from xai_utils.shapley.regression import JITTER, regression_matrix

# With about as many pairs as units, least squares blows up the noise. Both found by trial.
ENOUGH_PAIRS_A_UNIT = 1.3
RIDGE = 0.4
# From so many units on, a design takes seconds. It is then left as drawn, and where there are
# pairs to spare its regression is worked out in single precision.
MANY_UNITS = 1500
SPARE_PAIRS_A_UNIT = 2
SMALL_DESIGN = 2**15  # signs; many of these are kept, and a few of the larger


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

    @property
    def is_scarce(self) -> bool:
        """Whether the pairs are too few to fit even a plane well."""
        return _is_scarce(*self.signs.shape)

    @cached_property
    def masks(self) -> np.ndarray:
        """(2 pairs, d) of bool: the first mask of each pair, then the second of each."""
        kept = self.signs.numpy() > 0
        return np.concatenate([kept, ~kept])

    def variance(self, residuals: Tensor) -> Tensor:
        """(games, d): the sampling variance of a regression that leaves such residuals."""
        return (residuals.square() * self.unsampled) @ self.regression.square()


def all_pairs(d: int) -> int:
    """How many pairs of complementary masks d units have."""
    return 2 ** (d - 1)


def _is_scarce(pairs: int, d: int) -> bool:
    return pairs < min(ENOUGH_PAIRS_A_UNIT * d, all_pairs(d))


def make_design(d: int, pairs: int, for_averaging: bool = False) -> Design:
    """So many distinct pairs, and their regression. The same arguments give the same design.

    An average over many games divides their variance but not their bias. So `for_averaging`
    gives up some precision in each game for less bias, and works with fewer pairs than units.
    """
    drawn, weights, chance = choose_masks(d, pairs - 1, for_averaging)
    in_single_precision = d >= MANY_UNITS and pairs >= SPARE_PAIRS_A_UNIT * d
    signs = torch.as_tensor(drawn, dtype=torch.float32 if in_single_precision else torch.float64)
    ridge = RIDGE if for_averaging and _is_scarce(pairs, d) else JITTER
    return Design(
        signs=torch.from_numpy(np.concatenate([np.ones((1, d)), drawn])),
        regression=regression_matrix(signs, torch.from_numpy(weights), ridge),
        unsampled=torch.from_numpy(1 - np.append(1, chance)),
    )


_small_design = lru_cache(maxsize=512)(make_design)
_large_design = lru_cache(maxsize=32)(make_design)


def cached_design(d: int, pairs: int, for_averaging: bool = False) -> Design:
    """`make_design`, made once."""
    cache = _small_design if pairs * d <= SMALL_DESIGN else _large_design
    return cache(d, pairs, for_averaging)


def choose_masks(
    d: int, pairs: int, evenly: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Signs (pairs, d) other than the full mask, their weights, and their chance to be drawn.

    Sizes k are drawn `evenly`, which gives each pair the same leverage in the regression, or
    else in proportion to (k(d − k))^−½. A size with few masks is listed whole.
    """
    if not pairs:
        return np.zeros((0, d)), np.zeros(0), np.zeros(0)
    rng = np.random.default_rng(0)
    mass = sampling.kernel_mass(d)
    available = sampling.available_pairs(d)
    even = sampling.pair_share(d)
    preference = even if evenly else np.sqrt(mass * even)
    wanted = sampling.share_out(pairs, preference, available)
    counts = sampling.whole_numbers(wanted)

    signs = sampling.draw(d, counts, rng)
    weights = np.repeat(mass / wanted, counts)
    chance = np.repeat(wanted / available, counts)
    order = rng.permutation(pairs)
    signs = signs[order]
    if pairs < all_pairs(d) - 1 and d < MANY_UNITS:
        signs = balanced(signs, weights[order], rng)
    return signs, weights[order], chance[order]
