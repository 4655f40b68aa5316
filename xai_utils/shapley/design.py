"""Which masks to spend a budget on, so that they say the most about Shapley values.

Masks are signs, +1 for a kept unit and -1 for a removed one. Each stands for a complementary pair.
"""

import math
from itertools import combinations

import numpy as np


def design(d: int, pairs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distinct pairs of masks, (pairs, d), their regression weights, and their chance to be drawn.

    The full mask is not among them. Sizes are drawn in proportion to (k(d − k))^-½, and a size
    that would get more than it has is listed whole.
    """
    if not pairs:
        return np.zeros((0, d), np.int8), np.zeros(0), np.zeros(0)
    rng = np.random.default_rng(0)
    sizes = np.arange(1, d // 2 + 1)
    halved = np.where(2 * sizes == d, 0.5, 1)  # such a mask and its complement have one size
    mass = halved / (sizes * (d - sizes))
    available = halved * [min(math.comb(d, int(k)), 2**40) for k in sizes]
    wanted, whole = np.zeros(len(sizes)), np.zeros(len(sizes), bool)
    while True:
        share = np.sqrt(mass * halved) * ~whole
        wanted = np.where(
            whole, available, share / (share.sum() or 1) * (pairs - available @ whole)
        )
        if not (wanted > available + 1e-9).any():
            break
        whole |= wanted > available
    counts = np.diff(np.floor(np.cumsum([0, *wanted]) + 0.5)).astype(int)  # systematic sampling
    signs = np.concatenate(
        [_distinct(d, int(k), n, rng) for k, n in zip(sizes, counts, strict=True)]
    )
    weights = np.repeat(mass / wanted, counts)
    order = rng.permutation(len(signs))
    signs, weights = signs[order], weights[order]
    if pairs < 2 ** (d - 1) - 1:
        _balance(signs, weights, rng)
    return signs.astype(np.int8), weights, np.repeat(wanted / available, counts)[order]


def _distinct(d: int, k: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """So many masks that keep k units, no two of them equal or complementary."""
    first = int(2 * k == d)  # of two complements, take the one without unit 0
    if math.comb(d - first, k) <= 4 * count:
        kept = rng.permutation(list(combinations(range(first, d), k)))[:count]
    else:
        kept = np.zeros((0, k), int)
        while len(kept) < count:
            drawn = np.sort(rng.random((count, d - first)).argsort(1)[:, :k] + first)
            kept = np.unique(np.concatenate([kept, drawn[: count - len(kept)]]), axis=0)
    signs = np.full((count, d), -1, np.float32)
    np.put_along_axis(signs, kept, 1, axis=1)
    return signs


def _balance(signs: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
    """In place, swap units within masks to bring the Gram matrix nearer a multiple of I − 11ᵀ/d."""
    n, d = signs.shape
    w = (weights / weights.mean()).astype(np.float32)
    centred = signs - signs.mean(1, keepdims=True)
    gram = centred.T @ (w[:, None] * centred)
    error = gram - np.trace(gram) / (d - 1) * (np.eye(d, dtype=np.float32) - 1 / d)
    code = rng.integers(2**40, size=d).astype(float)  # a mask and its complement get one number
    seen = set(np.abs(signs @ code))
    for _ in range(4 if n <= 1000 else 2):  # a large sample is nearly balanced as drawn
        for rows in np.array_split(np.arange(n), min(64, math.ceil(n / max(1, d // 4)))):
            old, at = centred[rows], np.arange(len(rows))
            pull = old @ error
            i = np.where(old > 0, pull, -np.inf).argmax(1)
            j = np.where(old < 0, pull, np.inf).argmin(1)
            # The change in ‖error‖² if this row alone swaps i for j, over 8 w.
            change = pull[at, j] - pull[at, i] + error[i, i] + error[j, j] - 2 * error[i, j]
            change += 2 * w[rows] * ((old * old).sum(1) - 2)
            before = signs[rows] @ code
            after = np.abs(before + 2 * (code[j] - code[i]))
            for r in np.flatnonzero(change < 0):
                if after[r] not in seen:
                    seen.remove(abs(before[r]))
                    seen.add(after[r])
                    signs[rows[r], i[r]], signs[rows[r], j[r]] = -1, 1
            new = centred[rows] = signs[rows] - signs[rows].mean(1, keepdims=True)
            error += new.T @ (w[rows, None] * new) - old.T @ (w[rows, None] * old)
