"""Many references: one small game for each, under its own masks.

The Shapley values of a mean of games are the mean of their Shapley values. The games' sampling
errors are independent, and average out. Their bias does not, so each gets a lighter and less
biased estimator than a game on its own, and they help each other where masks are scarce.
"""

import numpy as np
import torch
from torch import Tensor

from xai_utils.shapley.design import Design
from xai_utils.shapley.groups import Group, design_columns, pairs_available, rounding_step
from xai_utils.shapley.process import Prior, fit_process
from xai_utils.shapley.sampling import share_out
from xai_utils.shapley.surrogate import CHUNK

FEWEST_PAIRS = 4  # for a reference, the pair of the full and the empty mask included

# All found by trial.
PRIOR = Prior(centres=64, total_rho=2, share_floor=0.1)
BIAS_CORRECTION = 0.5  # the share of the held-out residuals that is put back
POOLING_ROUNDS = 2
POOLING_RIDGE = 0.02


def pairs_of_references(live: np.ndarray, total: int) -> np.ndarray:
    """Share a case's pairs of masks among its references, `live` (references, d).

    Each gets pairs in proportion to its live units, and no more than it has.
    """
    columns = design_columns(live)
    available = pairs_available(columns)
    fewest = np.minimum(available, FEWEST_PAIRS)
    more = share_out(total - fewest.sum(), columns.clip(min=1), available - fewest)
    pairs = fewest + np.floor(more + 1e-9).astype(int)
    if columns.min() == columns.max():
        return pairs
    rounded_down = pairs - pairs % rounding_step(pairs)  # so that cases share designs
    return np.where(pairs == available, pairs, rounded_down)


def estimate_pooled(
    groups: list[Group], worth: list[np.ndarray], live: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each reference's Shapley values and their sampling variance, in the shape of `live`.

    Args:
        groups: Of the games of all cases and references, numbered case by case.
        worth: For each group, (members, 2 pairs): its games' values at the design's masks.
        live: (cases, references, d).
    """
    odd_parts = [_odd_part(values) for values in worth]
    shape = (live.shape[0] * live.shape[1], live.shape[2])
    guess = np.zeros(shape)
    if any(group.design.is_scarce for group in groups):
        guess = _pooled_guess(groups, odd_parts, live).reshape(shape)

    values = np.zeros(shape)
    variance = np.zeros(shape)
    for group, odd in zip(groups, odd_parts, strict=True):
        if group.design.is_complete:
            values[group.cells] = odd @ group.design.regression
        elif group.design.is_scarce:
            own_guess = torch.from_numpy(guess[group.cells])
            values[group.cells], variance[group.cells] = _correct(group.design, odd, own_guess)
        else:
            values[group.cells], variance[group.cells] = _with_process(group.design, odd)
    return values.reshape(live.shape), variance.reshape(live.shape)


def _odd_part(values: np.ndarray) -> Tensor:
    at_masks, at_complements = np.split(values, 2, axis=1)
    return torch.from_numpy((at_masks - at_complements) / 2)


def _residual(design: Design, odd: Tensor, values: Tensor) -> Tensor:
    """What the additive game with these Shapley values leaves unexplained."""
    return odd - values @ design.signs.T / 2


def _correct(design: Design, odd: Tensor, guess: Tensor) -> tuple[Tensor, Tensor]:
    """A guess plus the regression of what it leaves, and the variance of that."""
    residual = _residual(design, odd, guess)
    return guess + residual @ design.regression, design.variance(residual)


def _pooled_guess(groups: list[Group], odd_parts: list[Tensor], live: np.ndarray) -> np.ndarray:
    """What all references of a case suggest for each: a line in v(all) − v(none), for each unit."""
    cases, references, d = live.shape
    totals = np.zeros(cases * references)
    for group, odd in zip(groups, odd_parts, strict=True):
        totals[group.games] = 2 * odd[:, 0]
    totals = totals.reshape(cases, references, 1)

    guess = np.zeros(live.shape)
    for _ in range(POOLING_ROUNDS):
        rough = guess.reshape(-1, d).copy()
        for group, odd in zip(groups, odd_parts, strict=True):
            residual = _residual(group.design, odd, torch.from_numpy(rough[group.cells]))
            rough[group.cells] += (residual @ group.design.regression).numpy()
        guess = _line_through(totals, rough.reshape(live.shape), live)
    return guess


def _line_through(x: np.ndarray, y: np.ndarray, live: np.ndarray) -> np.ndarray:
    """For each case and unit, the least-squares line over the references where it is live."""
    count = live.sum(axis=1, keepdims=True).clip(min=1)
    mean = (y * live).sum(axis=1, keepdims=True) / count
    centred = (x - (x * live).sum(axis=1, keepdims=True) / count) * live
    ridge = POOLING_RIDGE * (x**2).sum(axis=1, keepdims=True) + np.finfo(float).tiny
    slope = (centred * y).sum(axis=1, keepdims=True) / (
        (centred**2).sum(axis=1, keepdims=True) + ridge
    )
    return (mean + slope * centred) * live


def _with_process(design: Design, odd: Tensor) -> tuple[Tensor, Tensor]:
    """The regression, improved by a Gaussian process; a few games at a time."""
    pairs, d = design.signs.shape
    games_at_once = max(1, CHUNK // (min(pairs, PRIOR.centres) * max(pairs, d)))
    estimates = [_debiased_process(design, chunk) for chunk in odd.split(games_at_once)]
    values, variances = zip(*estimates, strict=True)
    return torch.cat(values), torch.cat(variances)


def _debiased_process(design: Design, odd: Tensor) -> tuple[Tensor, Tensor]:
    """The process goes through its centres, so their residuals are zero, and hide what it missed.

    The regression would put that right, given the residuals of a fit that had not seen them.
    """
    plane = odd @ design.regression
    process = fit_process(design.signs, _residual(design, odd, plane), plane, PRIOR)
    hidden = (process.held_out - process.residual) * design.unsampled
    left = process.residual + BIAS_CORRECTION * hidden
    values = plane + process.values + left @ design.regression
    shortfall = 2 * odd[:, :1] - values.sum(1, keepdim=True)
    return values + shortfall / values.shape[1], design.variance(process.held_out)
