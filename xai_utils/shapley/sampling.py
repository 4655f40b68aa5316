"""Draw masks: how many of each size, and which.

Masks are written as signs, +1 for a kept unit and −1 for a removed one. Each stands for a pair,
itself and its complement, so only the sizes up to d / 2 are drawn.
"""

from itertools import combinations

import numpy as np
from scipy.special import comb

PLENTY = 2**40  # more masks of one size than any budget asks for
LIST_WITHIN = 4  # list all masks of a size if there are at most so many times the number wanted


def sizes(d: int) -> np.ndarray:
    """The numbers of units that the smaller mask of a pair can keep."""
    return np.arange(1, d // 2 + 1)


def pair_share(d: int) -> np.ndarray:
    """Pairs for each mask of a size: ½ at d / 2, where the complement has that size too."""
    return np.where(2 * sizes(d) == d, 0.5, 1.0)


def kernel_mass(d: int) -> np.ndarray:
    """The weight that the Shapley kernel gives to all the pairs of each size together."""
    return pair_share(d) / (sizes(d) * (d - sizes(d)))


def available_pairs(d: int) -> np.ndarray:
    """How many pairs there are of each size."""
    return pair_share(d) * np.minimum(comb(d, sizes(d)), PLENTY).round()


def share_out(total: int, preference: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Divide `total` in proportion to `preference`, but give no part more than is `available`."""
    filled = np.zeros(len(preference), bool)
    while not filled.all():
        left = total - available[filled].sum()
        proportional = preference / preference[~filled].sum() * left
        wanted = np.where(filled, available, proportional)
        if (wanted <= available + 1e-9).all():
            return wanted
        filled |= wanted > available
    return available


def whole_numbers(wanted: np.ndarray) -> np.ndarray:
    """Round so that the running total is never off by more than ½."""
    running_total = np.floor(np.cumsum(wanted) + 0.5)
    return np.diff(running_total, prepend=0).astype(int)


def draw(d: int, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(pairs, d) signs, with `counts` of each size. No two are equal or complementary."""
    signs = np.full((counts.sum(), d), -1, np.float32)
    blocks = np.split(signs, np.cumsum(counts)[:-1])
    for size, block in zip(sizes(d), blocks, strict=True):
        kept = _distinct_subsets(d, int(size), len(block), rng)
        np.put_along_axis(block, kept, 1, axis=1)
    return signs


def _distinct_subsets(d: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, size): the units that each mask keeps."""
    first = 1 if 2 * size == d else 0  # of two complements, take the one without unit 0
    if comb(d - first, size) <= LIST_WITHIN * count:
        every_subset = list(combinations(range(first, d), size))
        return rng.permutation(every_subset)[:count]
    found: dict[bytes, np.ndarray] = {}
    while len(found) < count:
        lots = rng.random((count - len(found), d - first))
        drawn = np.sort(lots.argpartition(size - 1, axis=1)[:, :size]) + first
        found |= {subset.tobytes(): subset for subset in drawn}
    return np.array(list(found.values()), int).reshape(count, size)
