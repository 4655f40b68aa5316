"""The values that errors are measured from: plain KernelSHAP, which shares no code with ours."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]  # from rows to one score each


@dataclass(frozen=True)
class Precision:
    exact_up_to: int  # units
    pairs_a_unit: int  # of masks, with more units than that


class PlainKernelShap:
    """Weighted least squares on complementary pairs of masks: all of them, or a sample."""

    def __init__(self, d: int, precision: Precision, rng: np.random.Generator) -> None:
        if d <= precision.exact_up_to:
            self.kept = (np.arange(1, 2 ** (d - 1))[:, None] >> np.arange(d)) & 1 == 1
            size = self.kept.sum(1)
            masks_of_size = np.bincount(np.append(size, d - size))[size]
        else:
            size = rng.integers(1, d, precision.pairs_a_unit * d)
            self.kept = rng.random((len(size), d)).argsort(1) < size[:, None]
            masks_of_size = np.ones(len(size))
        self.weights = 1 / (size * (d - size) * masks_of_size)
        first = np.concatenate([np.ones((1, d), bool), self.kept])
        self.masks = np.concatenate([first, ~first])

    def solve(self, worth: np.ndarray) -> np.ndarray:
        """The Shapley values, from the game's worth at `masks`."""
        at_first, at_complement = np.split(worth.astype(float), 2)
        difference = at_first - at_complement
        total = difference[0]
        share_kept = self.kept.mean(1)
        y = (difference[1:] + total) / 2 - total * share_kept
        centred = self.kept - share_kept[:, None]
        gram = centred.T @ (self.weights[:, None] * centred)
        deviations = np.linalg.lstsq(gram, centred.T @ (self.weights * y), rcond=1e-10)[0]
        return deviations + total / self.kept.shape[1]


def against_references(
    f: Function,
    case: np.ndarray,
    references: np.ndarray,
    precision: Precision,
    rng: np.random.Generator,
) -> np.ndarray:
    """The Shapley values of a row of a table, averaged over the references."""
    differing = [reference for reference in references if (reference != case).any()]
    solvers = []
    rows = []
    for reference in differing:
        live = case != reference
        solver = PlainKernelShap(live.sum(), precision, rng)
        mixed = np.tile(reference, (len(solver.masks), 1))
        mixed[:, live] = np.where(solver.masks, case[live], reference[live])
        solvers.append(solver)
        rows.append(mixed)
    ends = np.cumsum([len(mixed) for mixed in rows])
    scores = np.split(f(np.concatenate(rows)), ends[:-1])
    total = np.zeros(len(case))
    for reference, solver, worth in zip(differing, solvers, scores, strict=True):
        total[case != reference] += solver.solve(worth)
    return total / len(references)


def squared_error(values: np.ndarray, truths: np.ndarray) -> float:
    """The mean over cases. The product of two independent errors leaves out the truths' noise."""
    return float(((values - truths[0]) * (values - truths[1])).sum(-1).mean())
