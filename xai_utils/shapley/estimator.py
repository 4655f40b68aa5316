"""Shapley values of any game from few evaluations: `masks` says what to ask, `solve` answers.

Values depend only on a game's odd part, (v(s) − v(−s)) / 2 for signs s. Three models are fitted
to it in turn, each to what the last left over: a surrogate, a Gaussian process, and KernelSHAP's
regression, which makes the result exact once every mask has been evaluated.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from xai_utils._support.checks import check_integer
from xai_utils.shapley.design import Design, all_pairs, cached_design
from xai_utils.shapley.process import Prior, fit_process
from xai_utils.shapley.readout import read_out
from xai_utils.shapley.surrogate import CHUNK, MARGINS, fit_surrogate

# The other methods that sample masks keep to these two limits as well.
MAX_UNITS = 4096
MAX_MASK_ENTRIES = 2**28  # of one game
SURROGATE_UNITS = 256  # with more, the quadratic would cost more than most models
ROUNDING_VARIANCE = 1e-13  # the surrogate is read out in single precision

# For the standard error. Both found by trial.
OPTIMISM_POWER = 0.75
FEWEST_SPARE_PAIRS_A_UNIT = 0.25


@dataclass(frozen=True)
class Effort:
    """How much work the fitted models take. The numbers of both levels were found by trial."""

    prior: Prior
    readout_pairs: int  # of the surrogate, for each pair of the game


USUAL = Effort(Prior(centres=256, total_rho=3, share_floor=0.25), readout_pairs=32)
THOROUGH = Effort(replace(USUAL.prior, centres=512), readout_pairs=64)
THOROUGH_FROM_PAIRS_A_UNIT = 12  # a budget this large asks for accuracy more than for speed


def masks(d: int, budget: int) -> np.ndarray:
    """The masks at which to evaluate a game, for `solve`.

    Args:
        d: The number of players, at most 4,096.
        budget: The most masks to return, at least 2d. All 2^d give exact values.

    Returns:
        (rows, d) of bool, True for a player who is present. The first row has them all, and the
        second half holds the complements of the first.

    Example:
        >>> from xai_utils import shapley
        >>> shapley.masks(2, budget=4).astype(int).tolist()
        [[1, 1], [0, 1], [0, 0], [1, 0]]
    """
    d = _check_players(d)
    budget = check_integer("budget", budget, least=2 * d)
    return _checked_design(d, min(budget // 2, all_pairs(d))).masks.copy()


def solve(d: int, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Shapley values and their standard errors, each (games, d).

    Args:
        d: The number of players.
        values: (games, rows): each game's value at every row of `masks(d, budget)`, in order.

    Example:
        >>> from xai_utils import shapley
        >>> present = shapley.masks(3, budget=8)
        >>> pay = 6.0 * (present[:, 0] & present[:, 1]) + present[:, 2]
        >>> values, standard_error = shapley.solve(3, [pay])
        >>> values.round(6).tolist()
        [[3.0, 3.0, 1.0]]
    """
    d = _check_players(d)
    games = _check_values(d, values)
    pairs = games.shape[1] // 2
    return estimate(_checked_design(d, pairs), games, effort_for(pairs, d))


def effort_for(pairs: int, d: int) -> Effort:
    """The effort that a budget asks for. d counts idle units too, as the caller did."""
    is_generous = pairs > max(USUAL.prior.centres, THOROUGH_FROM_PAIRS_A_UNIT * d)
    return THOROUGH if is_generous else USUAL


def estimate(design: Design, games: np.ndarray, effort: Effort) -> tuple[np.ndarray, np.ndarray]:
    """`solve`, from the values (games, 2 pairs) at `design.masks`."""
    pairs = len(design.signs)
    paired = torch.tensor(games).view(-1, 2, pairs)
    low = paired.amin((1, 2), keepdim=True)
    spread = paired.amax((1, 2), keepdim=True) - low
    scaled = (paired - low) / torch.where(spread > 0, spread, 1)

    numbers_a_game = pairs * max(min(pairs, effort.prior.centres), 2 * len(MARGINS))
    chunks = scaled.split(max(1, CHUNK // numbers_a_game))
    estimates = [_estimate_scaled(design, chunk, effort) for chunk in chunks]
    found = torch.cat([values for values, _ in estimates]) * spread[:, 0]
    errors = torch.cat([error for _, error in estimates]) * spread[:, 0]
    return found.numpy(), errors.numpy()


def _estimate_scaled(design: Design, values: Tensor, effort: Effort) -> tuple[Tensor, Tensor]:
    """The steps in turn, for games scaled to [0, 1], (games, 2, pairs)."""
    pairs, d = design.signs.shape
    odd = (values[:, 0] - values[:, 1]) / 2
    if design.is_complete:
        exact = odd @ design.regression
        return exact, torch.zeros_like(exact)

    if d <= SURROGATE_UNITS:
        surrogate = fit_surrogate(design.signs, values, effort.prior.centres)
        fitted = surrogate.odd(design.signs)
        first, variance = read_out(surrogate, effort.readout_pairs * pairs)
    else:
        first = odd @ design.regression
        fitted = first / 2 @ design.signs.T
        variance = torch.zeros_like(first)

    process = fit_process(design.signs, odd - fitted, first, effort.prior)
    found = first + process.values + process.residual @ design.regression
    shortfall = 2 * odd[:, :1] - found.sum(1, keepdim=True)
    # The surrogate has seen every pair, which flatters the residuals.
    spare_pairs = max(pairs - d, FEWEST_SPARE_PAIRS_A_UNIT * d)
    optimism = (pairs / spare_pairs) ** OPTIMISM_POWER
    variance += optimism * design.variance(process.held_out) + ROUNDING_VARIANCE
    return found + shortfall / d, variance.sqrt()


def _check_players(d: int) -> int:
    d = check_integer("d", d)
    if d > MAX_UNITS:
        raise ValueError(f"{d} players are too many; the limit is {MAX_UNITS}. Group them.")
    return d


def _checked_design(d: int, pairs: int) -> Design:
    if 2 * pairs * d > MAX_MASK_ENTRIES:
        most = MAX_MASK_ENTRIES // d
        raise ValueError(f"{2 * pairs} masks are too many for {d} players; the most is {most}.")
    return cached_design(d, pairs)


def _check_values(d: int, values: ArrayLike) -> np.ndarray:
    games = np.ascontiguousarray(values, dtype=np.float64)
    if games.ndim != 2 or not len(games):
        raise ValueError(
            f"values must have the shape (games, rows), not {games.shape}. Pass one game as [game]."
        )
    rows = games.shape[1]
    if rows % 2 or not d <= rows // 2 <= all_pairs(d):
        raise ValueError(
            f"masks({d}, budget) never has {rows} rows. Pass a value for each of its rows."
        )
    if not np.isfinite(games).all():
        game, row = np.argwhere(~np.isfinite(games))[0]
        raise ValueError(
            f"values must be finite, but game {game} has {games[game, row]} at row {row}."
        )
    return games
