"""Balance masks: swap units within them until all pairs of units occur together equally often.

Over all masks, the weighted Gram matrix of the centred signs is a multiple of I − 11ᵀ/d. The
nearer a sample comes to that, the less one unit's effect is mistaken for another's.
"""

import math

import numpy as np

# All found by trial.
SWEEPS = 4  # each mask may swap once in a sweep
LARGE_SAMPLE = 1000  # more pairs than this are nearly balanced as drawn
LARGE_SAMPLE_SWEEPS = 2
UNITS_A_ROW = 4  # d / 4 masks swap at once, without undoing each other's gain
MOST_BATCHES = 64


def gram_error(signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(d, d): the Gram matrix, less the nearest multiple of I − 11ᵀ/d."""
    d = signs.shape[1]
    centred = _centred(signs)
    gram = centred.T @ (weights[:, None] * centred)
    ideal = np.eye(d, dtype=signs.dtype) - 1 / d
    return gram - np.trace(gram) / (d - 1) * ideal


def balanced(signs: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Masks of the same sizes, still distinct, with a smaller `gram_error`."""
    pairs, d = signs.shape
    signs = signs.copy()
    weights = (weights / weights.mean()).astype(np.float32)
    error = gram_error(signs, weights)
    taken = _Taken(signs, rng)
    rows_at_once = max(1, d // UNITS_A_ROW)
    batches = min(MOST_BATCHES, math.ceil(pairs / rows_at_once))
    sweeps = SWEEPS if pairs <= LARGE_SAMPLE else LARGE_SAMPLE_SWEEPS
    for _ in range(sweeps):
        for rows in np.array_split(np.arange(pairs), batches):
            before = _centred(signs[rows])
            drop, add, helps = _best_swaps(before, weights[rows], error)
            for row, dropped, added in zip(rows[helps], drop[helps], add[helps], strict=True):
                if taken.claim_swap(row, dropped, added):
                    signs[row, dropped] = -1
                    signs[row, added] = 1
            after = _centred(signs[rows])
            weight = weights[rows, None]
            error += after.T @ (weight * after) - before.T @ (weight * before)
    return signs


def _centred(signs: np.ndarray) -> np.ndarray:
    return signs - signs.mean(axis=1, keepdims=True)


def _best_swaps(
    centred: np.ndarray, weights: np.ndarray, error: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each mask: the unit to drop, the unit to add, and whether that lowers the error."""
    rows = np.arange(len(centred))
    pull = centred @ error
    drop = np.where(centred > 0, pull, -np.inf).argmax(axis=1)
    add = np.where(centred < 0, pull, np.inf).argmin(axis=1)
    # The change in ‖error‖² if this mask alone swaps, divided by 8 times its weight.
    change = pull[rows, add] - pull[rows, drop]
    change = change + error[drop, drop] + error[add, add] - 2 * error[drop, add]
    change += 2 * weights * (np.square(centred).sum(axis=1) - 2)
    return drop, add, change < 0


class _Taken:
    """The pairs in the sample, known by a random number that a mask's complement only negates."""

    def __init__(self, signs: np.ndarray, rng: np.random.Generator) -> None:
        self.unit_codes = rng.integers(2**40, size=signs.shape[1]).astype(float)
        self.row_codes = signs @ self.unit_codes
        self.codes = set(np.abs(self.row_codes))

    def claim_swap(self, row: int, dropped: int, added: int) -> bool:
        """Record the swap, unless it would repeat a pair."""
        old = self.row_codes[row]
        new = old + 2 * (self.unit_codes[added] - self.unit_codes[dropped])
        if abs(new) in self.codes:
            return False
        self.codes.remove(abs(old))
        self.codes.add(abs(new))
        self.row_codes[row] = new
        return True
